//! Sessions, streams and redirects of the HTTP servers behind the gateway.

use serde_json::json;

use crate::{peers::*, rig::*};

const STREAM: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";

#[test]
fn a_lost_session_is_opened_again_with_its_subscriptions_and_the_refused_call_goes_through() {
    let server = Server::start(Era::Old, Transport::Http);
    server.offer("protocolVersion", "2025-06-18".into());
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    client.request("resources/subscribe", json!({"uri": "memo://one"})).result();

    client.list("tools", "name");
    server.leave_to_test("ping").leave_to_test("tools/list").all("tools/list");

    let pending = client.call("a__work");
    let call = server.call();
    assert_eq!(
        (call.header("mcp-session-id"), call.header("mcp-protocol-version")),
        (Some("session-0"), Some("2025-06-18"))
    );
    call.respond(404, "", "");
    server.next("ping").respond(404, "", "");
    server.next("tools/list").respond(404, "", "");
    server.next("tools/list").answer(json!({"tools": [{"name": "work", "inputSchema": {"type": "object"}}]}));
    let again = server.call();
    assert_eq!(again.header("mcp-session-id"), Some("session-1"));
    again.say("done");
    let answer = pending.answer();
    assert_eq!(answer.said(), "done");
    assert_ne!(answer.header("mcp-session-id"), Some("session-1"));
    server.next_where("resources/subscribe", |request| request.connection == 1);
}

#[test]
fn a_stream_that_closes_after_an_event_id_is_resumed_until_it_brings_the_answer() {
    let server = Server::start(Era::Old, Transport::Http);
    server.leave_to_test("GET");
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    let pending = client.call("a__work");
    let call = server.call();
    call.write(&format!("{STREAM}id: e7\nretry: 10\ndata:\n\n"));
    call.hang_up();

    let resumed = || server.next_where("GET", |get| get.header("last-event-id") == Some("e7"));
    let empty = resumed();
    empty.write(&format!("{STREAM}: nothing yet\n\n"));
    empty.hang_up();
    resumed().send(json!({"jsonrpc": "2.0", "id": call["id"], "result": text("done")}));
    assert_eq!(pending.answer().said(), "done");
    assert!(server.all("tools/call").is_empty());
}

#[test]
fn a_stream_that_ends_inside_an_event_is_resumed_from_the_one_before_through_an_outage() {
    let server = Server::start(Era::Old, Transport::Http);
    server.leave_to_test("GET");
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    for cut in ["id: e8\ndata: {\"jsonrpc\":\"2.0\",\"res", "id: e", "id: e8\nevent: message\n"] {
        let pending = client.call("a__work");
        let call = server.call();
        call.write(&format!("{STREAM}id: e7\ndata:\n\n{cut}"));
        call.hang_up();

        let resumed = || server.next_where("GET", |get| get.header("last-event-id") == Some("e7"));
        resumed().respond(503, "", "");
        resumed().hang_up();
        resumed().send(json!({"jsonrpc": "2.0", "id": call["id"], "result": text("done")}));
        assert_eq!(pending.answer().said(), "done");
    }
}

#[test]
fn a_servers_own_stream_keeps_its_place_through_an_outage() {
    let server = Server::start(Era::Old, Transport::Http);
    server.leave_to_test("GET");
    let gateway = Rig::of(&server);
    gateway.client(OLD).list("tools", "name");
    server.next("GET").respond(503, "", "");
    let stream = server.next("GET");
    stream.write(&format!("{STREAM}id: e7\ndata:\n\n"));
    stream.hang_up();
    server.next("GET").respond(503, "", "");
    assert_eq!(server.next("GET").header("last-event-id"), Some("e7"));
}

#[test]
fn a_servers_own_stream_is_opened_again_where_it_ended_or_else_anew() {
    let server = Server::start(Era::Old, Transport::Http);
    server.leave_to_test("GET");
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    client.list("tools", "name");
    let first = server.next("GET");
    first.write(&format!("{STREAM}id: e7\ndata:\n\n"));
    first.hang_up();

    let resumed = server.next("GET");
    assert_eq!(resumed.header("last-event-id"), Some("e7"));
    resumed.respond(500, "", "");
    let fresh = server.next("GET");
    assert_eq!(fresh.header("last-event-id"), None);
    fresh.notify("notifications/tools/list_changed", json!({}));
    client.next("notifications/tools/list_changed");
}

#[test]
fn values_streamed_under_the_json_media_type_are_read_as_they_come() {
    let server = Server::start(Era::New, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.client(NEW);
    let pending = client.call_with("a__work", json!({"_meta": {"progressToken": 1}}));
    let call = server.call();
    let params = json!({"progressToken": call["params"]["_meta"]["progressToken"], "progress": 1});
    call.write(&STREAM.replace("text/event-stream", "application/json"));
    call.write(&format!(
        "{}\n",
        json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
    ));
    client.next("notifications/progress");
    call.write(&json!({"jsonrpc": "2.0", "id": call["id"], "result": text("done")}).to_string());
    assert_eq!(pending.answer().said(), "done");
}

#[test]
fn a_redirect_is_followed_within_the_origin_alone() {
    let (server, elsewhere) =
        (Server::start(Era::New, Transport::Http), Server::start(Era::New, Transport::Http));
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);

    let pending = client.call("a__work");
    server.call().respond(307, "location: /moved\r\n", "");
    server.call().say("done");
    assert_eq!(pending.answer().said(), "done");

    let pending = client.call("a__work");
    server.call().respond(307, &format!("location: {}\r\n", elsewhere.url()), "");
    assert!(pending.answer().complaint().contains("redirect_refused"));
    assert!(elsewhere.all("tools/call").is_empty());
}

#[test]
fn a_servers_challenge_is_its_failure_and_not_the_gateways() {
    let server = Server::start(Era::New, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.client(NEW);
    let exchange = client.exchange("POST", &[], client.compose("tools/call", json!({"name": "a__work"})));
    server.call().respond(401, "www-authenticate: Bearer\r\n", "");
    let (status, answer) = exchange.response().outcome();
    assert_eq!((status, answer.header("www-authenticate")), (200, None));
    assert!(answer.complaint().contains("auth_required"), "{answer:?}");
}

#[test]
fn a_reply_that_holds_no_answer_fails_the_call() {
    let server = Server::start(Era::New, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    for (status, body) in [
        (202, ""),
        (200, ""),
        (200, r#"{"jsonrpc":"2.0","id":987654,"result":{}}"#),
        (200, r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"unreadable"}}"#),
        (500, "<html>"),
    ] {
        let pending = client.call("a__work");
        server.call().respond(status, "", body);
        pending.answer().complaint();
    }
}

#[test]
fn an_error_that_a_handler_may_have_given_never_has_the_call_sent_again() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    for (status, code, message) in [
        (200, -32020, "mine"),
        (200, -32022, "mine"),
        (404, -32002, "no such record"),
        (400, -32602, "bad session name"),
    ] {
        let pending = client.call("a__work");
        let call = server.call();
        let error = json!({"jsonrpc": "2.0", "id": call["id"], "error": {"code": code, "message": message}});
        call.respond(status, "content-type: application/json\r\n", error);
        assert_eq!(pending.answer().code(), code);
    }
    assert!(server.all("tools/call").is_empty());
}
