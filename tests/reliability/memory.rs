//! Large messages share one budget: they wait for room, and are then refused with the setting's name.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    thread,
};

use crate::{assert_answered, support::*, usage::Usage, world_with};

const MB: usize = 1 << 20;

fn peak(gateway: &Running) -> usize {
    Usage::of(gateway.pid()).peak_memory as usize
}

/// Sends a stateless call, and leaves the answer to be read.
fn start_call(gateway: &Gateway, client: &Client, tool: &str, arguments: Value) -> BufReader<TcpStream> {
    let body = client.compose("tools/call", json!({"name": tool, "arguments": arguments})).1.to_string();
    let mut stream = TcpStream::connect(gateway.origin.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\ncontent-type: application/json\r\n\
         accept: application/json\r\nmcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\n\
         mcp-name: {tool}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    stream.write_all((head + &body).as_bytes()).unwrap();
    BufReader::new(stream)
}

fn rest_of(mut answer: impl Read) -> String {
    let mut text = Vec::new();
    // A connection that is cut off may be reset.
    drop(answer.read_to_end(&mut text));
    String::from_utf8_lossy(&text).into_owned()
}

#[test]
fn clients_that_do_not_read_hold_no_more_than_the_budget_and_not_for_ever() {
    let mock = Mock::stdio(json!({"quiet": true}));
    let world = world_with(&mock, json!({"limits": {"bytesInFlight": 8 * MB, "requestTimeout": "10s"}}));
    let gateway = world.serve();
    let client = gateway.client(Era::New);
    assert_answered(&client.call("a__echo", json!({})));
    let before = peak(&gateway);

    let blob = |n| start_call(&gateway, &client, "a__blob", json!({"bytes": 12 * MB, "n": n}));
    let mut unread: Vec<_> = (0..8).map(blob).collect();
    let is_large = |answer: &mut BufReader<TcpStream>| {
        !answer.fill_buf().unwrap().windows(13).any(|part| part == b"bytesInFlight")
    };
    unread.retain_mut(is_large);
    assert!(unread.len() <= 2, "{} were not refused", unread.len());
    assert_answered(&client.call("a__echo", json!({})));
    assert!(peak(&gateway) < before + 40 * MB);

    gateway.stderr.wait_for("left an answer unread");
    assert!(rest_of(blob(8)).len() > 12 * MB);
}

#[test]
fn results_wait_for_room_and_all_arrive_in_a_small_address_space() {
    let mock = Mock::http(json!({"quiet": true, "sse": true}));
    let world = world_with(&mock, json!({}));
    let script = r#"ulimit -v 1000000; exec "$0" serve mcp.json --listen 127.0.0.1:0"#;
    let gateway =
        Gateway::of(Running::spawn(world.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_rollcall")])));
    let client = gateway.client(Era::New);
    let answers: Vec<_> =
        (0..40).map(|n| start_call(&gateway, &client, "a__blob", json!({"bytes": 2 * MB, "n": n}))).collect();
    assert!(answers.into_iter().all(|answer| rest_of(answer).len() > 2 * MB));
}

#[test]
fn requests_and_their_results_pass_through_a_budget_smaller_than_either() {
    let mock = Mock::stdio(json!({"quiet": true}));
    let world = world_with(&mock, json!({"limits": {"bytesInFlight": MB}}));
    let gateway = world.serve();
    let client = gateway.client(Era::New);
    let echo =
        |n| rest_of(start_call(&gateway, &client, "a__echo", json!({"n": n, "text": "x".repeat(MB + 1)})));
    thread::scope(|scope| {
        for n in 0..3 {
            scope.spawn(move || assert!(echo(n).len() > 2 * MB));
        }
    });
}

#[test]
fn a_request_that_finds_no_room_is_refused_and_does_not_run() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({"limits": {"bytesInFlight": MB}}));
    let gateway = world.serve();
    let client = gateway.client(Era::New);
    let large = |tool| start_call(&gateway, &client, tool, json!({"text": "x".repeat(MB + 1)}));
    let _held = large("a__hold");
    mock.wait_for("tools/call");
    assert_mentions(&rest_of(large("a__echo")), &["503", "limits.bytesInFlight", "did not run"]);
    assert_answered(&client.call("a__echo", json!({})));
    assert_eq!(mock.received("tools/call").len(), 2);
}

#[test]
fn a_batch_of_millions_costs_no_more_than_its_text() {
    let world = World::new();
    world.servers(json!({}));
    let gateway = world.serve();
    let (client, before) = (gateway.client(Era::Old), peak(&gateway));
    assert_mentions(&client.post(&format!("[{}1]", "1,".repeat(2 * MB))).body, &["1 to 1024 messages"]);
    assert!(peak(&gateway) < before + 16 * MB);
}

#[test]
fn sessions_do_not_keep_a_large_initialize() {
    let world = World::new();
    world.servers(json!({}));
    let gateway = world.serve();
    let (_first, before) = (gateway.client(Era::Old), peak(&gateway));
    let padding = "x".repeat(MB / 4);
    let params = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {"experimental": {"padding": {"text": padding}}},
        "clientInfo": {"name": "large", "version": "1", "description": padding},
    });
    let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}).to_string();
    for _ in 0..60 {
        Client::http(&gateway.url("/mcp"), Era::Old).post(&hello);
    }
    assert!(peak(&gateway) < before + 12 * MB);
}
