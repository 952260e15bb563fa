//! How the gateway's own tools are listed. A description is the one text that every framework shows its model,
//! so theirs say which servers there are and which are missing.

use bytes::Bytes;
use rmcp::model::{Tool, ToolAnnotations, object};
use serde_json::{Value, json};

use crate::{
    catalog::{Catalog, OwnTool},
    report::redact::{excerpt, shorten},
    wire,
};

/// With the rest of a description these stay under 1,024 characters, which is all that some model APIs take.
const REASONS_ROOM: usize = 660;
const NAMES_ROOM: usize = 400;

/// Those of the gateway's tools that belong in a list of `catalog`.
pub fn definitions(catalog: &Catalog, is_searched: bool) -> Vec<Bytes> {
    let mut tools = vec![status(catalog)];
    if catalog.is_merged {
        tools.push(refresh());
    }
    if is_searched {
        tools.extend([search(catalog), read(), call()]);
    }
    tools.iter().map(wire::json::encode).collect()
}

fn status(catalog: &Catalog) -> Tool {
    let mut description =
        "Says which MCP servers are usable and, for each that is not, the stage, cause, evidence \
         and fix. Use it when a tool that you expect is missing or fails."
            .to_owned();
    if let Some(reasons) = catalog.missing_reasons(REASONS_ROOM) {
        description += "\nWhen this list was made, the tools of these servers were missing:\n";
        description += reasons.trim_end();
    }
    if catalog.members.iter().any(|member| member.held_tools() > 0) {
        description += "\nSome tools are held until a person has reviewed them.";
    }
    let instructions =
        json!({"type": "boolean", "description": "Also give the servers' whole instructions."});
    tool(OwnTool::Status, description, json!({"instructions": instructions}), &[])
        .annotate(harmless().read_only(true))
}

fn refresh() -> Tool {
    let servers =
        json!({"type": "array", "items": {"type": "string"}, "description": "Their names; all if left out."});
    let description = "Has the servers' tools listed again, and failed servers retried without further wait.";
    tool(OwnTool::Refresh, description.into(), json!({"servers": servers}), &[]).annotate(harmless())
}

fn search(catalog: &Catalog) -> Tool {
    let mut description = format!(
        "Finds the tools of the MCP servers, which are not listed, and gives their definitions, the best first. \
         Run them with {} or {}.",
        OwnTool::Read,
        OwnTool::Call
    );
    for (label, is_missing) in [("Servers", false), ("Down or starting when this list was made", true)] {
        let members = catalog.members.iter().filter(|member| member.is_missing() == is_missing);
        let names: Vec<_> = members.map(|member| excerpt(member.server.name(), 64)).collect();
        if !names.is_empty() {
            description += &format!("\n{label} ({}): {}", names.len(), shorten(names.join(", "), NAMES_ROOM));
        }
    }
    let parameters = json!({
        "query": {"type": "string", "description": "What the tool should do, in a few words, or its name."},
        "limit": {"type": "integer", "description": "How many tools to give; 5 if left out."},
    });
    tool(OwnTool::Search, description, parameters, &["query"]).annotate(harmless().read_only(true))
}

fn read() -> Tool {
    let description =
        format!("Runs a tool that {} gave, if it has readOnlyHint. Refuses others.", OwnTool::Search);
    running(OwnTool::Read, description).annotate(ToolAnnotations::new().read_only(true))
}

fn call() -> Tool {
    running(OwnTool::Call, format!("Runs any tool that {} gave.", OwnTool::Search))
}

fn running(name: OwnTool, description: String) -> Tool {
    let parameters = json!({
        "name": {"type": "string", "description": "The tool's name."},
        "arguments": {"type": "object", "additionalProperties": true, "description": "As its inputSchema asks."},
    });
    tool(name, description, parameters, &["name"])
}

fn tool(name: OwnTool, description: String, properties: Value, required: &[&str]) -> Tool {
    let mut schema = object(json!({"type": "object", "properties": properties}));
    schema.extend((!required.is_empty()).then(|| ("required".into(), json!(required))));
    Tool::new(<&str>::from(name), description, schema)
}

fn harmless() -> ToolAnnotations {
    ToolAnnotations::new().destructive(false).idempotent(true).open_world(false)
}
