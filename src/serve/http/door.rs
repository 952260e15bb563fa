//! Who may come in: the token, and the checks that keep web pages out.

use std::{env, fs, io, net::SocketAddr, path::PathBuf};

use http::{HeaderMap, HeaderValue, StatusCode, header};
use subtle::ConstantTimeEq;
use url::Url;

use crate::{
    config::Settings,
    report::redact::register_secret,
    state::{self, StateDir},
    upstream::dial::is_loopback,
};

const VARIABLE: &str = "ROLLCALL_TOKEN";
/// The file is the bare token, so that `cat` gives it; the token's start is the format's version.
const STORED_PREFIX: &str = "rc1_";

/// The bearer token that clients must send.
pub struct Token {
    value: String,
    /// Where it is stored, unless it came from the environment.
    pub file: Option<PathBuf>,
}

impl Token {
    /// `ROLLCALL_TOKEN`, else the one in the state folder, which is made at the first need.
    pub fn obtain(state: Option<&StateDir>) -> io::Result<Self> {
        let token = match (env::var(VARIABLE), state) {
            (Ok(value), _) if value.trim().is_empty() => {
                return Err(io::Error::other(format!("{VARIABLE} is set and empty")));
            }
            (Ok(value), _) => Self { value: value.trim().into(), file: None },
            (Err(env::VarError::NotPresent), Some(state)) => Self::stored(state).map_err(|error| {
                io::Error::other(format!("no token can be stored ({error}); set {VARIABLE}"))
            })?,
            (Err(error), _) => return Err(io::Error::other(format!("{VARIABLE}: {error}"))),
        };
        register_secret(&token.value);
        Ok(token)
    }

    /// One that nobody knows, for a gateway that has no use for a token and nowhere to keep one.
    pub fn unknown() -> Self {
        Self {
            value: format!("{STORED_PREFIX}{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>()),
            file: None,
        }
    }

    fn stored(state: &StateDir) -> io::Result<Self> {
        let file = state.join("token");
        let read =
            || fs::read_to_string(&file).map(|text| text.trim().to_owned()).map_err(state::naming(&file));
        if !read().is_ok_and(|value| !value.is_empty()) {
            let _only_maker = state::lock(&state.join("token.lock"))?;
            if !read().is_ok_and(|value| !value.is_empty()) {
                state::write_atomically(&file, Self::unknown().value.as_bytes())?;
            }
        }
        Ok(Self { value: read()?, file: Some(file.clone()) })
    }
}

pub(super) struct Door {
    token: Token,
    mcp_is_open: bool,
    on_loopback: bool,
}

/// Why a request is not let in.
pub(super) type Refusal = (StatusCode, &'static str);

impl Door {
    pub fn new(address: SocketAddr, token: Token, mcp_is_open: bool) -> io::Result<Self> {
        let on_loopback = address.ip().to_canonical().is_loopback();
        if mcp_is_open && !on_loopback {
            let reason = format!(
                "--no-auth is for loopback only: on {address} anyone on the network could call every tool"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
        }
        Ok(Self { token, mcp_is_open, on_loopback })
    }

    /// Keeps out web pages, which name their origin, or reach loopback under a name of their own.
    pub fn check_source(&self, headers: &HeaderMap, settings: &Settings) -> Result<(), Refusal> {
        let is_local = |url: &str| Url::parse(url).is_ok_and(|url| is_loopback(&url));
        if let Some(origin) = headers.get(header::ORIGIN)
            && !is_listed(origin, settings)
            && !origin.to_str().is_ok_and(is_local)
        {
            return Err((StatusCode::FORBIDDEN, "this Origin is not allowed; see allowedOrigins"));
        }
        let is_known = |host: &str| {
            let is_listed = || {
                settings
                    .allowed_origins
                    .iter()
                    .any(|origin| origin.split_once("://").is_some_and(|(_, listed)| listed == host))
            };
            let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
            matches!(name, "127.0.0.1" | "localhost") || is_local(&format!("http://{host}")) || is_listed()
        };
        match headers.get(header::HOST).filter(|_| self.on_loopback) {
            Some(host) if !host.to_str().is_ok_and(is_known) => {
                Err((StatusCode::FORBIDDEN, "this Host is not allowed; see allowedOrigins"))
            }
            _ => Ok(()),
        }
    }

    pub fn check_token(&self, headers: &HeaderMap, is_mcp: bool) -> Result<(), Refusal> {
        let credentials = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
        let is_right = credentials.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case(b"Bearer ")
                && token.trim_ascii().ct_eq(self.token.value.as_bytes()).into()
        });
        match is_right || (is_mcp && self.mcp_is_open) {
            true => Ok(()),
            false => {
                Err((StatusCode::UNAUTHORIZED, "send the gateway's token as \"Authorization: Bearer TOKEN\""))
            }
        }
    }
}

/// Whether the config names this origin, which lets its pages read our answers.
pub(super) fn is_listed(origin: &HeaderValue, settings: &Settings) -> bool {
    settings
        .allowed_origins
        .iter()
        .any(|allowed| allowed.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
}
