//! What a request comes to, and how a server's absence reads to the client.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::HeaderName;
use parking_lot::Mutex;

use super::outbox::Outgoing;
use crate::{
    discovery::{Server, Unavailable},
    guard::Delivery,
    report::{Failure, ServerReport, State, api::FailureReport, redact::excerpt},
    upstream::{Broken, Fault},
    wire::{Id, Method, Object, Outcome, Response, error, json, meta, text_block},
};

/// A result, or why there is none.
pub type Answer = Result<Object, NoResult>;

#[derive(Clone)]
pub enum NoResult {
    /// A JSON-RPC error: the server's, or our own about the request.
    Error(Box<Object>),
    /// The server could not be asked, or did not answer.
    Outage(Box<Outage>),
}

/// A server that could not be asked, or did not answer.
#[derive(Clone)]
pub struct Outage {
    pub server: Arc<Server>,
    pub why: Unavailable,
    pub may_have_run: bool,
}

impl From<Object> for NoResult {
    fn from(error: Object) -> Self {
        Self::Error(Box::new(error))
    }
}

impl fmt::Display for NoResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => f.write_str(&excerpt(&error.str("message").unwrap_or_default(), 300)),
            Self::Outage(outage) => write!(f, "{} failed at {}", outage.server.name(), outage.why.failure),
        }
    }
}

impl NoResult {
    pub fn invalid(message: impl AsRef<str>) -> Self {
        error::new(error::INVALID_PARAMS, message).into()
    }

    pub fn unavailable(server: &Arc<Server>, why: Unavailable) -> Self {
        Self::Outage(Box::new(Outage { server: server.clone(), why, may_have_run: false }))
    }

    /// A request that was not sent, because of `fault`.
    pub fn refused_for(server: &Arc<Server>, fault: &Fault) -> Self {
        Self::unavailable(server, server.explain(fault).into())
    }

    pub fn broken(server: &Arc<Server>, Broken { fault, may_have_run }: &Broken) -> Self {
        Self::Outage(Box::new(Outage {
            server: server.clone(),
            why: server.explain(fault).into(),
            may_have_run: *may_have_run,
        }))
    }
}

/// A request's outcome for its client.
pub struct Answered {
    pub outcome: Outcome,
    /// The outage that the outcome tells of.
    pub outage: Option<Box<Outage>>,
    /// The guard's note in the outcome, which returns to its queue unless it is confirmed.
    pub delivery: Option<Box<Delivery>>,
    pub kind: ReplyKind,
}

/// An encoded response.
pub struct Reply {
    pub message: Outgoing,
    pub kind: ReplyKind,
}

/// What a response says of its request, which HTTP repeats in the status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplyKind {
    /// It was dealt with, be the answer a result or an error.
    Served,
    /// It broke the protocol's rules.
    Refused,
    /// It was stateless, and its method is unknown.
    UnknownMethod,
}

impl Answered {
    pub(super) fn new(wording: &LastWording, method: &Method, answer: Answer) -> Self {
        let (outcome, outage) = match answer {
            Ok(result) => (Ok(result), None),
            Err(NoResult::Error(error)) => (Err(*error), None),
            Err(NoResult::Outage(outage)) => (outage.outcome(method, &wording.of(&outage)), Some(outage)),
        };
        Self { outcome, outage, delivery: None, kind: ReplyKind::Served }
    }

    pub(super) fn refusal(error: Object) -> Self {
        Self { outcome: Err(error), outage: None, delivery: None, kind: ReplyKind::Refused }
    }

    /// The response to the request of that id.
    pub fn encode(self, id: &Id) -> Reply {
        let mut message = Outgoing::from(Response::encode(Some(id), &self.outcome));
        message.deliveries.extend(self.delivery.map(|delivery| *delivery));
        Reply { message, kind: self.kind }
    }
}

/// The words for the failure that last ended a call. One crash can end thousands, which all get the same.
#[derive(Default)]
pub(super) struct LastWording(Mutex<Option<Arc<Wording>>>);

struct Wording {
    server: String,
    failure: Arc<Failure>,
    description: String,
    json: Bytes,
}

impl LastWording {
    fn of(&self, Outage { server, why: Unavailable { failure, .. }, .. }: &Outage) -> Arc<Wording> {
        let mut last = self.0.lock();
        last.take_if(|last| !Arc::ptr_eq(&last.failure, failure) || last.server != server.name());
        let word = || Wording {
            server: server.name().into(),
            failure: failure.clone(),
            description: failure.describe(server.name()),
            json: json::encode(&FailureReport::from(failure.as_ref())),
        };
        last.get_or_insert_with(|| Arc::new(word())).clone()
    }
}

impl Outage {
    /// A tool's failure is a result, because that is what reaches the model.
    fn outcome(&self, method: &Method, wording: &Wording) -> Outcome {
        let mut server = ServerReport { failure: None, ..self.server.report() };
        // The call learns of a death a moment before the server's machine does.
        if self.server.connection().is_some_and(|connection| connection.fault().is_some()) {
            server.state = State::Failed.to_string();
        }
        let server = Object::of(&server).with("failure", wording.json.clone());
        let report = Object::default().with("servers", json::array([server.to_bytes()]));
        let text = format!("{}\n{}", wording.description, self.consequence());
        match method {
            Method::CallTool => Ok(text_result(&text)
                .with("isError", "true")
                .with(meta::META, Object::default().with(meta::FAILURE, report))),
            _ => Err(error::new(error::INTERNAL_ERROR, text).with("data", report)),
        }
    }

    fn consequence(&self) -> String {
        let for_the_call = match self.may_have_run {
            true => "The call may have run, in whole or in part. It was not sent again.",
            false => "The call did not run.",
        };
        match self.why.retry_in {
            Some(wait) => format!(
                "{for_the_call} The next attempt to open the server is in {:.1} s.",
                wait.as_secs_f64()
            ),
            None => for_the_call.into(),
        }
    }
}

/// A tool result that is one block of text.
pub(super) fn text_result(text: &str) -> Object {
    Object::default().with("content", json::array([text_block(text).to_bytes()]))
}

pub(super) fn header_mismatch(name: &HeaderName) -> Object {
    error::new(error::HEADER_MISMATCH, format!("the {name} header is missing, malformed or unlike the body"))
}

pub(super) fn unknown_method(method: &Method) -> NoResult {
    error::new(error::METHOD_NOT_FOUND, format!("Method not found: {method}")).into()
}

/// The string that a request must have under `key`.
pub(super) fn required(params: &Object, key: &str) -> Result<String, NoResult> {
    let text = params.str(key).map(String::from);
    text.ok_or_else(|| NoResult::invalid(format!("\"{key}\" is missing, or is not a string")))
}

/// The first text of a tool's result, if that has `isError`.
pub(super) fn tool_error(result: &Object) -> Option<String> {
    let text_of = |block: &Bytes| Some(Object::parse(block).ok()?.str("text")?.into_owned());
    let first_text = || result.array("content")?.iter().find_map(text_of);
    (result.get("isError") == Some(b"true")).then(|| first_text().unwrap_or_default())
}
