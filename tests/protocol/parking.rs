//! A stateless client gets a handshake-era server's requests as `input_required`, while the call waits.

use serde_json::{Value, json};

use crate::{peers::*, rig::*};

fn rig(settings: Value) -> (Server, Rig, Client) {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::new(json!({"a": server.entry()}), settings);
    let client = gateway.capable_client(NEW);
    (server, gateway, client)
}

/// Calls, and has the server ask `q`. Gives the server's call and the client's interim result.
#[track_caller]
fn park(server: &Server, client: &Client) -> (Received, Value) {
    let pending = client.call_with("a__work", json!({"_meta": {"progressToken": "first"}}));
    let call = server.call();
    call.ask("q", form("Name?"));
    let interim = pending.answer().result();
    assert_eq!(interim["resultType"], "input_required");
    (call, interim)
}

/// The params of a retry that gives `answer` to every question.
fn answering(interim: &Value, answer: &Value) -> Value {
    let questions = interim["inputRequests"].as_object().unwrap();
    let answers: Value = questions.keys().map(|key| (key.clone(), answer.clone())).collect();
    json!({"requestState": interim["requestState"], "inputResponses": answers})
}

fn questions(interim: &Value) -> Vec<Value> {
    interim["inputRequests"].as_object().unwrap().values().cloned().collect()
}

#[test]
fn the_retry_answers_the_server_and_takes_over_the_same_call() {
    let (server, _gateway, client) = rig(json!({}));
    let (call, interim) = park(&server, &client);
    assert_eq!(questions(&interim), [form("Name?")]);

    let mut retry = answering(&interim, &filled("ann"));
    retry["inputResponses"]["extra"] = filled("ignored");
    retry["_meta"]["progressToken"] = "second".into();
    let pending = client.call_with("a__work", retry);
    assert_eq!(server.answer_to("q").result(), filled("ann"));
    call.progress(1);
    assert_eq!(client.next("notifications/progress")["params"]["progressToken"], "second");

    call.ask("q2", form("Sure?"));
    let interim = pending.answer().result();
    assert_eq!(questions(&interim), [form("Sure?")]);
    let pending = client.call_with("a__work", answering(&interim, &filled("yes")));
    assert_eq!(server.answer_to("q2").result(), filled("yes"));
    call.say("done");
    assert_eq!(pending.answer().said(), "done");
    assert!(server.all("tools/call").is_empty() && server.all("notifications/cancelled").is_empty());
}

#[test]
fn a_missing_answer_is_asked_for_again() {
    let (server, _gateway, client) = rig(json!({}));
    let (_call, interim) = park(&server, &client);
    let retry = json!({"requestState": interim["requestState"], "inputResponses": {}});
    let again = client.call_with("a__work", retry).answer().result();
    assert_eq!(questions(&again), [form("Name?")]);
    client.call_with("a__work", answering(&again, &filled("ann")));
    assert_eq!(server.answer_to("q").result(), filled("ann"));
}

#[test]
fn a_handle_works_once_and_only_for_its_own_call() {
    let (server, _gateway, client) = rig(json!({}));
    let (call, interim) = park(&server, &client);
    let retry = answering(&interim, &filled("ann"));
    let changed = |key: &str, value: Value| {
        let mut retry = retry.clone();
        retry[key] = value;
        retry
    };
    assert_eq!(client.call_with("a__work", changed("requestState", "forged".into())).answer().code(), -32602);
    assert_eq!(client.call_with("a__work", changed("arguments", json!({"n": 2}))).answer().code(), -32602);
    assert_eq!(client.request("prompts/get", changed("name", "a__brief".into())).code(), -32602);

    let pending = client.call_with("a__work", retry.clone());
    server.answer_to("q");
    assert_eq!(client.call_with("a__work", retry).answer().code(), -32602);
    call.say("done");
    assert_eq!(pending.answer().said(), "done");
    assert!(server.all("tools/call").is_empty());
}

