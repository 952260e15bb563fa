//! When a failed server is tried again.

use crate::support::*;

/// A server that asks to be left alone for a minute.
fn overloaded() -> Mock {
    Mock::http(json!({"status": 429, "headers": {"retry-after": "59"}}))
}

#[test]
fn retry_after_is_honoured_and_requests_during_the_wait_dial_nothing() {
    let world = World::new();
    let mock = overloaded();
    world.servers(json!({"a": mock.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert!(world.wait_state("a", "failed")["retry_in_ms"].as_u64().unwrap() > 10_000);

    let dials = mock.events("connected").len();
    for n in 0..10 {
        client.request("tools/list", json!({}));
        let text = text_of(&client.call("a__echo", json!({"n": n})));
        assert_mentions(&text, &["backoff", "backing_off", "rate_limited", "429", "next attempt"]);
    }
    assert_eq!(mock.events("connected").len(), dials);
}

#[test]
fn a_refresh_ends_the_wait() {
    let world = World::new();
    let mock = overloaded();
    world.servers(json!({"a": mock.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    world.wait_state("a", "failed");
    mock.set(json!({"status": null}));
    client.call("rollcall__refresh", json!({}));
    assert_eq!(client.tools().len(), 8);
}

#[test]
fn after_five_like_failures_a_process_is_launched_only_on_demand() {
    let world = World::new();
    let mock = Mock::stdio(json!({"fail": ["initialize"]}));
    world.servers(json!({"a": mock.entry()}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    mock.wait_exited(mock.launch(5));
    let report = world.report("a");
    assert_eq!(
        (&report["state"], &report["retry_in_ms"]),
        (&json!("failed"), &Value::Null),
        "{report:#}\n{}",
        gateway.stderr.text()
    );

    mock.set(json!({"fail": []}));
    client.call("a__echo", json!({}));
    client.notification(TOOLS_CHANGED);
    assert_eq!(world.report("a")["pid"], mock.launch(6));
}

#[test]
fn a_process_that_is_alive_at_its_deadline_is_reported_and_left_to_finish() {
    let world = World::new();
    let mock = Mock::stdio(json!({"gated": true, "stderr": "downloading packages"}));
    world.servers(json!({"a": mock.entry_with(json!({"connectTimeout": "100ms"}))}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_eq!(world.wait_state("a", "failed")["failure"]["cause"], "timeout");

    mock.set(json!({"gated": false}));
    client.notification(TOOLS_CHANGED);
    assert_eq!(world.wait_state("a", "ready")["pid"], mock.launch(1));
}
