//! The facts of a connection that did not come about.

use std::{io, net::SocketAddr};

use jiff::Timestamp;

/// No connection came about.
#[derive(Debug, thiserror::Error)]
#[error("{peer}: {obstacle}")]
pub struct DialError {
    /// `HOST:PORT` of the server, or of the proxy if that could not be reached.
    pub peer: String,
    /// The proxy that was used, without its credentials.
    pub proxy: Option<String>,
    /// What stood in the way.
    pub obstacle: Obstacle,
}

/// What stood in a connection's way.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    /// The name has no address.
    #[error("{0}")]
    Dns(io::Error),
    /// A server named this host, which lies in a network that the server may not send rollcall to.
    #[error("its addresses are in a network that is not allowed here")]
    NotAllowed,
    /// No address accepted. This is the most telling of their errors.
    #[error("{error}")]
    Connect { address: SocketAddr, error: io::Error },
    /// The proxy is of a kind that rollcall does not speak.
    #[error("only http, https and socks5 proxies are supported")]
    ProxyScheme,
    /// The proxy's answer to `CONNECT` was no success.
    #[error("the proxy answered \"{line}\"")]
    Tunnel { status: Option<u16>, line: String },
    /// A SOCKS proxy made no tunnel.
    #[error("the proxy made no tunnel: {0}")]
    Socks(tokio_socks::Error),
    /// The connection broke while the tunnel or TLS was being set up.
    #[error("{0}")]
    Broken(io::Error),
    /// The trusted roots could not be read.
    #[error("{0}")]
    Roots(String),
    /// A file that the entry's `tls` names is of no use.
    #[error("{0}")]
    EntryFile(String),
    /// TLS failed for another reason than the certificate.
    #[error("{0}")]
    Tls(rustls::Error),
    /// The server's certificate was refused.
    #[error("{reason}")]
    Certificate { reason: rustls::Error, certificate: Option<Box<Certificate>> },
}

/// What a certificate says of itself.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// Its subject alternative names.
    pub names: Vec<String>,
    /// Who it was issued to.
    pub subject: String,
    /// Who issued it.
    pub issuer: String,
    /// When it begins to be valid.
    pub not_before: Timestamp,
    /// When it expires.
    pub not_after: Timestamp,
}
