//! Authorize: whether the caller may use the tool that its call has resolved to.

use super::resolve::{Named, Tool, ToolCall, not_offered};
use crate::{catalog::OwnTool, discovery::ToolState, relay::answer::NoResult};

/// Puts a refusal in the place of a tool that the caller may not use.
pub(super) fn authorize(call: &mut ToolCall<'_>) {
    let refusal = match &call.target {
        Ok(Tool::Of(tool)) => refusal(tool, &call.name, call.through),
        Ok(Tool::Own(OwnTool::Refresh)) if call.through == Some(OwnTool::Read) => {
            Some(not_read_only(&call.name))
        }
        _ => None,
    };
    if let Some(refusal) = refusal {
        call.target = Err(refusal);
    }
}

/// Filters and pins keep tools out of the lists, but a client that sees one server may call names that are in none.
pub(super) fn refusal(tool: &Named, name: &str, through: Option<OwnTool>) -> Option<NoResult> {
    let Some(entry) = &tool.entry else {
        let options = &tool.server.config().options;
        let filtered = options.tools.refusal(name).map(|reason| (ToolState::Filtered, reason));
        let held = || Some((ToolState::Held, options.pins.as_ref()?.refusal(name, &"{}".into())?));
        return filtered.or_else(held).map(|(state, reason)| not_offered(name, state, &reason));
    };
    (through == Some(OwnTool::Read) && !entry.is_read_only).then(|| not_read_only(name))
}

fn not_read_only(name: &str) -> NoResult {
    let (read, call) = (OwnTool::Read, OwnTool::Call);
    NoResult::invalid(format!("Tool {name} is not marked read-only, so {read} does not run it; use {call}"))
}
