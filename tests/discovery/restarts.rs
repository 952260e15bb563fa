//! What clients notice when a server is opened anew.

use crate::{support::*, world_with};

#[test]
fn a_server_that_comes_back_with_the_same_lists_stays_listed_and_is_no_news() {
    for era in ["old", "new"] {
        let mock = Mock::stdio(json!({"era": era}));
        let world = world_with(mock.entry(), json!({}));
        let (_gateway, client) = world.serve_stdio(Era::Old);
        let tools = client.tools();
        mock.set(json!({"gated": true}));
        client.call("a__exit", json!({}));
        mock.launch(2);
        assert_eq!(world.report("a")["state"], "failed");
        assert_eq!(client.tools(), tools);

        mock.set(json!({"gated": false}));
        world.wait_state("a", "ready");
        assert_eq!(client.tools(), tools);
        assert_eq!(client.notifications(TOOLS_CHANGED), [Value::Null; 0], "{era}");
    }
}

#[test]
fn the_call_after_a_crash_waits_for_the_restart() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(mock.entry(), json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    client.call("a__exit", json!({}));
    assert_eq!(client.call("a__echo", json!({"n": 1}))["result"]["structuredContent"]["n"], 1);
}

#[test]
fn a_subscription_that_a_restarted_server_refused_is_asked_for_again() {
    let mock = Mock::stdio(json!({"resources": 1}));
    let world = world_with(mock.entry(), json!({}));
    let gateway = world.serve();
    let (first, second) = (gateway.client(Era::Old), gateway.client(Era::Old));
    let uri = first.request("resources/list", json!({}))["result"]["resources"][0]["uri"].clone();
    let subscribe = |client: &Client| client.request("resources/subscribe", json!({"uri": uri}));
    assert_eq!(subscribe(&first)["error"], Value::Null);

    mock.set(json!({"fail": ["resources/subscribe"]}));
    world.run(&["restart", "a"]).ok();
    assert_ne!(subscribe(&second)["error"], Value::Null);
    mock.set(json!({"fail": []}));
    assert_eq!(subscribe(&second)["error"], Value::Null);
}

#[test]
fn a_call_reaches_a_url_that_has_just_come_back() {
    let mock = Mock::http(json!({}));
    let world = world_with(mock.entry(), json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    client.tools();
    mock.stop();
    assert_mentions(&text_of(&client.call("a__echo", json!({}))), &["connection_"]);
    mock.start();
    assert_eq!(client.call("a__echo", json!({"n": 1}))["result"]["structuredContent"]["n"], 1);
}

#[test]
fn a_server_that_does_not_come_back_fails_the_list() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(mock.entry(), json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    client.tools();
    mock.set(json!({"exit": 1}));
    client.notification(TOOLS_CHANGED);
    assert_mentions(&client.request("tools/list", json!({})).to_string(), &["process_exited"]);
}

#[test]
fn a_crash_under_a_thousand_calls_is_explained_once() {
    const CALLS: usize = 1000;
    let mock = Mock::stdio(json!({"noise": 1000, "quiet": true}));
    let world = world_with(mock.entry(), json!({"limits": {"callsInFlight": 2 * CALLS}}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    client.call("a__echo", json!({}));
    mock.set(json!({"noise": 0}));
    let answered = client.messages.all().len();
    for n in 0..CALLS {
        client.start_call("a__hold", json!({"n": n}));
    }
    client.call("a__echo", json!({"last": true}));

    mock.signal(1, "KILL");
    // An unoptimized build that explains the crash to each call takes over a minute, which fails this wait.
    client
        .messages
        .wait_until("every answer", |messages, _| (messages.len() > answered + CALLS).then_some(()));
    assert_mentions(client.messages.all().last().unwrap(), &["process_killed", "worker 999"]);
}

#[test]
fn a_capability_that_the_only_client_declares_late_gets_through_and_ends_no_call() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(mock.entry(), json!({}));
    let (_gateway, mut client) = world.serve_stdio(Era::New);
    let held = client.start_call("a__hold", json!({"n": 1}));
    mock.wait_for("tools/call");

    client.capabilities = json!({"elicitation": {}});
    let pid_of = |response: Value| response["result"]["structuredContent"]["pid"].clone();
    assert_eq!(pid_of(client.call("a__about", json!({}))), mock.launch(2));
    assert_eq!(mock.wait_for_nth(2, "initialize").message["params"]["capabilities"], client.capabilities);
    mock.release();
    assert_eq!(client.response(held)["result"]["structuredContent"]["n"], 1);
    mock.wait_exited(mock.launch(1));

    client.capabilities = json!({});
    assert_eq!(pid_of(client.call("a__about", json!({}))), mock.launch(2));
}

#[test]
fn a_stateless_server_is_not_restarted_for_a_late_capability() {
    let mock = Mock::stdio(json!({"era": "new"}));
    let world = world_with(mock.entry(), json!({}));
    let (_gateway, mut client) = world.serve_stdio(Era::New);
    client.tools();
    client.capabilities = json!({"elicitation": {}});
    assert_eq!(client.call("a__about", json!({}))["result"]["structuredContent"]["pid"], mock.launch(1));
    assert_mentions(&mock.wait_for("tools/call").text, &["elicitation"]);
}
