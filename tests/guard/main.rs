//! The session guard, through the binary. Every assertion is on what a client or an operator gets.

mod hooks;
mod identity;
mod loops;
#[cfg(unix)]
mod schemas;
mod steers;
#[path = "../support/mod.rs"]
mod support;
mod wrappers;

use support::*;

/// A world whose config has one mock server, `notes`.
fn with_notes(guard: Value) -> (World, Mock) {
    let (world, notes) = (World::new(), Mock::stdio(json!({})));
    world.config(json!({"mcpServers": {"notes": notes.entry()}, "rollcall": {"guard": guard}}));
    (world, notes)
}

/// Keeps every call unanswered at the server, until [`release`].
fn hold(server: &Mock) {
    server.set(json!({"hold": ["tools/call"]}));
}

fn release(server: &Mock) {
    server.set(json!({"hold": []}));
}

fn named(session: &str) -> Value {
    json!({"rollcall/session": session})
}

fn start(client: &Client, tool: &str, arguments: Value, meta: Value) -> u64 {
    client.send("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}))
}

/// Makes a call that is like no other, and gives the text of its result.
fn work(client: &Client, tool: &str, meta: Value) -> String {
    text_of(&client.response(start(client, tool, json!({"n": rand::random::<u32>()}), meta)))
}

/// Runs a hook as an agent would, and gives what it adds to the model's context.
#[track_caller]
fn hook(world: &World, client: &str, input: Value) -> String {
    let hook = world.spawn(&["hook", client]);
    hook.write(input.to_string());
    context_of(&hook, &input)
}

#[track_caller]
fn context_of(hook: &Running, input: &Value) -> String {
    let output = hook.finish().ok();
    if output.stdout.is_empty() {
        return String::new();
    }
    let output = &output.json()["hookSpecificOutput"];
    assert_eq!(output["hookEventName"], input["hook_event_name"]);
    output["additionalContext"].as_str().unwrap().into()
}

fn at(event: &str, session: &str) -> Value {
    json!({"hook_event_name": event, "session_id": session})
}

fn compacted(session: &str) -> Value {
    json!({"hook_event_name": "SessionStart", "session_id": session, "source": "compact"})
}

fn events(world: &World, kind: &str) -> Vec<Value> {
    world
        .run(&["events", "--json"])
        .ok()
        .json_lines()
        .into_iter()
        .filter(|event| event["kind"] == kind)
        .collect()
}

fn sessions(world: &World) -> Vec<Value> {
    world.run(&["sessions", "--json"]).ok().json()["sessions"].as_array().unwrap().clone()
}
