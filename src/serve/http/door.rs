//! Who may come in: those with the token, and no web page that the config does not name.

use std::{io, net::SocketAddr};

use http::{HeaderMap, HeaderValue, StatusCode, header};
use url::Url;

use super::Token;
use crate::{config::Settings, upstream::dial::is_loopback};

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
            scheme.eq_ignore_ascii_case(b"Bearer ") && self.token.is(token.trim_ascii())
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
