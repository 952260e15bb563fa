//! What forwarding a `tools/call` adds: the server's own name for the tool, and the `Mcp-Param-*` headers.

use http::{HeaderName, HeaderValue};

use super::forward;
use crate::{
    discovery::List,
    relay::{
        Relay,
        answer::{Answer, NoResult, header_mismatch},
        call::resolve::{Named, Tool, ToolCall, catch_up, find},
        caller::Caller,
        own_tools,
        upstream_request::UpstreamRequest,
    },
    wire::{Method, Object, error},
};

pub async fn forward_tool_call(relay: &Relay, caller: &mut Caller, call: ToolCall) -> Answer {
    let ToolCall { name, params, target } = call;
    let mut tool = match target? {
        Tool::Own => {
            return Ok(own_tools::call(relay, &name, &params.object("arguments").unwrap_or_default()));
        }
        Tool::Of(tool) => tool,
    };
    let mut relisted = false;
    loop {
        let mut request = UpstreamRequest::new(tool.server.clone(), Method::CallTool, params.clone());
        tool.rename(&mut request.params, &name);
        if let Some(entry) = &tool.entry {
            caller.span.upstream_target(&entry.key);
        }
        request.headers = param_headers(caller, &tool, &params)?;
        match forward(relay, caller, &mut request).await {
            // The tool's schema has changed since it was listed, and the server has run nothing.
            Err(NoResult::Error(refusal))
                if error::code(&refusal) == error::HEADER_MISMATCH && request.sent_headers && !relisted =>
            {
                relisted = true;
                tool.server.distrust(List::Tools);
                Box::pin(catch_up(caller, &tool.server, &[List::Tools])).await?;
                tool = find(relay, caller, List::Tools, &name).await?;
            }
            answer => return answer,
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
