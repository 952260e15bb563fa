//! What went wrong on a connection, as it was observed.

use std::{error::Error, io, process::ExitStatus, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::Url;

use super::dial::DialError;
use crate::wire::{self, Id, Message, Object, Response};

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
    /// What came back is not HTTP at all; the text is the parser's complaint.
    NotHttp(String),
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
    /// The login's token that the request carried.
    pub authorization: Option<HeaderValue>,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The first 64 KiB, decompressed.
    pub body: Bytes,
}

impl Fault {
    /// A message that broke the protocol, with the start of its text.
    pub fn invalid(reason: impl ToString, text: &[u8]) -> Self {
        // Long enough that a secret which the cut divides lies past what is ever shown.
        let excerpt = String::from_utf8_lossy(&text[..text.len().min(16 * 1024)]).into_owned();
        Self::Invalid { reason: reason.to_string(), excerpt }
    }

    /// The JSON-RPC error that `method` was answered with.
    pub fn rpc(method: &wire::Method, error: &Object) -> Self {
        Self::Rpc {
            method: method.to_string(),
            code: wire::error::code(error),
            message: error.str("message").unwrap_or_default().into_owned(),
            data: error.get("data").map(|data| String::from_utf8_lossy(data).into_owned()),
        }
    }

    /// Whether this says that no new request will get through, and nothing about those under way.
    pub fn spares_open_requests(&self) -> bool {
        matches!(self, Self::Dial(_) | Self::SessionLost(_) | Self::Version { .. })
    }

    /// A connection that ended with `error`, and what caused that.
    pub fn closed(error: &dyn Error) -> Self {
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        Self::Closed(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}

impl HttpAnswer {
    /// The id and the error in the body, if that is a JSON-RPC error.
    pub fn rpc_error(&self) -> Option<(Option<Id>, Object)> {
        match Message::parse(&self.body) {
            Ok(Message::Response(Response { id, outcome: Err(error) })) => Some((id, error)),
            _ => None,
        }
    }
}
