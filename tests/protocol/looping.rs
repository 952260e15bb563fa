//! A handshake-era client gets a stateless server's `input_required` as ordinary requests.

use serde_json::{Value, json};

use crate::{peers::*, rig::*};

fn rig() -> (Server, Rig, Client) {
    let server = Server::start(Era::New, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.capable_client(OLD);
    (server, gateway, client)
}

fn needs(requests: Value) -> Value {
    json!({"resultType": "input_required", "inputRequests": requests})
}

#[test]
fn each_round_repeats_the_call_with_that_rounds_answers_and_state() {
    let (server, _gateway, client) = rig();
    let pending = client.call_with("a__work", json!({"arguments": {"n": 1}}));

    let first = server.call();
    let mut interim = needs(json!({"who": form("Name?"), "where": {"method": "roots/list"}}));
    interim["requestState"] = "one".into();
    first.answer(interim);
    let (who, roots) = (client.next("elicitation/create"), client.next("roots/list"));
    assert_eq!(who["params"], form("Name?")["params"]);
    client.reply(&roots, json!({"roots": []}));
    client.reply(&who, filled("ann"));

    let second = server.call();
    assert_ne!(second["id"], first["id"]);
    assert_eq!(second["params"]["arguments"], json!({"n": 1}));
    assert_eq!(second["params"]["inputResponses"], json!({"who": filled("ann"), "where": {"roots": []}}));
    assert_eq!(second["params"]["requestState"], "one");
    second.answer(needs(json!({"again": form("Sure?")})));
    client.reply(&client.next("elicitation/create"), filled("yes"));

    let third = server.call();
    assert_eq!(third["params"]["inputResponses"], json!({"again": filled("yes")}));
    assert_eq!(third["params"].get("requestState"), None);
    third.answer(r#"{"resultType":"input_required","requestState":"\u0041lone"}"#);

    let fourth = server.call();
    assert_eq!(fourth.raw("params.requestState"), r#""\u0041lone""#);
    assert!(fourth["params"]["inputResponses"].as_object().is_none_or(|answers| answers.is_empty()));
    fourth.say("done");
    assert_eq!(pending.answer().said(), "done");
}

#[test]
fn prompts_and_resources_may_ask_too() {
    let (server, _gateway, client) = rig();
    for (method, params) in
        [("prompts/get", json!({"name": "a__brief"})), ("resources/read", json!({"uri": "memo://one"}))]
    {
        let pending = client.start(method, params);
        server.next(method).answer(needs(json!({"who": form("Name?")})));
        client.reply(&client.next("elicitation/create"), filled("ann"));
        let retry = server.next(method);
        retry.answer(json!({"got": retry["params"]["inputResponses"]["who"]}));
        assert_eq!(pending.answer().result()["got"], filled("ann"));
    }
}

#[test]
fn a_url_elicitation_gains_the_id_that_the_handshake_era_requires() {
    let (server, _gateway, client) = rig();
    let _pending = client.call("a__work");
    let params = json!({"mode": "url", "message": "Sign in", "url": "https://example.com"});
    server.call().answer(needs(json!({"login": {"method": "elicitation/create", "params": params}})));
    let request = client.next("elicitation/create");
    assert!(request["params"]["elicitationId"].is_string(), "{request:?}");
    assert_eq!(request["params"]["url"], "https://example.com");
}

#[test]
fn progress_keeps_rising_across_rounds() {
    let (server, _gateway, client) = rig();
    let pending = client.call_with("a__work", json!({"_meta": {"progressToken": "t"}}));
    let first = server.call();
    first.progress(5);
    first.answer(json!({"resultType": "input_required", "requestState": "more"}));
    let second = server.call();
    second.progress(1);
    second.progress(9);
    second.say("done");
    pending.answer();
    let values: Vec<_> =
        client.unread().iter().map(|note| note["params"]["progress"].as_f64().unwrap()).collect();
    assert!(values.len() >= 2 && values.is_sorted_by(|a, b| a < b), "{values:?}");
}

#[test]
fn a_clients_error_fails_the_call_with_its_reason() {
    let (server, _gateway, client) = rig();
    let pending = client.call("a__work");
    server.call().answer(needs(json!({"who": form("Name?")})));
    client.refuse(&client.next("elicitation/create"), json!({"code": -1, "message": "the user is away"}));
    assert!(pending.answer().complaint().contains("the user is away"));
    assert!(server.all("tools/call").is_empty());
}

#[test]
fn cancelling_the_call_cancels_its_open_questions() {
    let (server, gateway, _) = rig();
    let client = gateway.stdio_client(OLD, capable());
    let pending = client.call("a__work");
    server.call().answer(needs(json!({"who": form("Name?")})));
    let question = client.next("elicitation/create");
    pending.cancel();
    assert_eq!(client.next("notifications/cancelled")["params"]["requestId"], question["id"]);
}

#[test]
fn a_server_that_never_finishes_asking_fails_the_call() {
    let (server, _gateway, client) = rig();
    server.offer("tools/call", json!({"resultType": "input_required", "requestState": "again"}));
    let answer = client.call("a__work").answer();
    assert!(answer.complaint().contains("rounds"), "{answer:?}");
}

#[test]
fn a_client_is_never_asked_for_what_it_did_not_declare() {
    let (server, gateway, _) = rig();
    let client = gateway.client_with(OLD, json!({"elicitation": {}}));
    let url = json!({"mode": "url", "message": "Sign in", "url": "https://example.com"});
    for request in [json!({"method": "roots/list"}), json!({"method": "elicitation/create", "params": url})] {
        let pending = client.call("a__work");
        server.call().answer(needs(json!({"q": request})));
        pending.answer().complaint();
        client.assert_nothing_unread();
    }
}
