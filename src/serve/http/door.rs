//! Who may come in: those with the token, and no web page that the config does not name.

use std::{io, net::SocketAddr};

use http::{HeaderMap, HeaderValue, StatusCode, header};
use url::Url;

use super::{Token, rejection::Rejection};
use crate::{config::Settings, upstream::dial::is_loopback};

pub(super) struct Door {
    token: Token,
    mcp_is_open: bool,
    on_loopback: bool,
}

impl Door {
    pub fn new(address: SocketAddr, token: Token, mcp_is_open: bool) -> io::Result<Self> {
        let on_loopback = address.ip().to_canonical().is_loopback();
        if mcp_is_open && !on_loopback {
            let reason = format!(
                "--no-auth is for loopback only: without a token, anyone who can reach {address} could call every tool"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
        }
        Ok(Self { token, mcp_is_open, on_loopback })
    }

    /// Keeps out web pages. One either names its origin, or has pointed its own host name at loopback.
    pub fn check_source(&self, headers: &HeaderMap, settings: &Settings) -> Result<(), Rejection> {
        let is_local = |url: &str| Url::parse(url).is_ok_and(|url| is_loopback(&url));
        if let Some(origin) = headers.get(header::ORIGIN)
            && !is_listed(origin, settings)
            && !origin.to_str().is_ok_and(is_local)
        {
            return Err(Rejection::new(
                StatusCode::FORBIDDEN,
                "this Origin is not allowed; see allowedOrigins",
            ));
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
                Err(Rejection::new(StatusCode::FORBIDDEN, "this Host is not allowed; see allowedOrigins"))
            }
            _ => Ok(()),
        }
    }

    pub fn check_token(&self, headers: &HeaderMap, is_mcp: bool) -> Result<(), Rejection> {
        match self.token.is_in(headers) || (is_mcp && self.mcp_is_open) {
            true => Ok(()),
            false => Err(Rejection::new(
                StatusCode::UNAUTHORIZED,
                "send the gateway's token as \"Authorization: Bearer TOKEN\"",
            )),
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
