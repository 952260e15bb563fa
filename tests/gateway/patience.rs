//! How long clients and calls wait for a server that is still starting.

use crate::support::*;

/// Sends `initialize` under a client's name, and gives its id.
fn initialize(client: &Client, name: &str) -> u64 {
    let info = json!({"name": name, "version": "1"});
    client
        .send("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}))
}

#[test]
fn a_client_that_lists_only_once_waits_past_startup_wait_for_the_servers_own_words() {
    let mock = Mock::stdio(json!({"delay_ms": 1500, "instructions": "Be brief.", "tools": 1}));
    let world = World::new();
    world.config(json!({"mcpServers": {"a": mock.entry()}, "rollcall": {"startupWait": "10ms"}}));
    let gateway = world.spawn(&["serve", CONFIG]);
    let client = Client::stdio(&gateway, Era::Old);
    let greeting = client.response(initialize(&client, "codex-mcp-client"));
    assert_mentions(greeting["result"]["instructions"].as_str().unwrap(), &["Be brief."]);
    assert_eq!(client.tools(), ["a__echo"]);
}

#[test]
fn a_wrapper_waits_for_a_server_that_takes_longer_than_startup_wait() {
    let mock = Mock::stdio(json!({"delay_ms": 9000, "instructions": "Be brief.", "tools": 1}));
    let world = World::new();
    let wrapper =
        world.spawn(&["wrap", "--name", "a", "--", mock_binary().to_str().unwrap(), &mock.argument()]);
    let client = Client::stdio(&wrapper, Era::Old);
    assert_eq!(client.response(initialize(&client, "anyone"))["result"]["instructions"], "Be brief.");
    assert_eq!(client.tools(), ["echo"]);
}

#[test]
fn call_timeout_counts_the_wait_for_a_server_to_start() {
    let mock = Mock::stdio(json!({"gated": true}));
    let world = World::new();
    let entry = mock.entry_with(json!({"callTimeout": "200ms", "connectTimeout": "10m"}));
    world.config(json!({"mcpServers": {"a": entry}, "rollcall": {"startupWait": "10ms"}}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_mentions(&text_of(&client.call("a__echo", json!({}))), &["callTimeout", "did not run"]);
}
