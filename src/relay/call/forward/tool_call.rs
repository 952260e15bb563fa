//! What forwarding a `tools/call` adds: the server's own name for the tool, and the `Mcp-Param-*` headers.

use std::time::Duration;

use http::{HeaderName, HeaderValue};

use super::forward;
use crate::{
    catalog::OwnTool,
    discovery::List,
    relay::{
        Relay,
        answer::{Answer, NoResult, header_mismatch},
        call::{
            authorize::refusal,
            resolve::{Named, Tool, ToolCall, catch_up, find},
        },
        caller::Caller,
        lists, own_tools,
        upstream_request::UpstreamRequest,
    },
    wire::{Method, Object, error},
};

/// Many servers give their lists no time to live, and would otherwise be asked again for every search.
const SEARCH_SLACK: Duration = Duration::from_secs(30);

pub async fn forward_tool_call(relay: &Relay, caller: &mut Caller, call: &ToolCall<'_>) -> Answer {
    let ToolCall { name, params, target, through } = call;
    let listed = match target {
        Ok(Tool::Of(tool)) => tool,
        Ok(Tool::Own(tool)) => return Ok(Box::pin(call_own_tool(relay, caller, *tool, params)).await),
        // The tool that the client called exists, so this is its result, which reaches the model.
        Err(NoResult::Error(refusal)) if through.is_some() => {
            return Ok(own_tools::failure(&refusal.str("message").unwrap_or_default()));
        }
        Err(NoResult::Denied(denial)) if through.is_some() => {
            caller.span.refused(&denial.reason);
            return Ok(own_tools::failure(&denial.reason));
        }
        Err(refusal) => return Err(refusal.clone()),
    };
    let mut relisted = None;
    loop {
        let tool = relisted.as_ref().unwrap_or(listed);
        let mut request = UpstreamRequest::new(tool.server.clone(), Method::CallTool, Object::clone(params));
        tool.rename(&mut request.params, name);
        if let Some(entry) = &tool.entry {
            caller.span.upstream_target(&entry.key);
        }
        request.headers = param_headers(caller, tool, params)?;
        match forward(relay, caller, &mut request).await {
            // The tool's schema has changed since it was listed, and the server has run nothing.
            Err(NoResult::Error(error))
                if error::code(&error) == error::HEADER_MISMATCH
                    && request.sent_headers
                    && relisted.is_none() =>
            {
                tool.server.lists().distrust(List::Tools);
                Box::pin(catch_up(caller, &tool.server, &[List::Tools])).await?;
                let tool = relisted.insert(Box::pin(find(relay, caller, List::Tools, name)).await?);
                refusal(tool, name, *through).map_or(Ok(()), Err)?;
            }
            answer => return answer,
        }
    }
}

async fn call_own_tool(relay: &Relay, caller: &Caller, tool: OwnTool, params: &Object) -> Object {
    if tool == OwnTool::Search {
        lists::bring_up_to_date(relay, caller, List::Tools, SEARCH_SLACK).await;
    }
    own_tools::call(relay, caller, tool, &params.object("arguments").unwrap_or_default()).await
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
