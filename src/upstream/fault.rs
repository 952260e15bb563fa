//! What went wrong on a connection, as it was observed.

use std::{io, process::ExitStatus, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use url::Url;

use super::dial::DialError;

/// An observed fault. Discovery turns it into a `Failure`.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The process could not be started.
    Launch(Arc<io::Error>),
    /// The process ended.
    Exited(ExitStatus),
    /// The process writes `Content-Length` frames instead of lines.
    HeaderFraming,
    /// No TCP or TLS connection came about.
    Dial(Arc<DialError>),
    /// The connection or stream ended before the answer; the text says how.
    Closed(String),
    /// The server answered with an HTTP error status.
    Status(Arc<HttpAnswer>),
    /// The server no longer knows the session that it issued.
    SessionLost(Arc<HttpAnswer>),
    /// The server answered with a success status and something other than MCP.
    NotMcp(Arc<HttpAnswer>),
    /// A redirect that rollcall does not follow: to another origin, not 307 or 308, or one too many.
    Redirect(Arc<HttpAnswer>),
    /// Stored credentials could not be turned into a token; the text says why.
    Login(String),
    /// The server answered `method` with a JSON-RPC error.
    Rpc { method: String, code: i64, message: String, data: Option<String> },
    /// A message broke the protocol. `excerpt` is its start.
    Invalid { reason: String, excerpt: String },
    /// The server offers only these revisions.
    Version { offered: Vec<String> },
    /// A message was longer than `limits.messageBytes`.
    TooLarge { limit: usize },
    /// A list returned a cursor that it had returned before.
    CursorRepeats { cursor: String },
    /// A limit other than size or time, named as in the config, was reached.
    Limit { setting: &'static str, limit: usize },
    /// The time allowed by the setting, named as in the config, ran out.
    Timeout { setting: &'static str, limit: Duration },
    /// The server did not answer a heartbeat in this time.
    Unresponsive { limit: Duration },
}

/// An HTTP answer that was not the one hoped for.
#[derive(Debug)]
pub struct HttpAnswer {
    pub method: Method,
    pub url: Url,
    /// The request carried an `Authorization` header or others from the config.
    pub sent_credentials: bool,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The first 64 KiB, decompressed.
    pub body: Bytes,
}
