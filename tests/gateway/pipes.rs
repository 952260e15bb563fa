//! Servers that misuse their pipes after a sound handshake, and clients that are slow on theirs.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
    thread,
    time::Duration,
};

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

/// A gateway that has been sent six large calls and the end of its input, and has begun to shut down.
fn with_unread_answers(mock: &Mock) -> (World, Child) {
    let world = World::new();
    world.config(json!({"mcpServers": {"a": mock.entry()}}));
    let mut command = world.command(&["serve", CONFIG]);
    let mut gateway =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut input = gateway.stdin.take().unwrap();
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}))
        .unwrap();
    for id in 1..=6 {
        let params = json!({"name": "a__blob", "arguments": {"bytes": 300_000, "n": id}});
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}))
            .unwrap();
    }
    drop(input);
    mock.wait_exited(mock.launch(1));
    (world, gateway)
}

#[test]
fn a_client_that_reads_long_after_the_end_of_its_input_gets_every_answer() {
    let mock = Mock::stdio(json!({}));
    let (_world, mut gateway) = with_unread_answers(&mock);
    // Being late is the client's part here.
    thread::sleep(Duration::from_secs(3));
    let lines = BufReader::new(gateway.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.filter(|line| line.len() > 300_000 && line.ends_with('}')).count(), 6);
    assert!(gateway.wait().unwrap().success());
}

#[test]
fn a_signal_ends_the_wait_for_a_reader_and_the_exit_code_says_so() {
    let mock = Mock::stdio(json!({}));
    let (_world, mut gateway) = with_unread_answers(&mock);
    signal(gateway.id(), "TERM");
    assert_eq!(gateway.wait().unwrap().code(), Some(1));
}
