//! The statuses and sessions that HTTP clients get.

use serde_json::{Value, json};

use crate::{peers::*, rig::*};

fn rig() -> (Server, Rig) {
    let server = Server::start(Era::New, Transport::Http);
    let gateway = Rig::of(&server);
    (server, gateway)
}

fn post(client: &Client, headers: &[(&str, &str)], body: &Value) -> (u16, Message) {
    client.exchange("POST", headers, body).response().outcome()
}

#[test]
fn a_foreign_origin_or_host_is_forbidden() {
    let (_server, gateway) = rig();
    let client = gateway.client(OLD);
    for (header, status) in [
        (("origin", "https://example.com"), 403),
        (("origin", "http://localhost.example.com"), 403),
        (("origin", "null"), 403),
        (("host", "example.com"), 403),
        (("origin", "http://localhost:5173"), 200),
    ] {
        let response = client.exchange("POST", &[header], client.compose("ping", json!({}))).response();
        assert_eq!(response.status, status, "{header:?}");
    }
}

#[test]
fn a_stateless_request_is_checked_in_order_and_each_error_echoes_its_id() {
    let (_server, gateway) = rig();
    let client = gateway.client(NEW);
    let future = "2099-01-01";
    let complete = |version| json!({VERSION: version, CAPABILITIES: {}});
    for (method, meta, version_header, expected) in [
        ("no/such", json!({}), NEW, (400, -32602)),
        ("no/such", json!({VERSION: future}), NEW, (400, -32602)),
        ("no/such", complete(future), NEW, (400, -32020)),
        ("no/such", complete(future), future, (400, -32022)),
        ("no/such", complete(NEW), NEW, (404, -32601)),
        ("initialize", complete(NEW), NEW, (404, -32601)),
        ("ping", complete(NEW), NEW, (404, -32601)),
        ("logging/setLevel", complete(NEW), NEW, (404, -32601)),
        ("resources/subscribe", complete(NEW), NEW, (404, -32601)),
    ] {
        let request = json!({"jsonrpc": "2.0", "id": "mine", "method": method, "params": {"_meta": meta}});
        let (status, answer) = post(&client, &[("mcp-protocol-version", version_header)], &request);
        assert_eq!(((status, answer.code()), &answer["id"]), (expected, &json!("mine")), "{request}");
        if answer.code() == -32022 {
            let data = &answer["error"]["data"];
            assert!(
                data["requested"] == future && data["supported"].as_array().unwrap().contains(&json!(NEW))
            );
        }
    }
}

#[test]
fn a_servers_error_is_a_200_unless_the_stateless_era_gives_it_a_status() {
    let (server, gateway) = rig();
    for (revision, code, status) in
        [(NEW, -32021, 400), (NEW, -32602, 200), (NEW, -32603, 200), (OLD, -32601, 200)]
    {
        let client = gateway.client(revision);
        let exchange = client.exchange("POST", &[], client.compose("tools/call", json!({"name": "a__work"})));
        server.call().fail(json!({"code": code, "message": "no"}));
        let outcome = exchange.response().outcome();
        assert_eq!((outcome.0, outcome.1.code()), (status, code));
    }
}

#[test]
fn a_handshake_client_needs_a_live_session() {
    let (_server, gateway) = rig();
    let client = gateway.client(OLD);
    let status = |verb, change: &[(&str, &str)]| {
        let body = if verb == "POST" { client.compose("ping", json!({})).to_string() } else { String::new() };
        client.exchange(verb, change, body).response().status
    };
    assert_eq!(status("POST", &[("mcp-session-id", "")]), 400);
    assert_eq!(status("POST", &[("mcp-session-id", "unknown")]), 404);
    assert_eq!(status("POST", &[("mcp-protocol-version", "yesterday")]), 400);
    assert_eq!(status("POST", &[("mcp-protocol-version", "")]), 200);
    assert_eq!(status("GET", &[("mcp-session-id", "")]), 405);
    assert_eq!(status("DELETE", &[("mcp-session-id", "")]), 405);
    assert_eq!(post(&client, &[], &client.compose("no/such", json!({}))).0, 200);

    assert!((200..300).contains(&status("DELETE", &[])));
    assert_eq!((status("POST", &[]), status("GET", &[])), (404, 404));
}

#[test]
fn ending_a_session_cancels_its_calls() {
    let (server, gateway) = rig();
    let client = gateway.client(OLD);
    let (_pending, call) = (client.call("a__work"), server.call());
    client.exchange("DELETE", &[], "").response();
    server.cancellation_of(&call);
}

#[test]
fn initialize_settles_on_a_handshake_revision_whatever_else_its_meta_holds() {
    let (_server, gateway) = rig();
    for asked in ["1999-01-01", "2099-01-01", NEW] {
        let params = json!({"protocolVersion": asked, "capabilities": {}, "_meta": {"progressToken": 1}});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
        let (_, answer) =
            http::send("POST", &gateway.url("/mcp"), &[], &request.to_string()).response().outcome();
        assert_eq!(answer.result()["protocolVersion"], OLD);
        let session = answer.header("mcp-session-id").unwrap();
        assert!(session.len() >= 22 && session.bytes().all(|byte| byte.is_ascii_graphic()), "{session}");
    }
}

#[test]
fn a_lone_answer_is_plain_json_and_anything_before_it_makes_a_stream() {
    let (server, gateway) = rig();
    let client = gateway.client(NEW);
    let request = client.compose("tools/call", json!({"name": "a__work", "_meta": {"progressToken": 1}}));

    let exchange = client.exchange("POST", &[], &request);
    server.call().say("done");
    assert_eq!(exchange.response().header("content-type"), Some("application/json"));

    let exchange = client.exchange("POST", &[], &request);
    let call = server.call();
    call.progress(1);
    let response = exchange.response();
    assert_eq!(response.header("content-type"), Some("text/event-stream"));
    assert_eq!(response.header("x-accel-buffering"), Some("no"));
    call.say("done");
    assert_eq!(
        response.messages().iter().map(Message::method).collect::<Vec<_>>(),
        ["notifications/progress", ""]
    );
}

#[test]
fn an_unknown_server_is_not_found() {
    let (_server, gateway) = rig();
    let request =
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": OLD}});
    assert_eq!(http::send("POST", &gateway.url("/mcp/b"), &[], &request.to_string()).response().status, 404);
}
