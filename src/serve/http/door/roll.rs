//! Whose tokens are good under one version of the settings, and what a request that came in carries.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    denial::Denial,
    issuer::{Issuer, Verified},
    keys::Keys,
};
use crate::{
    config::{Settings, TokenDigest, User},
    gateway::Gateway,
};

/// Who sent a request, and how they proved it.
#[derive(Clone)]
pub enum Pass {
    /// With `--no-auth` or its like. They act as the owner.
    Anybody,
    Owner,
    Named(Arc<User>, TokenDigest),
    Jwt(Arc<Verified>),
}

impl Pass {
    pub fn user(&self) -> Arc<User> {
        match self {
            Self::Anybody | Self::Owner => User::owner(),
            Self::Named(user, _) => user.clone(),
            Self::Jwt(token) => token.user.clone(),
        }
    }

    /// Whether there is a user other than the owner.
    pub fn has_user(&self) -> bool {
        matches!(self, Self::Named(..) | Self::Jwt(..))
    }
}

pub struct Roll {
    pub settings: Arc<Settings>,
    pub issuer: Option<Arc<Issuer>>,
    by_token: HashMap<TokenDigest, Arc<User>>,
    by_name: HashMap<String, Arc<User>>,
}

impl Roll {
    /// It keeps the issuer of `before`, with the tokens that it has checked, unless `auth` has changed.
    pub fn new(settings: Arc<Settings>, before: Option<&Self>, gateway: &Gateway) -> Self {
        let issuer_before = before.and_then(|before| before.issuer.as_ref());
        let issuer = settings.auth.as_ref().map(|auth| match issuer_before {
            Some(issuer) if *issuer.auth == *auth => issuer.clone(),
            _ => Arc::new(Issuer::new(auth, issuer_before.map(|it| &**it), gateway)),
        });
        if issuer.is_none() {
            Keys::forget_trouble(gateway.telemetry());
        }
        let named = || settings.users.iter().flatten();
        let by_token = named().filter_map(|it| Some((it.token?, it.user.clone()))).collect();
        let by_name = named().map(|it| (it.user.name().to_owned(), it.user.clone())).collect();
        Self { settings, issuer, by_token, by_name }
    }

    pub fn named(&self, digest: TokenDigest) -> Option<Pass> {
        Some(Pass::Named(self.by_token.get(&digest)?.clone(), digest))
    }

    /// The pass of a JWT that is shown at `/mcp/NAME` of `server`, or with none at any other path.
    pub async fn jwt(&self, token: &[u8], digest: TokenDigest, server: Option<&str>) -> Result<Pass, Denial> {
        let issuer = self.issuer.as_ref().ok_or_else(|| Denial::bad_token("the token is no user's"))?;
        let token = match issuer.known(&digest) {
            Some(known) => known,
            None => Box::pin(issuer.verify(token, digest)).await?,
        };
        let name = token.user.name();
        if self.is_reserved(name) {
            // The line of the audit log must not be put down to the one whose name this is.
            let reason =
                format!("the token names \"{name}\", who signs in with a token of the gateway's own");
            return Err(Denial::forbidden(&reason));
        }
        match token.only_server.as_deref() {
            Some(only) if Some(only) != server => {
                Err(Denial::bad_token(format!("the token's audience is /mcp/{only} alone")).of(name))
            }
            _ => Ok(Pass::Jwt(token)),
        }
    }

    /// Who the holder of an earlier pass is now. None if that user has been removed.
    pub fn user_of(&self, pass: &Pass) -> Option<Arc<User>> {
        match pass {
            Pass::Anybody if self.settings.has_users() => None,
            Pass::Anybody | Pass::Owner => Some(User::owner()),
            Pass::Named(user, _) => self.by_name.get(user.name()).cloned(),
            Pass::Jwt(token) => {
                let (then, now) = (&token.auth, &self.issuer.as_ref()?.auth);
                let names_the_same = (&then.issuer, &then.user_claim) == (&now.issuer, &now.user_claim);
                (names_the_same && !self.is_reserved(token.user.name())).then(|| token.user.clone())
            }
        }
    }

    /// Whether the token of an earlier pass would be let in as it is.
    pub fn holds(&self, pass: &Pass) -> bool {
        match pass {
            Pass::Anybody | Pass::Owner => true,
            Pass::Named(user, digest) => self.by_token.get(digest).is_some_and(|now| now.id() == user.id()),
            Pass::Jwt(token) => self.issuer.as_ref().is_some_and(|issuer| issuer.holds(token)),
        }
    }

    /// Rules, sessions and records go by name, so no JWT may have the owner's or that of an entry of `users`.
    fn is_reserved(&self, name: &str) -> bool {
        name == "owner" || self.by_name.contains_key(name)
    }
}
