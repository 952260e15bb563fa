//! Record: the request's span ends with its outcome, which then takes its last form for the client.

use crate::{
    relay::{
        answer::{Answered, ReplyKind},
        bridge,
        caller::Caller,
    },
    telemetry::{self, Outcome},
    wire::{Method, Object, error},
};

pub(super) fn record(caller: Caller, method: &Method, mut answered: Answered) -> Answered {
    let is_stateless = caller.is_stateless();
    end_span(caller.span, &answered);
    match &mut answered.outcome {
        _ if !is_stateless => {}
        Ok(result) => bridge::stamp(method, result),
        Err(refusal) => match error::code(refusal) {
            error::HEADER_MISMATCH | error::MISSING_CAPABILITY | error::UNSUPPORTED_VERSION => {
                answered.kind = ReplyKind::Refused;
            }
            error::METHOD_NOT_FOUND => answered.kind = ReplyKind::UnknownMethod,
            _ => {}
        },
    }
    answered
}

fn end_span(mut span: telemetry::Call, answered: &Answered) {
    match (&answered.outage, &answered.outcome) {
        (Some(outage), _) => {
            span.server(outage.server.name());
            if let Some(discovery) = outage.why.span {
                span.link(discovery);
            }
            span.finish(Outcome::Failed(&outage.why.failure));
        }
        (None, Ok(result)) if result.get("isError") == Some(b"true") => {
            span.tool_error(&first_text(result).unwrap_or_default());
            span.finish(Outcome::ToolError)
        }
        (None, Ok(_)) => span.finish(Outcome::Ok),
        (None, Err(error)) => {
            span.finish(Outcome::Rpc(error::code(error), &error.str("message").unwrap_or_default()))
        }
    }
}

fn first_text(result: &Object) -> Option<String> {
    result
        .array("content")?
        .iter()
        .find_map(|block| Some(Object::parse(block).ok()?.str("text")?.into_owned()))
}
