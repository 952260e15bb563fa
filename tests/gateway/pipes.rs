//! Servers that misuse their pipes after a sound handshake.

use crate::support::*;

/// A world with the server `a`: a shell that has just read the request for its tools, and goes on with
/// `script`. There, `list` answers that request.
fn world_after_handshake(script: &str) -> World {
    let opening = r#"
        answer() { echo "$request" | sed -E 's/.*"id":([0-9]+).*/{"jsonrpc":"2.0","id":\1,"result":'"$1}/"; }
        list() { answer '{"tools":[{"name":"work","inputSchema":{"type":"object"}}]}'; }
        read -r request
        answer '{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"a"}}'
        read -r initialized
        read -r request
    "#;
    let world = World::new();
    let file = world.write("server.sh", [opening, script].concat());
    world.servers(json!({"a": {"command": "sh", "args": [file], "protocol": "2025-11-25"}}));
    world
}

#[test]
fn an_endless_flood_of_notifications_does_not_keep_a_server_from_opening() {
    let params = json!({"level": "info", "data": "x".repeat(200)});
    let log = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params});
    let world = world_after_handshake(&format!("yes '{log}' | head -n 5000; list; exec yes '{log}'"));
    let report = server_in(&world.run(&["open", CONFIG, "--json"]).ok().json(), "a");
    assert_eq!((&report["state"], &report["tools"]), (&json!("ready"), &json!(1)));
}

#[test]
fn a_server_that_closes_its_stdin_and_lives_on_fails_the_call_with_that_reason() {
    let world = world_after_handshake("exec <&-; list; exec tail -f /dev/null");
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let answer = client.call("a__work", json!({})).to_string();
    assert_mentions(&answer, &["connection_closed", "closed its stdin and went on running"]);
}
