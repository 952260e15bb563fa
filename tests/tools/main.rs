//! No tool is missing without a reason: seeing tools, keeping them valid, pinning them and searching them.

#[path = "../support/mod.rs"]
mod support;

mod embeddings;
mod missing;
mod official_clients;
mod pinning;
mod searching;
mod seeing;
mod validity;

use std::fs;

use support::*;

fn fixture(path: &str) -> String {
    format!("{}/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The entry of a server that lists `tools`, a JSON array, until [`offer`] gives it others.
fn server(world: &World, name: &str, tools: impl ToString) -> Value {
    offer(world, name, tools);
    json!({"command": fixture(".venv/bin/python"), "args": ["-S", fixture("tools/server.py"), name]})
}

fn offer(world: &World, name: &str, tools: impl ToString) {
    world.write(format!("{name}.tools"), tools.to_string());
}

/// The calls that have reached the server.
fn calls(world: &World, name: &str) -> Vec<Value> {
    let text = fs::read_to_string(world.path(format!("{name}.calls"))).unwrap_or_default();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn tool(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
}

fn with(mut object: Value, members: Value) -> Value {
    object.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    object
}

/// Writes a config whose first lists are whole however loaded the machine is.
fn configure(world: &World, servers: Value, settings: Value) {
    world.config(json!({"mcpServers": servers, "rollcall": with(settings, json!({"startupWait": "50s"}))}));
}

/// A client of that name on the stdio of `process`, and the result of its handshake.
fn client_named(process: &Running, name: &str) -> (Client, Value) {
    let client = Client::stdio(process, Era::Old);
    let info = json!({"name": name, "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
    let greeting = client.request("initialize", hello)["result"].clone();
    client.notify("notifications/initialized", json!({}));
    (client, greeting)
}

/// The element of `tools` that has this name, or null.
fn named(tools: &Value, name: &str) -> Value {
    tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).cloned().unwrap_or_default()
}

fn listed(client: &Client) -> Value {
    let answer = client.request("tools/list", json!({}));
    assert!(answer["result"]["tools"].is_array(), "{answer}");
    answer["result"]["tools"].clone()
}

/// The tools of a list that every server has given anew.
fn relisted(client: &Client) -> Vec<String> {
    client.call("rollcall__refresh", json!({}));
    client.tools()
}

fn line_of(world: &World, file: &str, text: &str) -> usize {
    fs::read_to_string(world.path(file)).unwrap().lines().position(|line| line.contains(text)).unwrap() + 1
}
