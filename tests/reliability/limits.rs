//! Past a limit comes a quick refusal that names it, and everything else goes on.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use crate::{assert_answered, hold, support::*, world_with};

fn connect(gateway: &Gateway) -> TcpStream {
    let stream = TcpStream::connect(gateway.origin.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Everything that the gateway sends until it closes the connection.
fn rest_of(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_result_past_the_size_limit_fails_its_own_call_only() {
    for mock in [Mock::stdio(json!({})), Mock::http(json!({})), Mock::http(json!({"sse": true}))] {
        let world = world_with(&mock, json!({"limits": {"messageBytes": 10_000}}));
        let (_gateway, client) = world.serve_stdio(Era::Old);
        let held = hold(&client, &mock);
        assert_mentions(
            &text_of(&client.call("a__blob", json!({"bytes": 500_000}))),
            &["message_too_large", "messageBytes"],
        );
        mock.release();
        assert_answered(&client.response(held));
    }
}

#[test]
fn a_request_past_the_size_limit_is_refused() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({"limits": {"messageBytes": 10_000}}));
    let (gateway, (_process, on_stdio)) = (world.serve(), world.serve_stdio(Era::Old));
    let on_http = gateway.client(Era::Old);
    let (id, request) =
        on_stdio.compose("tools/call", json!({"name": "a__echo", "arguments": {"text": "x".repeat(20_000)}}));

    on_stdio.send_text(id, &request.to_string());
    assert_mentions(&text_of(&on_stdio.response(id)), &["messageBytes"]);
    let refusal = on_http.post(&request.to_string());
    assert_eq!(refusal.status, 413);
    assert_mentions(&refusal.body, &["messageBytes"]);
    for client in [on_stdio, on_http] {
        assert_answered(&client.call("a__echo", json!({})));
    }
}

#[test]
fn a_list_with_too_many_pages_or_entries_fails_that_server_only() {
    let world = World::new();
    let [pages, entries, fine] =
        [json!({"page": 1}), json!({"tools": 21}), json!({"tools": 20, "page": 4})].map(Mock::stdio);
    let servers = json!({"pages": pages.entry(), "entries": entries.entry(), "fine": fine.entry()});
    world.config(json!({"mcpServers": servers, "rollcall": {"limits": {"listPages": 5, "listEntries": 20}}}));
    let report = world.run(&["open", CONFIG, "--json"]).json();
    assert_mentions(&server_in(&report, "pages")["failure"].to_string(), &["tools/list", "listPages"]);
    assert_mentions(&server_in(&report, "entries")["failure"].to_string(), &["tools/list", "listEntries"]);
    assert_eq!(server_in(&report, "fine")["tools"], 20);
}

#[test]
fn calls_in_flight_are_limited_for_each_server() {
    let world = World::new();
    let [a, b] = [(); 2].map(|()| Mock::stdio(json!({})));
    world.config(
        json!({"mcpServers": {"a": a.entry(), "b": b.entry()}, "rollcall": {"limits": {"callsInFlight": 2}}}),
    );
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let held = [hold(&client, &a), hold(&client, &a)];
    assert_mentions(&text_of(&client.call("a__echo", json!({}))), &["callsInFlight", "did not run"]);
    assert_answered(&client.call("b__echo", json!({})));

    client.cancel(held[0]);
    a.wait_for("notifications/cancelled");
    assert_answered(&client.call("a__echo", json!({})));
}

#[test]
fn long_calls_to_a_url_do_not_wait_for_each_others_connections() {
    let mock = Mock::http(json!({}));
    let world = world_with(&mock, json!({}));
    let (_gateway, client) = world.serve_stdio(Era::New);
    let held: Vec<_> = (0..80).map(|n| client.start_call("a__hold", json!({"held": n}))).collect();
    mock.wait_for_nth(held.len(), "tools/call");
    mock.release();
    for id in held {
        assert_answered(&client.response(id));
    }
}

#[test]
fn sessions_are_limited() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({"limits": {"sessions": 2}}));
    let gateway = world.serve();
    let clients = [(); 2].map(|()| gateway.client(Era::Old));
    clients.iter().for_each(Client::listen);
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "third", "version": "1"}});
    let third = Client::http(&gateway.url("/mcp"), Era::Old);
    assert_mentions(
        &third.post(&third.compose("initialize", params).1.to_string()).body,
        &["limits.sessions"],
    );
    for client in clients.iter().chain([&gateway.client(Era::New)]) {
        assert_answered(&client.call("a__echo", json!({})));
    }
}

#[test]
fn connections_are_limited() {
    let world = World::new();
    world.config(json!({"mcpServers": {}, "rollcall": {"limits": {"connections": 2}}}));
    let gateway = world.serve();
    let [mut first, _second, mut third] = [(); 3].map(|()| connect(&gateway));
    let request = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n";
    third.write_all(request).unwrap();
    assert_mentions(&rest_of(third), &["503", "limits.connections"]);
    first.write_all(request).unwrap();
    assert_mentions(&rest_of(first), &["200 OK"]);
}

#[test]
fn the_limits_of_the_fronts_change_at_a_reload() {
    let world = World::new();
    world.config(json!({"mcpServers": {}, "rollcall": {"limits": {"connections": 3}}}));
    let (gateway, (_process, on_stdio)) = (world.serve(), world.serve_stdio(Era::Old));
    let left = gateway.client(Era::Old);
    let events = world.events();
    let limits = json!({"connections": 9, "messageBytes": 2000});
    world.config(json!({"mcpServers": {}, "rollcall": {"limits": limits, "sessionTimeout": "1ms"}}));
    events.stdout.wait_nth(2, "both reloads", |line| line.contains(r#""reload""#));

    let _open = [(); 4].map(|()| connect(&gateway));
    assert_eq!(gateway.get("/healthz").status, 200);
    assert_eq!(left.post(&left.compose("ping", json!({})).1.to_string()).status, 404);
    assert_mentions(
        &text_of(&on_stdio.request("ping", json!({"text": "x".repeat(3000)}))),
        &["messageBytes"],
    );
}

#[test]
fn a_request_that_is_sent_too_slowly_is_cut_off() {
    let world = World::new();
    world.config(json!({"mcpServers": {}, "rollcall": {"limits": {"requestTimeout": "300ms"}}}));
    let gateway = world.serve();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\ncontent-type: application/json\r\ncontent-length: 99\r\n\r\n"
    );
    let [silent, in_the_head, in_the_body] = [0, 20, head.len()].map(|length| {
        let mut stream = connect(&gateway);
        stream.write_all(&head.as_bytes()[..length]).unwrap();
        stream
    });
    assert_mentions(&rest_of(in_the_body), &["408", "requestTimeout"]);
    assert!(![silent, in_the_head].map(rest_of).concat().contains("200"));
}

#[test]
fn copies_of_a_per_session_server_are_limited() {
    let mock = Mock::stdio(json!({}));
    let world = World::new();
    let servers = json!({"a": mock.entry_with(json!({"sharing": "per-session"}))});
    world.config(json!({"mcpServers": servers, "rollcall": {"limits": {"instances": 1}}}));
    let gateway = world.serve();
    let [first, second] = [(); 2].map(|()| gateway.client(Era::Old));
    let held = hold(&first, &mock);
    assert_mentions(&text_of(&second.call("a__echo", json!({}))), &["limits.instances"]);
    mock.release();
    assert_answered(&first.response(held));
}
