//! Bad configs and bad messages.

use crate::support::*;

#[test]
fn an_unreadable_config_exits_2_with_file_line_and_column() {
    let world = World::new();
    world.write(CONFIG, "{\n  \"mcpServers\": {\n    \"a\": ]\n}");
    for command in ["open", "serve"] {
        let output = world.run(&[command, CONFIG]);
        assert_eq!((output.code, output.stdout.as_str()), (2, ""));
        assert_mentions(&output.stderr, &["mcp.json:3:10"]);
    }
    assert_eq!(world.run(&["serve", "absent.json"]).code, 2);
}

#[test]
fn a_bad_entry_fails_that_server_alone() {
    let world = World::new();
    let mock = Mock::stdio(json!({"tools": 1}));
    world.servers(json!({"bad": {"command": 7}, "good": mock.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_eq!(client.tools(), ["good__echo"]);
    assert_eq!(world.report("bad")["failure"]["stage"], "config");
}

const MALFORMED: [(&str, i32); 8] = [
    (r#"{"jsonrpc":"2.0","id":90,"method":"#, -32700),
    ("hello", -32700),
    ("7", -32600),
    ("[]", -32600),
    (r#"{"jsonrpc":"2.0","id":91,"method":7}"#, -32600),
    (r#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#, -32600),
    (r#"{"jsonrpc":"2.0","id":92,"method":"no/such"}"#, -32601),
    (r#"{"jsonrpc":"2.0","id":93,"method":"tools/call","params":{"name":7}}"#, -32602),
];

#[test]
fn a_malformed_message_gets_the_protocols_error_and_the_connection_goes_on() {
    let world = World::new();
    let mock = Mock::stdio(json!({}));
    world.servers(json!({"a": mock.entry()}));
    let gateway = world.serve();
    let (_process, on_stdio) = world.serve_stdio(Era::Old);
    for client in [on_stdio, gateway.client(Era::Old)] {
        for (n, (text, code)) in (1..).zip(MALFORMED) {
            client.send_text(0, text);
            let answer = client.messages.wait_nth(n, text, |message| message.contains(r#""error""#));
            assert_eq!(serde_json::from_str::<Value>(&answer).unwrap()["error"]["code"], code, "{text}");
        }
        assert_eq!(text_of(&client.call("a__echo", json!({}))), "{}");
    }
}

#[test]
fn bytes_that_are_not_text_and_endless_nesting_are_refused() {
    let world = World::new();
    world.servers(json!({}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    gateway.write(b"{\"jsonrpc\":\"2.0\",\"id\":9,\"method\":\"\xff\"}\n");
    gateway.write("[".repeat(200_000) + "\n");
    client.messages.wait_nth(2, "two errors", |message| message.contains(r#""error""#));
    assert_eq!(client.request("ping", json!({}))["result"], json!({}));
}
