//! What a request comes to, and how a server's absence reads to the client.

use std::{
    fmt::{self, Write},
    sync::Arc,
};

use crate::{
    discovery::{Server, Unavailable},
    report::{Report, ServerReport, State, redact::excerpt},
    telemetry,
    upstream::Broken,
    wire::{Method, Object, Outcome, error, json, meta},
};

/// A result, or why there is none.
pub(super) type Answer = Result<Object, NoResult>;

pub(super) enum NoResult {
    /// A JSON-RPC error: the server's, or our own about the request.
    Error(Box<Object>),
    /// The server could not be asked, or did not answer.
    Outage(Box<Outage>),
}

pub(super) struct Outage {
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

    pub fn broken(server: &Arc<Server>, Broken { fault, may_have_run }: &Broken) -> Self {
        Self::Outage(Box::new(Outage {
            server: server.clone(),
            why: server.explain(fault).into(),
            may_have_run: *may_have_run,
        }))
    }
}

/// An outcome for the client, with the outage that it tells of.
pub(super) struct Settled {
    pub outcome: Outcome,
    pub outage: Option<Box<Outage>>,
}

impl Settled {
    pub fn new(method: &Method, answer: Answer) -> Self {
        match answer {
            Ok(result) => Self { outcome: Ok(result), outage: None },
            Err(NoResult::Error(error)) => Self { outcome: Err(*error), outage: None },
            Err(NoResult::Outage(outage)) => Self { outcome: outage.outcome(method), outage: Some(outage) },
        }
    }

    /// Ends the request's span.
    pub fn record(&self, mut span: telemetry::Call) {
        match (&self.outage, &self.outcome) {
            (Some(outage), _) => {
                span.server(outage.server.name());
                if let Some(discovery) = outage.why.span {
                    span.link(discovery);
                }
                span.finish(telemetry::Outcome::Failed(&outage.why.failure));
            }
            (None, Ok(result)) if result.get("isError") == Some(b"true") => {
                span.finish(telemetry::Outcome::ToolError)
            }
            (None, Ok(_)) => span.finish(telemetry::Outcome::Ok),
            (None, Err(error)) => span.finish(telemetry::Outcome::Rpc(
                error::code(error),
                &error.str("message").unwrap_or_default(),
            )),
        }
    }
}

impl Outage {
    /// A tool's failure is a result, because that is what reaches the model.
    fn outcome(&self, method: &Method) -> Outcome {
        let failure = Some(self.why.failure.as_ref().into());
        let mut report = ServerReport { failure, ..self.server.report() };
        // The call learns of a death a moment before the server's machine does.
        if self.server.connection().is_some_and(|connection| connection.fault().is_some()) {
            report.state = State::Failed.to_string();
        }
        let report = json::encode(&Report { servers: vec![report] });
        match method {
            Method::CallTool => Ok(text_result(&self.describe())
                .with("isError", "true")
                .with(meta::META, Object::default().with(meta::FAILURE, report))),
            _ => Err(error::new(error::INTERNAL_ERROR, self.describe()).with("data", report)),
        }
    }

    fn describe(&self) -> String {
        let mut text = self.why.failure.describe(self.server.name());
        text.push_str(match self.may_have_run {
            true => "\nThe call may have run, in whole or in part. It was not sent again.",
            false => "\nThe call did not run.",
        });
        if let Some(wait) = self.why.retry_in {
            write!(text, " The next attempt to open the server is in {:.1} s.", wait.as_secs_f64())
                .expect("a string can be written");
        }
        text
    }
}

/// A content block of text.
pub(super) fn text_block(text: &str) -> Object {
    Object::of(&rmcp::model::ContentBlock::text(text))
}

/// A tool result that is one block of text.
pub(super) fn text_result(text: &str) -> Object {
    Object::default().with("content", json::array([text_block(text).to_bytes()]))
}
