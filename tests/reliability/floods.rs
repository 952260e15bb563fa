//! Whatever a peer sends, or fails to read, costs bounded memory.

use std::{io::Write, net::TcpStream};

use crate::{assert_answered, support::*, usage::Usage, world_with};

/// Each flood is at least twice this.
const BOUND: u64 = 20 << 20;

#[test]
fn an_endless_line_from_a_client() {
    let world = World::new();
    world.config(json!({"mcpServers": {}, "rollcall": {"limits": {"messageBytes": 1 << 20}}}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    let before = Usage::of(gateway.pid());
    let megabyte = vec![b'x'; 1 << 20];
    (0..64).for_each(|_| gateway.write(&megabyte));
    gateway.write("\n");
    assert_eq!(client.request("ping", json!({}))["result"], json!({}));
    assert!(Usage::of(gateway.pid()).peak_memory < before.peak_memory + BOUND);
}

#[test]
fn an_endless_line_from_a_server() {
    let mock = Mock::stdio(json!({}));
    let world = World::new();
    let flood = |script| json!({"command": "sh", "args": ["-c", script]});
    let servers =
        json!({"a": mock.entry(), "out": flood("cat /dev/zero"), "err": flood("head -c 48M /dev/zero >&2")});
    let settings = json!({"limits": {"messageBytes": 1 << 20}});
    let (gateway, client) = {
        world.config(json!({"mcpServers": {"a": mock.entry()}, "rollcall": settings}));
        world.serve_stdio(Era::Old)
    };
    let before = Usage::of(gateway.pid());
    world.config(json!({"mcpServers": servers, "rollcall": settings}));
    world.run(&["wait", "--event", "reload", "--timeout", "50s"]).ok();
    assert_eq!(world.wait_state("out", "failed")["failure"]["cause"], "message_too_large");
    world.wait_state("err", "failed");
    assert_answered(&client.call("a__echo", json!({})));
    assert!(Usage::of(gateway.pid()).peak_memory < before.peak_memory + BOUND);
}

#[test]
fn a_flood_of_notifications_to_a_client_that_does_not_read() {
    let mock = Mock::stdio(json!({"era": "new", "ttl_ms": 0}));
    let world = world_with(&mock, json!({}));
    let gateway = world.serve();
    let client = gateway.client(Era::New);
    let before = Usage::of(gateway.pid());

    let log = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "error", "data": "x".repeat(16_000)}});
    let meta = json!({"io.modelcontextprotocol/logLevel": "debug"});
    let params = json!({"name": "a__emit", "arguments": {"message": log, "times": 2800}, "_meta": meta});
    let body = client.compose("tools/call", params).1.to_string();
    let mut deaf = TcpStream::connect(gateway.origin.trim_start_matches("http://")).unwrap();
    write!(
        deaf,
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\ncontent-type: application/json\r\n\
         accept: application/json, text/event-stream\r\nmcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\n\
         mcp-name: a__emit\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    mock.wait_for("tools/call");

    // The list is always stale, and its answer leaves the server behind the whole flood.
    client.tools();
    assert_answered(&client.call("a__echo", json!({})));
    assert!(Usage::of(gateway.pid()).peak_memory < before.peak_memory + BOUND);
}
