//! The gateway's own tools.

use std::sync::LazyLock;

use bytes::Bytes;
use rmcp::model::{Tool, ToolAnnotations, object};
use serde_json::json;

use super::{Relay, answer::text_result};
use crate::{
    catalog::{REFRESH_TOOL, STATUS_TOOL, Scope},
    wire::{Object, json},
};

static DEFINITIONS: LazyLock<[Bytes; 2]> = LazyLock::new(|| {
    let status = Tool::new(
        STATUS_TOOL,
        "Says which MCP servers are usable and, for each that is not, the stage, cause, evidence and fix. \
         Use it when a tool that you expect is missing or fails.",
        object(json!({"type": "object", "properties": {}})),
    );
    let refresh = Tool::new(
        REFRESH_TOOL,
        "Has the servers' tools listed again, and failed servers retried without further wait.",
        object(json!({"type": "object", "properties": {
            "servers": {"type": "array", "items": {"type": "string"}, "description": "Their names; all if left out."},
        }})),
    );
    let harmless = || ToolAnnotations::new().destructive(false).idempotent(true).open_world(false);
    [status.annotate(harmless().read_only(true)), refresh.annotate(harmless())]
        .map(|tool| json::encode(&tool))
});

pub(super) fn definitions() -> &'static [Bytes] {
    &*DEFINITIONS
}

pub(super) fn is_own(name: &str) -> bool {
    name == STATUS_TOOL || name == REFRESH_TOOL
}

pub(super) fn call(relay: &Relay, name: &str, arguments: &Object) -> Object {
    if name == STATUS_TOOL {
        let report = json::encode(&relay.report(&Scope::All));
        return text_result(&String::from_utf8_lossy(&report)).with("structuredContent", report);
    }
    let names = arguments.get("servers").map_or(Ok(None), serde_json::from_slice::<Option<Vec<String>>>);
    let selected = names.map_err(|error| format!("\"servers\" must be an array of names: {error}"));
    match selected
        .and_then(|names| relay.select(&names.unwrap_or_default()).map_err(|error| error.to_string()))
    {
        Ok(servers) => {
            for server in &servers {
                server.refresh();
            }
            text_result(&format!(
                "The lists are marked stale, and failed servers are retried. {STATUS_TOOL} shows the outcome."
            ))
        }
        Err(reason) => text_result(&reason).with("isError", "true"),
    }
}
