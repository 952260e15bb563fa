//! Record: the request's span ends with its outcome, which then takes its last form for the client.

use crate::{
    catalog::Scope,
    relay::{
        Relay,
        answer::{Answered, ReplyKind, tool_error},
        bridge,
        caller::Caller,
        greeting,
    },
    telemetry::{self, Outcome},
    wire::{Method, error, meta},
};

pub(super) fn record(relay: &Relay, caller: Caller, method: &Method, answered: &mut Answered) {
    let is_stateless = caller.is_stateless();
    let server_info = || match caller.client.scope {
        Scope::All => meta::IDENTITY,
        Scope::One(_) => greeting::server_info(&relay.view(&caller.client)),
    };
    end_span(caller.span, answered);
    match &mut answered.outcome {
        _ if !is_stateless => {}
        Ok(result) => {
            // What its server gives to all may be for some users only here.
            if caller.client.principal().is_some() && result.has("cacheScope") {
                result.set("cacheScope", r#""private""#);
            }
            bridge::stamp(method, result, server_info());
        }
        Err(refusal) => match error::code(refusal) {
            error::HEADER_MISMATCH | error::MISSING_CAPABILITY | error::UNSUPPORTED_VERSION => {
                answered.kind = ReplyKind::Refused;
            }
            error::METHOD_NOT_FOUND => answered.kind = ReplyKind::UnknownMethod,
            _ => {}
        },
    }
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
        (None, Ok(result)) if let Some(text) = tool_error(result) => {
            span.tool_error(&text);
            span.finish(Outcome::ToolError)
        }
        (None, Ok(_)) => span.finish(Outcome::Ok),
        (None, Err(error)) => {
            span.finish(Outcome::Rpc(error::code(error), &error.str("message").unwrap_or_default()))
        }
    }
}
