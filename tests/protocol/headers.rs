//! The headers that repeat parts of a stateless request: `Mcp-Method`, `Mcp-Name` and `Mcp-Param-*`.

use serde_json::{Value, json};

use crate::{peers::*, rig::*};

fn tool(name: &str, properties: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
}

fn mirrored(kind: &str, header: &str) -> Value {
    json!({"type": kind, "x-mcp-header": header})
}

fn rig() -> (Server, Rig) {
    let server = Server::start(Era::New, Transport::Http);
    let properties = json!({
        "region": mirrored("string", "Region"),
        "dry": mirrored("boolean", "Dry"),
        "page": {"type": "object", "properties": {"size": mirrored("integer", "Size")}},
    });
    server.offer("tools/list", json!({"tools": [tool("work", properties)]}));
    let gateway = Rig::of(&server);
    (server, gateway)
}

#[test]
fn a_stateless_server_gets_them_even_from_a_handshake_client() {
    let (server, gateway) = rig();
    let client = gateway.client(OLD);
    let headers = |arguments: Value| {
        client.call_with("a__work", json!({"arguments": arguments}));
        let call = server.call();
        let standard =
            ["mcp-protocol-version", "mcp-method", "mcp-name"].map(|name| call.header(name).unwrap());
        assert_eq!(standard, [NEW, "tools/call", "work"]);
        json!(["region", "dry", "size"].map(|name| call.header(&format!("mcp-param-{name}"))))
    };
    assert_eq!(
        headers(json!({"region": "eu", "dry": false, "page": {"size": 7}})),
        json!(["eu", "false", "7"])
    );
    assert_eq!(headers(json!({"region": null})), json!([null, null, null]));
    for (region, wrapped) in
        [("é", "w6k="), (" a", "IGE="), ("a\r\nb", "YQ0KYg=="), ("=?base64?x?=", "PT9iYXNlNjQ/eD89")]
    {
        assert_eq!(headers(json!({"region": region}))[0], format!("=?base64?{wrapped}?="));
    }
}

#[test]
fn a_stateless_clients_headers_must_agree_with_its_body() {
    let (server, gateway) = rig();
    server.offer("tools/call", text("done"));
    let client = gateway.client(NEW);
    let outcome = |change: (&str, &str)| {
        let params = json!({"name": "a__work", "arguments": {"region": "é", "page": {"size": 7}}});
        let headers = [("mcp-param-region", "=?base64?w6k=?="), ("mcp-param-size", "7"), change];
        let (status, answer) =
            client.exchange("POST", &headers, client.compose("tools/call", params)).response().outcome();
        (status, answer["error"]["code"].as_i64())
    };
    for change in [("mcp-param-size", "7.0"), ("mcp-name", "=?base64?YV9fd29yaw==?=")] {
        assert_eq!(outcome(change), (200, None), "{change:?}");
    }
    for change in [
        ("mcp-param-size", "8"),
        ("mcp-param-size", ""),
        ("mcp-param-region", "=?base64?w6k?="),
        ("mcp-param-dry", "true"),
        ("mcp-name", "a__other"),
        ("mcp-name", ""),
        ("mcp-method", "tools/list"),
        ("mcp-method", ""),
        ("mcp-protocol-version", OLD),
        ("mcp-protocol-version", ""),
    ] {
        assert_eq!(outcome(change), (400, Some(-32020)), "{change:?}");
    }
}

#[test]
fn of_a_clients_other_headers_only_unknown_params_are_forwarded() {
    let (server, gateway) = rig();
    let client = gateway.client(NEW);
    let headers = [("mcp-param-unknown", "kept"), ("authorization", "Bearer the-clients"), ("cookie", "a=b")];
    client.send_with(&headers, client.compose("tools/call", json!({"name": "a__work"})));
    let call = server.call();
    assert_eq!(headers.map(|(name, _)| call.header(name)), [Some("kept"), None, None]);
}

#[test]
fn a_tool_that_breaks_the_rules_is_hidden_only_where_headers_are_sent() {
    let tools = json!({"tools": [
        tool("fine", json!({"a": mirrored("string", "A")})),
        tool("number", json!({"a": mirrored("number", "A")})),
        tool("space", json!({"a": mirrored("string", "A B")})),
        tool("twice", json!({"a": mirrored("string", "A"), "b": mirrored("string", "a")})),
        tool("in_items", json!({"a": {"type": "array", "items": mirrored("string", "A")}})),
        tool("in_any_of", json!({"a": {"anyOf": [mirrored("string", "A")]}})),
    ]});
    for (transport, shown) in [(Transport::Http, 1), (Transport::Stdio, 6)] {
        let server = Server::start(Era::New, transport);
        server.offer("tools/list", tools.clone());
        let gateway = Rig::of(&server);
        let names = gateway.client(OLD).list("tools", "name");
        assert_eq!((names[0].as_str(), names.len()), ("a__fine", shown), "{names:?}");
    }
}

#[test]
fn after_a_mismatch_the_tools_are_listed_again_and_the_call_is_tried_once_more() {
    let (server, gateway) = rig();
    let client = gateway.client(OLD);
    let refuse = |call: Received| {
        call.respond(
            400,
            "",
            json!({"jsonrpc": "2.0", "id": call["id"], "error": {"code": -32020, "message": "no Zone"}}),
        );
    };
    let pending = client.call_with("a__work", json!({"arguments": {"region": "eu"}}));
    let first = server.call();
    server
        .offer("tools/list", json!({"tools": [tool("work", json!({"region": mirrored("string", "Zone")}))]}));
    refuse(first);
    let second = server.call();
    assert_eq!((second.header("mcp-param-zone"), second.header("mcp-param-region")), (Some("eu"), None));
    refuse(second);
    assert!(pending.answer().complaint().contains("no Zone"));
}

#[test]
fn a_tool_with_more_headers_than_a_request_can_carry_is_withheld() {
    let server = Server::start(Era::New, Transport::Http);
    let properties = (0..25_000).map(|n| (format!("p{n}"), mirrored("integer", &format!("P{n}"))));
    server
        .offer("tools/list", json!({"tools": [tool("wide", properties.collect()), tool("work", json!({}))]}));
    let gateway = Rig::of(&server);
    let tools = gateway.client(OLD).list("tools", "name");
    assert!(tools.contains(&"a__work".into()) && !tools.contains(&"a__wide".into()), "{tools:?}");
}