#[test]
fn a_retry_may_spell_the_same_arguments_differently() {
    let (server, _gateway, client) = rig(json!({}));
    let call = |mut params: Value, arguments| {
        params["name"] = "a__work".into();
        params["arguments"] = "@".into();
        client.send(client.compose("tools/call", params).to_string().replace(r#""@""#, arguments))
    };
    let pending = call(json!({}), r#"{"a":1,"b":"é"}"#);
    server.call().ask("q", form("Name?"));
    call(answering(&pending.answer().result(), &filled("ann")), r#"{ "b": "\u00e9", "a": 1 }"#);
    assert_eq!(server.answer_to("q").result(), filled("ann"));
}

#[test]
fn a_result_that_came_while_the_call_was_parked_goes_to_the_retry() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.capable_client(NEW);
    let (call, interim) = park(&server, &client);
    call.progress(1);
    call.say("went on without you");
    call.ask("behind the result", json!({"method": "ping"}));
    server.answer_to("behind the result");
    let answer = client.call_with("a__work", answering(&interim, &filled("ann"))).answer();
    assert_eq!(answer.said(), "went on without you");
    client.assert_nothing_unread();
}

#[test]
fn a_question_behind_a_flood_of_unread_progress_is_still_asked() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.capable_client(NEW);
    let (call, interim) = park(&server, &client);
    let (token, message) = (&call["params"]["_meta"]["progressToken"], "x".repeat(1 << 20));
    for progress in 0..5 {
        call.notify(
            "notifications/progress",
            json!({"progressToken": token, "progress": progress, "message": message}),
        );
    }
    call.ask("q2", form("Sure?"));
    call.ask("behind the question", json!({"method": "ping"}));
    server.answer_to("behind the question");

    let next = client.call_with("a__work", answering(&interim, &filled("ann"))).answer().result();
    assert_eq!(questions(&next), [form("Sure?")]);
}

#[test]
fn a_parked_call_outlives_a_reload_that_replaces_its_server() {
    let (server, gateway, client) = rig(json!({}));
    let (call, interim) = park(&server, &client);
    gateway.reload(json!({"a": server.entry_with(json!({"headers": {"x-edition": "2"}}))}));
    server.next_where("tools/list", |list| list.header("x-edition").is_some());

    let pending = client.call_with("a__work", answering(&interim, &filled("ann")));
    let answer = server.answer_to("q");
    assert_eq!((answer.result(), answer.connection), (filled("ann"), call.connection));
    call.say("done");
    assert_eq!(pending.answer().said(), "done");
    assert!(server.all("tools/call").is_empty());
}

#[test]
fn a_call_that_nobody_comes_back_for_is_cancelled() {
    let (server, _gateway, client) = rig(json!({"parkTimeout": "200ms"}));
    let (call, interim) = park(&server, &client);
    server.answer_to("q").code();
    server.cancellation_of(&call);
    assert_eq!(client.call_with("a__work", answering(&interim, &filled("ann"))).answer().code(), -32602);
}

#[test]
fn past_the_limit_a_question_is_refused() {
    let (server, _gateway, client) = rig(json!({"limits": {"parkedCalls": 1}}));
    let _parked = park(&server, &client);
    let _pending = client.call("a__work");
    server.call().ask("one too many", form("Name?"));
    let refusal = server.answer_to("one too many");
    assert!(refusal.complaint().contains("parkedCalls"), "{refusal:?}");
}

#[test]
fn a_question_under_a_method_that_cannot_be_retried_is_refused() {
    let (server, _gateway, client) = rig(json!({}));
    let params =
        json!({"ref": {"type": "ref/prompt", "name": "a__brief"}, "argument": {"name": "x", "value": ""}});
    let pending = client.start("completion/complete", params);
    let request = server.next("completion/complete");
    request.ask("q", form("Name?"));
    server.answer_to("q").code();
    request.answer(json!({"completion": {"values": []}}));
    assert_eq!(pending.answer().result()["resultType"], "complete");
}

#[test]
fn the_error_that_demands_a_url_visit_becomes_input_required_and_the_retry_a_fresh_call() {
    let (server, gateway, client) = rig(json!({}));
    let visit = json!({"mode": "url", "message": "Sign in", "url": "https://example.com"});
    let mut with_id = visit.clone();
    with_id["elicitationId"] = "e1".into();
    let error = json!({"code": -32042, "message": "sign in first", "data": {"elicitations": [with_id]}});

    let pending = client.call("a__work");
    server.call().fail(&error);
    let interim = pending.answer().result();
    assert_eq!(questions(&interim), [json!({"method": "elicitation/create", "params": visit})]);

    let mut retry = answering(&interim, &json!({"action": "accept"}));
    retry.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    let pending = client.call_with("a__work", retry);
    let fresh = server.call();
    assert!(!fresh.text.contains("inputResponses") && !fresh.text.contains("requestState"), "{fresh:?}");
    fresh.say("done");
    assert_eq!(pending.answer().said(), "done");

    let unable = gateway.client(NEW);
    let pending = unable.call("a__work");
    server.call().fail(&error);
    assert_eq!(pending.answer().code(), -32021);
}
