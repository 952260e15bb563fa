//! What went wrong on a connection, as it was observed.

use std::{io, process::ExitStatus, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::Url;

use super::dial::{DialError, HttpError, HttpResponse};
use crate::{
    tasks::OverBudget,
    wire::{self, Id, Message, Object, Response},
};

/// How much of a server's text is kept. A secret that the cut divides lies past what is ever shown.
const KEPT_BYTES: usize = 16 * 1024;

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
    /// A shared process was ended from outside this wrapper, or its hub is gone; the text says how.
    Hub(String),
    /// The server answered with an HTTP error status.
    Status(Arc<HttpAnswer>),
    /// The server no longer knows the session that it issued.
    SessionLost(Arc<HttpAnswer>),
    /// The server answered with a success status and something other than MCP.
    NotMcp(Arc<HttpAnswer>),
    /// What came back is not HTTP at all; the text is the parser's complaint.
    NotHttp(String),
    /// A redirect that rollcall does not follow: to another server, not 307 or 308, or one too many.
    Redirect(Arc<HttpAnswer>),
    /// Stored credentials could not be turned into a token.
    Login(LoginError),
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

/// Why a request got no answer.
#[derive(Clone, Debug)]
pub struct Broken {
    pub fault: Fault,
    /// False only where the server provably did not start on the request.
    pub may_have_run: bool,
}

/// Why there is no token.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LoginError {
    /// The login or the client's credentials are of no use, and will stay so.
    #[error("{0}")]
    Refused(String),
    /// The authorization server gave no answer, or this status. That says nothing against the login.
    #[error("{reason}")]
    Unavailable { reason: String, status: Option<StatusCode> },
}

/// An HTTP answer that was not the one hoped for.
#[derive(Clone, Debug)]
pub struct HttpAnswer {
    pub method: Method,
    pub url: Url,
    /// The login's token that the request carried.
    pub authorization: Option<HeaderValue>,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The first 64 KiB, decompressed.
    pub body: Bytes,
    /// The server went on serving other requests, so the fault lies with this one.
    pub is_singled_out: bool,
}

impl Fault {
    /// A message that broke the protocol, with the start of its text.
    pub fn invalid(reason: impl ToString, text: &[u8]) -> Self {
        Self::Invalid { reason: reason.to_string(), excerpt: start_of(text) }
    }

    /// The JSON-RPC error that `method` was answered with.
    pub fn rpc(method: &wire::Method, error: &Object) -> Self {
        Self::Rpc {
            method: method.to_string(),
            code: wire::error::code(error),
            message: start_of(error.str("message").unwrap_or_default().as_bytes()),
            data: error.get("data").map(start_of),
        }
    }

    /// Whether this says that no new request will get through, and nothing about those under way.
    pub fn spares_open_requests(&self) -> bool {
        matches!(self, Self::Dial(_) | Self::SessionLost(_) | Self::Version { .. })
    }
}

impl From<OverBudget> for Fault {
    fn from(OverBudget { limit }: OverBudget) -> Self {
        Self::Limit { setting: "limits.bytesInFlight", limit }
    }
}

impl From<HttpError> for Fault {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Dial(error) => Self::Dial(Arc::new(error)),
            HttpError::DialTimeout(limit) => Self::Timeout { setting: "connectTimeout", limit },
            HttpError::NotHttp(complaint) => Self::NotHttp(complaint),
            HttpError::Closed { reason, .. } => Self::Closed(reason),
            HttpError::TooLong(limit) => Self::TooLarge { limit },
            HttpError::Unsendable(_) | HttpError::Gzip(_) | HttpError::Status { .. } => {
                Self::invalid(error, b"")
            }
        }
    }
}

impl From<String> for LoginError {
    fn from(reason: String) -> Self {
        Self::Refused(reason)
    }
}

impl LoginError {
    /// The same error, after `context` and a colon.
    pub(super) fn after(mut self, context: &str) -> Self {
        let (Self::Refused(reason) | Self::Unavailable { reason, .. }) = &mut self;
        *reason = format!("{context}: {reason}");
        self
    }
}

impl Broken {
    pub(super) fn unsent(fault: Fault) -> Self {
        Self { fault, may_have_run: false }
    }

    pub(super) fn sent(fault: Fault) -> Self {
        Self { fault, may_have_run: true }
    }
}

impl From<HttpError> for Broken {
    fn from(error: HttpError) -> Self {
        Self { may_have_run: error.was_sent(), fault: error.into() }
    }
}

impl HttpAnswer {
    pub(super) fn of(
        method: Method,
        response: &HttpResponse,
        body: Bytes,
        authorization: Option<HeaderValue>,
    ) -> Arc<Self> {
        let (url, head) = (response.endpoint.url().clone(), &response.head);
        Arc::new(Self {
            method,
            url,
            authorization,
            status: head.status,
            headers: head.headers.clone(),
            body,
            is_singled_out: false,
        })
    }

    /// The id and the error in the body, if that is a JSON-RPC error.
    pub fn rpc_error(&self) -> Option<(Option<Id>, Object)> {
        match Message::parse(&self.body) {
            Ok(Message::Response(Response { id, outcome: Err(error) })) => Some((id, error)),
            _ => None,
        }
    }
}

/// As much of a server's text as is worth keeping.
pub(super) fn start_of(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(KEPT_BYTES)]).into_owned()
}
