//! A server that lives and answers nothing is restarted, whatever its clients do meanwhile.

use crate::{support::*, world_with};

fn quick_heartbeat() -> Value {
    json!({"heartbeatInterval": "50ms", "heartbeatTimeout": "1s"})
}

/// Starts a call, and deadlocks the server in the middle of it.
fn call_and_deadlock(client: &Client, mock: &Mock) -> u64 {
    let call = client.start_call("a__hold", json!({}));
    mock.set(json!({"deadlocked": mock.wait_for("tools/call").pid}));
    call
}

#[test]
fn a_retry_does_not_excuse_a_deadlock() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(mock.entry(), quick_heartbeat());
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let first = call_and_deadlock(&client, &mock);
    world.wait_state("a", "degraded");
    let retry = client.start_call("a__echo", json!({}));
    mock.wait_for_nth(2, "tools/call");
    client.cancel(first);

    assert_mentions(&text_of(&client.response(retry)), &["heartbeat", "may have run"]);
    mock.wait_exited(mock.launch(1));
    assert_eq!(world.wait_state("a", "ready")["pid"], mock.launch(2));
}

#[test]
fn a_call_whose_client_has_hung_up_does_not_excuse_a_deadlock() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(mock.entry(), quick_heartbeat());
    let gateway = world.serve();
    let client = gateway.client(Era::Old);
    call_and_deadlock(&client, &mock);
    drop(client);
    mock.wait_exited(mock.launch(1));
    mock.launch(2);
}

#[test]
fn a_server_that_works_through_a_queue_of_calls_is_not_deadlocked() {
    for mock in [Mock::stdio(json!({})), Mock::http(json!({}))] {
        let world = world_with(mock.entry(), quick_heartbeat());
        let (_gateway, client) = world.serve_stdio(Era::Old);
        client.start_call("a__hold", json!({}));
        mock.wait_for("tools/call");
        mock.set(json!({"hold": ["ping", "tools/list"]}));
        world.wait_state("a", "degraded");
        let queued = client.start_call("a__sleep", json!({"ms": 3500}));
        mock.wait_for_nth(2, "tools/call");
        mock.release();
        assert_eq!(client.response(queued)["result"]["structuredContent"]["ms"], 3500);
    }
}
