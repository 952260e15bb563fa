//! Who may come in: the owner, the users of the settings, and no web page that the config does not name.

mod denial;
pub(crate) mod issuer;
pub(crate) mod keys;
pub mod resource;
mod roll;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use http::{HeaderMap, HeaderValue, header};
use parking_lot::Mutex;
use tokio::time::timeout;
use url::Url;

pub use self::{
    denial::Denial,
    roll::{Pass, Roll},
};
use crate::{
    config::{Settings, TokenDigest, User},
    gateway::Gateway,
    serve::token::{Token, bearer},
    upstream::dial::is_loopback,
};

/// A token's end is looked for at least this often, since the wall clock can be set.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub struct Door {
    owners_token: Token,
    /// Whether `/mcp` needs no token. That never holds while the settings have users.
    mcp_is_open: bool,
    on_loopback: bool,
    roll: Mutex<Option<Arc<Roll>>>,
}

/// What a request asks to reach.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// `/mcp`, or `/mcp/NAME`.
    Mcp(Option<&'a str>),
    Other,
}

/// What an answer that stays open depends on.
#[derive(Clone, Copy, PartialEq)]
pub enum Tenure {
    /// A call that was let in may finish, unless its user is removed.
    Call,
    /// A stream has no end of its own, so it also ends with its token.
    Stream,
}

impl Door {
    pub fn new(address: SocketAddr, owners_token: Token, mcp_is_open: bool) -> io::Result<Self> {
        let on_loopback = address.ip().to_canonical().is_loopback();
        if mcp_is_open && !on_loopback {
            let reason = format!(
                "--no-auth is for loopback only: without a token, anyone who can reach {address} could call every tool"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
        }
        Ok(Self { owners_token, mcp_is_open, on_loopback, roll: Mutex::default() })
    }

    /// Keeps out web pages. One either names its origin, or has pointed its own host name at loopback.
    pub fn check_source(&self, headers: &HeaderMap, settings: &Settings) -> Result<(), Denial> {
        let is_local = |url: &str| Url::parse(url).is_ok_and(|url| is_loopback(&url));
        if let Some(origin) = headers.get(header::ORIGIN)
            && !is_listed(origin, settings)
            && !origin.to_str().is_ok_and(is_local)
        {
            return Err(Denial::forbidden("this Origin is not allowed; see allowedOrigins"));
        }
        let is_known = |host: &str| {
            let mut listed = settings.allowed_origins.iter().filter_map(|origin| origin.split_once("://"));
            let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
            let is_own =
                || settings.auth.iter().flat_map(|it| &it.resource).any(|it| it.host_str() == Some(name));
            matches!(name, "127.0.0.1" | "localhost")
                || is_local(&format!("http://{host}"))
                || listed.any(|(_, listed)| listed == host)
                || is_own()
        };
        match headers.get(header::HOST).filter(|_| self.on_loopback) {
            Some(host) if !host.to_str().is_ok_and(is_known) => {
                Err(Denial::forbidden("this Host is not allowed; see allowedOrigins"))
            }
            _ => Ok(()),
        }
    }

    /// Who has sent a request with these headers.
    pub async fn identify(
        &self,
        gateway: &Gateway,
        settings: &Settings,
        headers: &HeaderMap,
        wanted: Wanted<'_>,
    ) -> Result<Pass, Denial> {
        if !settings.has_users() {
            return match wanted {
                _ if self.owners_token.is_in(headers) => Ok(Pass::Owner),
                Wanted::Mcp(_) if self.mcp_is_open => Ok(Pass::Anybody),
                _ => Err(Denial::no_token("send the gateway's token as \"Authorization: Bearer TOKEN\"")),
            };
        }
        let token = bearer(headers)
            .ok_or_else(|| Denial::no_token("send your token as \"Authorization: Bearer TOKEN\""))?;
        let (roll, digest) = (self.roll(gateway), TokenDigest::of(token));
        // A user who has been given the owner's token by mistake stays that user.
        match roll.named(digest) {
            Some(pass) => Ok(pass),
            None if self.owners_token.is(token) => Ok(Pass::Owner),
            None => roll.jwt(token, digest, wanted.server()).await,
        }
    }

    /// The roll of the settings in force. Making it starts the fetching of a new issuer's keys.
    pub fn roll(&self, gateway: &Gateway) -> Arc<Roll> {
        let (settings, mut roll) = (gateway.settings(), self.roll.lock());
        match &*roll {
            Some(roll) if Arc::ptr_eq(&roll.settings, &settings) => roll.clone(),
            before => {
                let new = Arc::new(Roll::new(settings, before.as_deref(), gateway));
                roll.insert(new).clone()
            }
        }
    }

    /// Ends, with the reason, when `pass` no longer carries an open answer. At each reload `stays` is shown who
    /// its user then is, and can end it too.
    pub async fn lapse(
        &self,
        gateway: &Gateway,
        pass: &Pass,
        tenure: Tenure,
        stays: impl Fn(&Arc<User>, &Settings) -> bool,
    ) -> String {
        loop {
            let (reloaded, roll) = (gateway.next_reload(), self.roll(gateway));
            let issuer = roll.issuer.as_ref().filter(|_| tenure == Tenure::Stream);
            let keys = issuer.map(|issuer| issuer.keys.known.subscribe());
            if !roll.user_of(pass).is_some_and(|user| stays(&user, &roll.settings)) {
                return format!("{} is no longer let in", pass.user());
            }
            if tenure == Tenure::Stream && !roll.holds(pass) {
                return format!("the token of {} has expired or been withdrawn", pass.user());
            }
            drop(roll);
            let (Pass::Jwt(token), Some(mut keys)) = (pass, keys) else {
                reloaded.await;
                continue;
            };
            tokio::select! {
                () = reloaded => {}
                _ = timeout(token.time_left().unwrap_or_default().min(LONGEST_WAIT), keys.changed()) => {}
            }
        }
    }
}

impl<'a> Wanted<'a> {
    pub fn server(self) -> Option<&'a str> {
        if let Self::Mcp(server) = self { server } else { None }
    }
}

/// Whether the config names this origin, which lets its pages read our answers.
pub fn is_listed(origin: &HeaderValue, settings: &Settings) -> bool {
    settings
        .allowed_origins
        .iter()
        .any(|allowed| allowed.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
}
