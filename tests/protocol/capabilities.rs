//! What each side is told that the other can do, and requests between handshake-era peers.

use serde_json::json;

use crate::{peers::*, rig::*};

const APPS: &str = "io.modelcontextprotocol/ui";

#[test]
fn a_shared_handshake_server_is_told_what_is_safe_for_every_client() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    gateway.capable_client(OLD);
    let declared = &server.next("initialize")["params"]["capabilities"];
    assert_eq!(declared.as_object().unwrap().keys().collect::<Vec<_>>(), ["elicitation", "sampling"]);
    assert_eq!(declared["elicitation"].get("url"), None);

    let more = json!({"extensions": {APPS: {"mimeTypes": ["text/html;profile=mcp-app"]}}});
    let gateway = Rig::new(json!({"a": server.entry()}), json!({"sharedCapabilities": more}));
    gateway.client(OLD);
    assert_eq!(server.next("initialize")["params"]["capabilities"]["extensions"], more["extensions"]);
}

#[test]
fn a_stateless_server_is_told_the_callers_own_capabilities() {
    let server = Server::start(Era::New, Transport::Http);
    let gateway = Rig::of(&server);
    let declared = json!({"sampling": {"tools": {}}, "extensions": {APPS: {"mimeTypes": ["text/html"]}}});
    for revision in [OLD, NEW] {
        for capabilities in [json!({}), declared.clone()] {
            gateway.client_with(revision, capabilities.clone()).call("a__work");
            assert_eq!(server.call()["params"]["_meta"][CAPABILITIES], capabilities);
        }
    }
}

#[test]
fn the_one_client_on_stdio_is_what_its_servers_see() {
    let capabilities = json!({"roots": {}, "extensions": {APPS: {"mimeTypes": ["text/html"]}}});
    for revision in [OLD, NEW] {
        let server = Server::start(Era::Old, Transport::Stdio);
        let gateway = Rig::of(&server);
        let _client = gateway.stdio_client(revision, capabilities.clone());
        assert_eq!(server.next("initialize")["params"]["capabilities"], capabilities);
    }
}

#[test]
fn the_one_client_on_stdio_is_asked_for_roots_outside_any_call() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.stdio_client(OLD, capable());
    server.next("notifications/initialized").ask("r", json!({"method": "roots/list"}));
    let roots = json!({"roots": [{"uri": "file:///project"}]});
    client.reply(&client.next("roots/list"), roots.clone());
    assert_eq!(server.answer_to("r").result(), roots);

    client.notify("notifications/roots/list_changed", json!({}));
    server.next("notifications/roots/list_changed").log("info", "no call is open");
    assert_eq!(client.next("notifications/message")["params"]["data"], "no call is open");
}

#[test]
fn a_stateless_client_cannot_be_asked_outside_a_call() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.stdio_client(NEW, capable());
    server.next("notifications/initialized").ask("r", json!({"method": "roots/list"}));
    server.answer_to("r").code();
    client.assert_nothing_unread();
}

#[test]
fn a_shared_server_gets_no_clients_roots() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.capable_client(OLD);
    client.notify("notifications/roots/list_changed", json!({}));
    let _pending = client.call("a__work");
    server.call().ask("r", json!({"method": "roots/list"}));
    server.answer_to("r").code();
    assert!(server.all("notifications/roots/list_changed").is_empty());
}

#[test]
fn a_question_that_the_caller_cannot_answer_is_refused_and_a_ping_is_answered() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    for revision in [OLD, NEW] {
        let client = gateway.client(revision);
        let pending = client.call("a__work");
        let call = server.call();
        call.ask("q", form("Name?"));
        assert!(server.answer_to("q").complaint().contains("elicitation"));
        call.ask("p", json!({"method": "ping"}));
        assert_eq!(server.answer_to("p").result(), json!({}));
        call.say("done");
        assert_eq!(pending.answer().said(), "done");
        client.assert_nothing_unread();
    }
}

#[test]
fn a_clients_error_and_a_servers_change_of_mind_both_cross() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.capable_client(OLD);
    let _pending = client.call("a__work");
    let call = server.call();

    call.ask("q", form("Name?"));
    let error = json!({"code": -1, "message": "no", "data": [1]});
    client.refuse(&client.next("elicitation/create"), error.clone());
    assert_eq!(server.answer_to("q")["error"], error);

    call.ask("q2", form("Name?"));
    let question = client.next("elicitation/create");
    call.notify("notifications/cancelled", json!({"requestId": "q2"}));
    assert_eq!(client.next("notifications/cancelled")["params"]["requestId"], question["id"]);
}

#[test]
fn a_url_elicitations_error_and_its_later_completion_reach_the_handshake_client_that_called() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let shared = json!({"sharedCapabilities": {"elicitation": {"form": {}, "url": {}}}});
    let gateway = Rig::new(json!({"a": server.entry()}), shared);
    let (client, other) = (gateway.capable_client(OLD), gateway.capable_client(OLD));
    let pending = client.call("a__work");
    let visit =
        json!({"mode": "url", "message": "Sign in", "url": "https://example.com", "elicitationId": "e1"});
    let error = json!({"code": -32042, "message": "sign in first", "data": {"elicitations": [visit]}});
    server.call().fail(&error);
    assert_eq!(pending.answer()["error"], error);

    let (others, other_call) = (other.call("a__work"), server.call());
    server.announce("notifications/elicitation/complete", json!({"elicitationId": "e1"}));
    assert_eq!(client.next("notifications/elicitation/complete")["params"]["elicitationId"], "e1");
    other_call.say("done");
    others.answer();
    other.assert_nothing_unread();
}

#[test]
fn one_server_is_served_under_its_own_names_instructions_and_capabilities() {
    let (server, other) =
        (Server::start(Era::Old, Transport::Http), Server::start(Era::Old, Transport::Http));
    server.offer("instructions", "Work first.".into());
    server.offer("capabilities", json!({"tools": {}, "experimental": {"odd": {}}}));
    let gateway = Rig::new(json!({"a": server.entry(), "b": other.entry()}), json!({}));
    for revision in [OLD, NEW] {
        for client in [gateway.client_of("a", revision), gateway.wrapping_client(&server.url(), revision)] {
            assert_eq!(client.opening["instructions"], "Work first.");
            let capabilities = &client.opening["capabilities"];
            assert_eq!(capabilities["experimental"], json!({"odd": {}}));
            assert!(
                capabilities.get("tools").is_some() && capabilities.get("prompts").is_none(),
                "{capabilities}"
            );
            assert_eq!(client.list("tools", "name"), ["work"]);

            let pending = client.call("unlisted");
            server.next_where("tools/call", |call| call["params"]["name"] == "unlisted").say("done");
            assert_eq!(pending.answer().said(), "done");

            let pending = client.start("odd/method", json!({"n": 1}));
            server.next("odd/method").answer(json!({"n": 2}));
            assert_eq!(pending.answer().result()["n"], 2);
        }
    }
}

#[test]
fn what_a_stateless_only_client_declares_after_a_bare_discover_reaches_an_old_server() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.stdio_client(NEW, json!({}));
    let mut call = client.compose("tools/call", json!({"name": "a__work"}));
    call["params"]["_meta"][CAPABILITIES] = json!({"elicitation": {}});
    let _pending = client.send(call);
    let process = server.call().connection;
    let handshake = server.next_where("initialize", |handshake| handshake.connection == process);
    assert_eq!(handshake["params"]["capabilities"], json!({"elicitation": {}}));
}
