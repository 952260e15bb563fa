//! The gateway's own tools.

mod definitions;
mod search;

use bytes::Bytes;

pub(super) use self::definitions::definitions;
use super::{Relay, answer::text_result, caller::Caller};
use crate::{
    catalog::{OwnTool, Scope, ToolFormat},
    discovery::List,
    wire::{Object, json},
};

/// The gateway's tool of that name, if the caller may use it.
pub(super) fn named(relay: &Relay, caller: &Caller, name: &str) -> Option<OwnTool> {
    let tool = name.parse().ok()?;
    let is_offered = match (&caller.client.scope, tool) {
        (Scope::All, OwnTool::Status | OwnTool::Refresh) => true,
        (Scope::All, _) => relay.context.settings().search.is_some(),
        // A wrapper lists it only while it has no other tool, but a client may keep that list. The server may be
        // another gateway, with a tool of this name.
        (Scope::One(_), OwnTool::Status) => {
            let catalog = relay.view(&caller.client);
            catalog.find(List::Tools, name).is_none() || catalog.members.iter().any(|it| it.is_missing())
        }
        (Scope::One(_), _) => false,
    };
    is_offered.then_some(tool)
}

/// Runs a tool that stands for no other.
pub(super) async fn call(relay: &Relay, caller: &Caller, tool: OwnTool, arguments: &Object) -> Object {
    let result = match tool {
        OwnTool::Status => Ok(status(relay, caller, arguments)),
        OwnTool::Refresh => refresh(relay, caller, arguments),
        OwnTool::Search => {
            search::search(
                relay,
                &relay.view(&caller.client),
                arguments,
                ToolFormat::new(&caller.name(), caller.is_stateless()),
            )
            .await
        }
        OwnTool::Read | OwnTool::Call => Err(format!(
            "{tool} takes \"name\", a tool that {} gave, and \"arguments\", an object.",
            OwnTool::Search
        )),
    };
    result.unwrap_or_else(|reason| failure(&reason))
}

/// A result that tells the model what went wrong.
pub(super) fn failure(reason: &str) -> Object {
    text_result(reason).with("isError", "true")
}

/// Some clients show their model only the text of a result, and others only its structure.
fn structured(content: Bytes) -> Object {
    text_result(&String::from_utf8_lossy(&content)).with("structuredContent", content)
}

fn status(relay: &Relay, caller: &Caller, arguments: &Object) -> Object {
    let mut status = Object::of(&relay.report_for(&caller.client));
    let instructions = relay.view(&caller.client).instructions();
    let cut = ToolFormat::new(&caller.name(), caller.is_stateless()).rules.max_instructions;
    if arguments.read("instructions").unwrap_or_else(|| cut.is_some_and(|cut| instructions.len() > cut)) {
        status.set("instructions", json::string(&instructions));
    }
    structured(status.into())
}

fn refresh(relay: &Relay, caller: &Caller, arguments: &Object) -> Result<Object, String> {
    let names = arguments.get("servers").map_or(Ok(None), serde_json::from_slice::<Option<Vec<String>>>);
    let names = names.map_err(|error| format!("\"servers\" must be an array of names: {error}"))?;
    for server in
        relay.select_for(&caller.client, &names.unwrap_or_default()).map_err(|error| error.to_string())?
    {
        server.lists().refresh();
    }
    let status = OwnTool::Status;
    Ok(text_result(&format!(
        "The lists are marked stale, and failed servers are retried. {status} shows the outcome."
    )))
}
