//! What is launched or dialled.

use std::{fmt, path::PathBuf};

use http::{HeaderMap, HeaderName};
use url::Url;

pub use crate::os::process::Launch;
use crate::report::redact::clean;

/// How to reach a server.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "there is one for each server")]
pub enum Target {
    /// Launch it and speak on its stdio.
    Process(Launch),
    /// Speak HTTP to it.
    Remote(Remote),
}

/// A server behind a URL.
#[derive(Clone, PartialEq)]
pub struct Remote {
    /// An `http` or `https` URL without user info, which becomes a header.
    pub url: Url,
    /// Sent with every request to the URL's origin.
    pub headers: HeaderMap,
    /// The caller's headers that are passed on.
    pub forward_headers: Vec<HeaderName>,
    /// The entry says that the server speaks HTTP+SSE, so that is tried first.
    pub prefers_sse: bool,
    /// The entry's `oauth` object.
    pub oauth: OAuth,
    /// The entry's `tls` object.
    pub tls: Tls,
}

/// An entry's own certificates: absolute paths of PEM files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    /// Authorities to trust beside the system's.
    pub ca: Option<PathBuf>,
    /// The client's certificate chain.
    pub certificate: Option<PathBuf>,
    /// Its private key, unless the certificate's file holds it.
    pub key: Option<PathBuf>,
}

/// With its secrets masked.
impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { url, headers, forward_headers, prefers_sse, oauth, tls } = self;
        f.write_str(&clean(&format!(
            "Remote {{ {url} {headers:?} {forward_headers:?}, prefers_sse: {prefers_sse}, {oauth:?}, {tls:?} }}"
        )))
    }
}

/// How to log in to a remote server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OAuth {
    /// A client registered beforehand.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// The URL of a client id metadata document.
    pub client_metadata_url: Option<String>,
    /// The scopes to ask for; the server's own choice if empty.
    pub scopes: Vec<String>,
    /// The loopback port that the client's redirect URI is registered with.
    pub callback_port: Option<u16>,
    /// `"grant": "client_credentials"`: get tokens with no person present.
    pub client_credentials: bool,
    /// `"grant": "token_exchange"`: get each user a token for their own.
    pub exchange: Option<TokenExchange>,
    /// What is sent as the `resource` of RFC 8707.
    pub resource: OAuthResource,
    /// `assumePkce`: log in although the authorization server's metadata does not list PKCE.
    pub assume_pkce: bool,
    /// `authServerMetadataUrl`: where that metadata is read, in place of discovering it.
    pub metadata_url: Option<Url>,
}

/// The keys of `oauth` that belong to a token exchange (RFC 8693).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TokenExchange {
    /// `tokenUrl`: the token endpoint, in place of that of the issuer of the user's token.
    pub token_url: Option<Url>,
    /// The server's name at the authority.
    pub audience: Option<String>,
    /// `subjectTokenType`: what the user's token is declared as, if not as an access token.
    pub subject_token_type: Option<String>,
}

/// The `resource` that tokens are asked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum OAuthResource {
    /// The server's own URL.
    #[default]
    Server,
    /// None, for an authorization server that refuses the parameter.
    Omitted,
    /// This one.
    Named(String),
}
