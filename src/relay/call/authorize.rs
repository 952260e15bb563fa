//! Authorize: whether the caller may use the tool that its call has resolved to.

use super::resolve::ToolCall;
use crate::relay::answer::NoResult;

/// Puts a refusal in the place of a tool that the entry's filter keeps out. Such a tool is in no list,
/// but a client that sees one server may call names that are not listed.
pub(super) fn authorize(mut call: ToolCall) -> ToolCall {
    if call
        .named()
        .is_some_and(|tool| tool.entry.is_none() && !tool.server.config.options.tools.allows(&call.name))
    {
        call.target = Err(NoResult::invalid(format!("Unknown tool: {}", call.name)));
    }
    call
}
