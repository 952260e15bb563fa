//! What a request comes to, and how a server's absence reads to the client.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::HeaderName;
use parking_lot::Mutex;

use super::{Relay, caller::Caller, outbox::Outgoing};
use crate::{
    catalog::without_evidence,
    discovery::{Server, Unavailable},
    guard::Delivery,
    report::{
        Cause, Failure, ServerReport, State,
        api::FailureReport,
        redact::{clean, excerpt},
    },
    upstream::{Broken, Fault},
    wire::{Id, Method, Object, Outcome, Response, error, json, meta, text_block},
};

/// The key, in a result's `_meta` or an error's `data`, for the milliseconds until a rate allows the request.
const RETRY_IN: &str = "rollcall/retryInMs";

/// A result, or why there is none.
pub type Answer = Result<Object, NoResult>;

#[derive(Clone)]
pub enum NoResult {
    /// A JSON-RPC error: the server's, or our own about the request.
    Error(Box<Object>),
    /// The server could not be asked, or did not answer.
    Outage(Box<Outage>),
    /// The access rules keep the request back.
    Denied(Box<Denial>),
}

/// Who may not do what, and by which rule.
#[derive(Clone)]
pub struct Denial {
    pub code: i64,
    pub reason: String,
    /// How long until a rate lets the request through.
    pub retry_in: Option<Duration>,
}

/// A server that could not be asked, or did not answer.
#[derive(Clone)]
pub struct Outage {
    pub server: Arc<Server>,
    pub why: Unavailable,
    pub may_have_run: bool,
    /// Whether the failure is about the request, so that any caller may read all of it.
    is_for_all: bool,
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
            Self::Denied(denial) => f.write_str(&denial.reason),
        }
    }
}

impl NoResult {
    pub fn invalid(message: impl AsRef<str>) -> Self {
        error::new(error::INVALID_PARAMS, message).into()
    }

    pub fn unavailable(server: &Arc<Server>, why: Unavailable) -> Self {
        Self::Outage(Box::new(Outage { server: server.clone(), why, may_have_run: false, is_for_all: false }))
    }

    /// A request that was not sent, for a reason that tells nothing of the server or its machine.
    pub fn for_all_to_read(server: &Arc<Server>, failure: Failure) -> Self {
        let (server, why) = (server.clone(), failure.into());
        Self::Outage(Box::new(Outage { server, why, may_have_run: false, is_for_all: true }))
    }

    pub fn denied(code: i64, reason: &str) -> Self {
        Self::Denied(Box::new(Denial { code, reason: clean(reason), retry_in: None }))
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
            is_for_all: false,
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
    pub(super) fn new(relay: &Relay, caller: &mut Caller, method: &Method, answer: Answer) -> Self {
        let (outcome, outage) = match answer {
            Ok(result) => (Ok(result), None),
            Err(NoResult::Error(error)) => (Err(*error), None),
            Err(NoResult::Outage(outage)) => (outage.outcome(relay, caller, method), Some(outage)),
            Err(NoResult::Denied(denial)) => {
                caller.span.refused(&denial.reason);
                (denial.outcome(method), None)
            }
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
    fn of(&self, server: &Server, failure: &Arc<Failure>) -> Arc<Wording> {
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

impl Denial {
    /// A tool that only has to wait gets a result, because that is what reaches the model.
    fn outcome(&self, method: &Method) -> Outcome {
        let Some(wait) = self.retry_in else { return Err(error::new(self.code, &self.reason)) };
        let retry = Object::default().with(RETRY_IN, json::encode(&wait.as_micros().div_ceil(1000)));
        match method {
            Method::CallTool => Ok(text_result(&self.reason).with("isError", "true").with(meta::META, retry)),
            _ => Err(error::new(self.code, &self.reason).with("data", retry)),
        }
    }
}

impl Outage {
    /// The server's report and its failure, as far as the caller may know them.
    fn as_known_to(&self, relay: &Relay, caller: &Caller) -> (ServerReport, Arc<Failure>) {
        let (report, failure) = (self.server.report(), &self.why.failure);
        let Some(rights) = relay.rights_of(&caller.client) else { return (report, failure.clone()) };
        let (status, view) = (self.server.status(), relay.view(&caller.client));
        let report = match view.member(self.server.name()).and_then(|member| member.permit.as_ref()) {
            Some(permit) => permit.report(report, &status),
            None => ServerReport { name: report.name, state: report.state, ..ServerReport::default() },
        };
        if self.is_for_all || rights.is_operator() {
            return (report, failure.clone());
        }
        // Only the message of a backoff says what began it.
        let failure =
            status.failure.as_ref().filter(|_| failure.cause == Cause::BackingOff).unwrap_or(failure);
        (report, without_evidence(failure, &status.config).into())
    }

    /// A tool's failure is a result, because that is what reaches the model.
    fn outcome(&self, relay: &Relay, caller: &Caller, method: &Method) -> Outcome {
        let (server, failure) = self.as_known_to(relay, caller);
        let (mut server, wording) =
            (ServerReport { failure: None, ..server }, relay.wording.of(&self.server, &failure));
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
