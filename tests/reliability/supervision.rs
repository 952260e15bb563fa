//! Servers that die, freeze or forget.

use crate::{assert_answered, hold, support::*, world_with};

#[test]
fn a_death_fails_the_calls_in_flight_with_its_reason_and_none_is_sent_again() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let held = hold(&client, &mock);
    let fatal = client.call("a__exit", json!({"code": 7, "stderr": "out of memory"}));
    for response in [fatal, client.response(held)] {
        assert_eq!(response["result"]["isError"], true);
        assert_mentions(&text_of(&response), &["process_exited", "code 7", "out of memory", "may have run"]);
    }
    mock.launch(2);
    world.wait_state("a", "ready");
    assert_answered(&client.call("a__echo", json!({})));
    assert_eq!(mock.received("tools/call").len(), 3);
}

#[test]
fn a_death_is_noticed_although_a_grandchild_keeps_the_pipes_open() {
    let mock = Mock::stdio(json!({"children": 1}));
    let world = world_with(&mock, json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let grandchild = mock.event("child")["pid"].as_u64().unwrap();
    let held = hold(&client, &mock);
    mock.signal(1, "KILL");
    let ending = if cfg!(unix) { ["process_killed", "SIGKILL"] } else { ["process_exited", "with code"] };
    assert_mentions(&text_of(&client.response(held)), &ending);
    mock.wait_exited(grandchild.try_into().unwrap());
}

#[test]
fn a_server_comes_back_from_a_death_at_any_stage() {
    for method in ["initialize", "notifications/initialized", "tools/list", "prompts/list"] {
        let mock = Mock::stdio(json!({"exit_on": [method]}));
        let world = world_with(&mock, json!({}));
        let _gateway = world.serve();
        mock.wait_exited(mock.launch(2));
        mock.set(json!({"exit_on": []}));
        world.wait_state("a", "ready");
    }
}

#[test]
fn the_agent_is_told_once_that_a_restart_lost_the_servers_state() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    client.call("a__echo", json!({"n": 1}));
    mock.signal(1, "KILL");
    mock.launch(2);
    world.wait_state("a", "ready");
    assert_mentions(&text_of(&client.call("a__echo", json!({"n": 2}))), &[r#"{"n":2}"#, "restarted"]);
    assert_eq!(text_of(&client.call("a__echo", json!({"n": 3}))), r#"{"n":3}"#);
}

#[test]
fn a_call_that_meets_a_lost_session_runs_once_after_a_new_handshake() {
    let mock = Mock::http(json!({}));
    let world = World::new();
    let ledger = world.path("ledger");
    world.servers(json!({"a": mock.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    mock.set(json!({"epoch": 1, "ledger": ledger}));
    for id in [1, 2, 3].map(|n| client.start_call("a__echo", json!({"n": n}))) {
        assert_answered(&client.response(id));
    }
    assert_eq!(std::fs::read_to_string(ledger).unwrap().lines().count(), 3);
    assert_eq!(mock.received("initialize").len(), 2);
}

#[test]
fn an_http_server_that_dies_in_a_call_is_not_sent_it_again() {
    for era in ["old", "new"] {
        let mock = Mock::http(json!({"era": era}));
        let world = world_with(&mock, json!({}));
        let (_gateway, client) = world.serve_stdio(Era::New);
        let held = hold(&client, &mock);
        mock.stop();
        assert_mentions(&text_of(&client.response(held)), &["connection_closed", "may have run"]);
        assert_mentions(&text_of(&client.call("a__echo", json!({}))), &["connection_refused", "did not run"]);

        mock.start();
        world.wait_state("a", "ready");
        assert_answered(&client.call("a__echo", json!({})));
        assert_eq!(mock.received("tools/call").len(), 2);
    }
}

#[test]
fn subscriptions_and_the_log_level_are_restored() {
    let mock = Mock::stdio(json!({"resources": 1}));
    let world = world_with(&mock, json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    client.request("logging/setLevel", json!({"level": "debug"}));
    client.request("resources/subscribe", json!({"uri": "mock://mock/0"}));
    mock.wait_for("logging/setLevel");
    mock.wait_for("resources/subscribe");

    mock.signal(1, "KILL");
    assert_eq!(mock.wait_for_nth(2, "logging/setLevel").message["params"]["level"], "debug");
    assert_eq!(mock.wait_for_nth(2, "resources/subscribe").pid, mock.launch(2));
    mock.announce("notifications/resources/updated", json!({"uri": "mock://mock/0"}));
    client.notification("notifications/resources/updated");
}

/// Quick, yet with time enough for a healthy server on a loaded machine.
fn quick_heartbeat() -> Value {
    json!({"heartbeatInterval": "20ms", "heartbeatTimeout": "2s"})
}

#[test]
fn the_heartbeat_spares_a_server_that_ignores_pings() {
    let mock = Mock::stdio(json!({"hold": ["ping"]}));
    let world = world_with(&mock, quick_heartbeat());
    let _gateway = world.serve();
    assert_eq!(mock.wait_for_nth(2, "ping").pid, mock.launch(1));
}

#[cfg(target_os = "linux")]
#[test]
fn the_heartbeat_finds_a_frozen_server_behind_a_launcher_and_fails_its_calls() {
    let mock = Mock::stdio(json!({}));
    let world = World::new();
    let launcher =
        json!({"command": "sh", "args": ["-c", r#""$@"; exit"#, "sh", mock_binary(), mock.argument()]});
    world.config(json!({"mcpServers": {"a": launcher}, "rollcall": quick_heartbeat()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let held = hold(&client, &mock);
    let frozen = mock.wait_for("tools/call").pid;
    signal(frozen, "STOP");
    assert_mentions(&text_of(&client.response(held)), &["heartbeat", "may have run"]);
    mock.wait_exited(frozen);
    world.wait_state("a", "ready");
}

#[test]
fn the_heartbeat_finds_a_server_that_has_stopped_answering() {
    for (era, heartbeat) in [("old", "ping"), ("new", "server/discover")] {
        for mock in [Mock::stdio(json!({"era": era})), Mock::http(json!({"era": era}))] {
            let world = world_with(&mock, json!({"heartbeatInterval": "50ms", "heartbeatTimeout": "100ms"}));
            let gateway = world.serve();
            world.wait_state("a", "ready");
            mock.set(json!({"hold": [heartbeat, "tools/list"]}));
            gateway.stderr.wait_for("heartbeat");
        }
    }
}

#[test]
fn the_heartbeat_spares_a_server_that_is_busy_with_a_long_call() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, quick_heartbeat());
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let held = hold(&client, &mock);
    // A server with one thread answers nothing while it works.
    mock.set(json!({"hold": ["ping", "tools/list"]}));
    assert_mentions(&world.wait_state("a", "degraded")["failure"].to_string(), &["heartbeat"]);
    mock.set(json!({"hold": []}));
    mock.release();
    assert_answered(&client.response(held));
}

#[test]
fn a_call_that_outlasts_its_timeout_is_cancelled() {
    let mock = Mock::stdio(json!({}));
    let world = World::new();
    world.servers(json!({"a": mock.entry_with(json!({"callTimeout": "100ms"}))}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_mentions(
        &text_of(&client.call("a__hold", json!({}))),
        &["timeout", "callTimeout", "may have run"],
    );
    assert_eq!(
        mock.wait_for("notifications/cancelled").message["params"]["requestId"],
        mock.wait_for("tools/call").message["id"]
    );
}

#[test]
fn a_crash_loop_backs_off() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({}));
    let _gateway = world.serve();
    let events = world.events();
    let waits: Vec<_> = (1..=4)
        .map(|life| {
            events.stdout.wait_nth(life, "readiness", |line| line.contains(r#""state":"ready""#));
            mock.signal(life, "KILL");
            let failure = events.stdout.wait_nth(life, "a failure", |line| line.contains("retry_in_ms"));
            serde_json::from_str::<Value>(&failure).unwrap()["retry_in_ms"].as_u64().unwrap_or(0)
        })
        .collect();
    assert!(waits[3] >= 500 && waits[3] > waits[0], "{waits:?}");
}
