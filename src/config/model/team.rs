//! The settings of a gateway that a team shares: who may come in, and over what.

use std::{fmt, path::PathBuf, sync::Arc};

use sha2::{Digest, Sha256};
use url::Url;

use super::user::User;
use crate::report::redact::{MASK, clean};

/// The variable that holds the owner's token, or for `--gateway URL` any operator's.
pub(crate) const TOKEN_VARIABLE: &str = "ROLLCALL_TOKEN";

/// The `auth` object: whose JWTs are taken, and how they are read.
#[derive(Clone, Debug, PartialEq)]
pub struct Auth {
    /// What a token's `iss` must be.
    pub issuer: String,
    /// A token's `aud` must have one of these.
    pub audience: Vec<String>,
    /// The URL of `/mcp` as clients know it. With none, each request's own is taken.
    pub resource: Option<Url>,
    /// The claim that names the user.
    pub user_claim: String,
    /// The claim that lists the user's groups.
    pub groups_claim: String,
    /// What clients are told to ask for, and what a token must have.
    pub scopes: Vec<String>,
    /// Where the issuer's keys are. With none, its metadata tells.
    pub jwks_url: Option<Url>,
    /// More certificates to trust for the issuer.
    pub ca: Option<PathBuf>,
}

/// An entry of `users`.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedUser {
    /// Who it is.
    pub user: Arc<User>,
    /// None if it could not be filled in.
    pub(crate) token: Option<TokenDigest>,
}

/// What is kept of a bearer token. Comparing digests tells nothing of a token by the time that it takes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TokenDigest([u8; 32]);

impl TokenDigest {
    pub fn of(token: &[u8]) -> Self {
        Self(Sha256::digest(token).into())
    }
}

impl fmt::Debug for TokenDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TokenDigest")
    }
}

/// The `tls` object: the listener's PEM files.
#[derive(Clone, Debug, PartialEq)]
pub struct ListenerTls {
    /// The certificate, followed by its chain.
    pub certificate: PathBuf,
    /// The private key.
    pub key: PathBuf,
}

/// The URL of the store that replicas share. It is shown with its password masked.
#[derive(Clone, PartialEq)]
pub struct StoreUrl(pub String);

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let with_password = Url::parse(&self.0).ok().filter(|url| url.password().is_some());
        let masked = with_password.and_then(|mut url| url.set_password(Some(MASK)).ok().map(|()| url));
        f.write_str(&clean(masked.as_ref().map_or(&self.0, Url::as_str)))
    }
}

impl fmt::Debug for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
