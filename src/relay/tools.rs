//! `tools/call`, which passes the guard on its way out and on its way back.

use http::{HeaderName, HeaderValue};

use super::{
    Relay,
    answer::{Answer, NoResult, Settled},
    caller::{Caller, header_mismatch},
    flight::Errand,
    own_tools,
    routing::{Named, catch_up},
};
use crate::{
    catalog::Scope,
    discovery::List,
    guard::{self, Admission, Delivery},
    wire::{Method, Object, OutputShape, error},
};

/// The server that the guard and the trace see behind the gateway's own tools.
const OURSELVES: &str = "rollcall";

impl Relay {
    pub(super) async fn call_tool(
        self: &std::sync::Arc<Self>,
        caller: &mut Caller,
        params: &Object,
    ) -> (Settled, Option<Delivery>) {
        let settle = |answer| Settled::new(&Method::CallTool, answer);
        let Some(name) = params.str("name") else {
            return (settle(Err(NoResult::invalid("tools/call has no name"))), None);
        };
        let is_own = caller.client.scope == Scope::All && own_tools::is_own(&name);
        let tool = if is_own { None } else { Some(self.find(&caller.client, List::Tools, &name).await) };

        let (server, entry, shape) = match &tool {
            Some(Ok(tool)) => (tool.server.name(), tool.entry.as_ref(), tool.shape),
            Some(Err(NoResult::Outage(outage))) => (outage.server.name(), None, OutputShape::Open),
            _ => (OURSELVES, None, OutputShape::Open),
        };
        caller.span.target(&name, is_own || entry.is_some());
        caller.span.arguments(params.get("arguments").unwrap_or(b"{}"));
        let admission = self.guard.begin(&guard::Call {
            principal: None,
            meta: caller.meta.as_ref(),
            session_header: caller.named_session.as_deref(),
            connection: caller.client.lasting.as_ref().map(|lasting| &lasting.key),
            client: &caller.name(),
            server,
            tool: tool.as_ref().and_then(|tool| tool.as_ref().ok()?.listed_as.as_deref()).unwrap_or(&name),
            arguments: params.get("arguments"),
            read_only: entry.is_some_and(|entry| entry.is_read_only),
        });
        let (ticket, refusal) = match admission {
            Admission::Unguarded => (None, None),
            Admission::Admitted(ticket) => (Some(ticket), None),
            Admission::Refused(ticket, refusal) => (Some(ticket), Some(refusal)),
        };
        if let Some(ticket) = &ticket {
            caller.span.session(ticket.session());
        }

        let mut settled = settle(match (refusal, tool) {
            (Some(refusal), _) => Ok(refusal),
            (None, None) => Ok(self.call_own_tool(&name, &params.object("arguments").unwrap_or_default())),
            (None, Some(Err(no_result))) => Err(no_result),
            (None, Some(Ok(tool))) => self.forward_call(caller, tool, &name, params).await,
        });
        if let Ok(result) = &settled.outcome {
            caller.span.result(result.original());
        }
        let Some(ticket) = ticket else { return (settled, None) };
        let delivery = ticket.finish(&mut settled.outcome, shape, &mut caller.span).await;
        (settled, delivery)
    }

    async fn forward_call(
        self: &std::sync::Arc<Self>,
        caller: &mut Caller,
        mut tool: Named,
        name: &str,
        params: &Object,
    ) -> Answer {
        let mut relisted = false;
        loop {
            let mut errand = Errand::new(tool.server.clone(), Method::CallTool, params.clone());
            tool.rename(&mut errand.params, name);
            if let Some(entry) = &tool.entry {
                caller.span.upstream_target(&entry.key);
            }
            errand.headers = param_headers(caller, &tool, params)?;
            match self.forward(caller, &mut errand).await {
                // The tool's schema has changed since it was listed, and the server has run nothing.
                Err(NoResult::Error(refusal))
                    if error::code(&refusal) == error::HEADER_MISMATCH
                        && errand.sent_headers
                        && !relisted =>
                {
                    relisted = true;
                    tool.server.distrust(List::Tools);
                    Box::pin(catch_up(&tool.server, &[List::Tools])).await?;
                    tool = self.find(&caller.client, List::Tools, name).await?;
                }
                answer => return answer,
            }
        }
    }
}

/// The `Mcp-Param-*` headers to send on. A stateless client's own must agree with its arguments.
fn param_headers(
    caller: &Caller,
    tool: &Named,
    params: &Object,
) -> Result<Vec<(HeaderName, HeaderValue)>, Object> {
    let mirrors = tool.entry.as_ref().map_or(&[][..], |entry| &entry.mirrors);
    let sent = caller.param_headers.as_deref();
    let is_unknown = |name: &HeaderName| !mirrors.iter().any(|mirror| mirror.header == name);
    let mut headers: Vec<_> =
        sent.unwrap_or_default().iter().filter(|(name, _)| is_unknown(name)).cloned().collect();
    let arguments = mirrors.first().and_then(|_| params.object("arguments")).unwrap_or_default();
    for mirror in mirrors {
        let value =
            sent.map(|sent| sent.iter().find(|(name, _)| *name == mirror.header).map(|(_, value)| value));
        if value.is_some_and(|value| !mirror.agrees(&arguments, value)) {
            return Err(header_mismatch(&mirror.header));
        }
        headers.extend(mirror.value(&arguments).map(|value| (mirror.header.clone(), value)));
    }
    Ok(headers)
}
