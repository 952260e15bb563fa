//! However rollcall ends, nothing that it launched is left.

use crate::{assert_answered, hold, support::*, world_with};

/// Ends a gateway whose server and grandchildren ignore both the end of input and SIGTERM.
fn nothing_is_left_after(args: &[&str], behaviour: Value, end: impl Fn(&Running)) {
    let mock = Mock::stdio(json!({"stubborn": true, "children": 2, "gated": true}));
    mock.set(behaviour);
    let world = world_with(&mock, json!({}));
    let gateway = world.spawn(args);
    mock.journal.wait_nth(2, "the grandchildren", |entry| entry["event"] == "child");
    mock.set(json!({"gated": false}));
    // Only once rollcall has written to the server is its launch known to be complete.
    mock.wait_for("initialize");
    end(&gateway);
    gateway.wait();
    mock.wait_all_exited();
}

#[test]
fn end_of_input() {
    nothing_is_left_after(&["serve", CONFIG], json!({}), Running::close_stdin);
}

#[test]
fn sigterm() {
    nothing_is_left_after(&["serve", CONFIG], json!({}), |gateway| gateway.signal("TERM"));
}

#[test]
fn sigint_in_the_middle_of_open() {
    nothing_is_left_after(&["open", CONFIG], json!({"hold": ["initialize"]}), |open| open.signal("INT"));
}

#[test]
fn sigkill() {
    nothing_is_left_after(&["serve", CONFIG], json!({}), |gateway| gateway.signal("KILL"));
}

/// What a panic comes to, if it is the last thing that a process does.
#[cfg(unix)]
#[test]
fn an_abort() {
    nothing_is_left_after(&["serve", CONFIG], json!({}), |gateway| gateway.signal("ABRT"));
}

#[test]
fn the_end_of_open() {
    nothing_is_left_after(&["open", CONFIG], json!({}), |_| {});
}

#[test]
fn sigterm_lets_the_calls_in_flight_finish() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({"drainTimeout": "1h"}));
    let drains = |gateway: &Running, client: &Client| {
        client.listen();
        let held = hold(client, &mock);
        gateway.signal("TERM");
        gateway.stderr.wait_for("shutting down");
        mock.release();
        assert_answered(&client.response(held));
        assert!(gateway.wait().success());
    };
    let gateway = world.serve();
    drains(&gateway, &gateway.client(Era::Old));
    let (gateway, client) = world.serve_stdio(Era::New);
    drains(&gateway, &client);
}

#[test]
fn a_call_that_outlasts_the_drain_gets_a_reason() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({"drainTimeout": "50ms"}));
    let gateway = world.serve();
    let client = gateway.client(Era::Old);
    let held = hold(&client, &mock);
    gateway.signal("TERM");
    assert_mentions(&text_of(&client.response(held)), &["may have run"]);
    assert!(gateway.wait().success());
}

#[test]
fn ctrl_c_cuts_the_drain_short() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({"drainTimeout": "1h"}));
    let hurries = |gateway: &Running, client: &Client| {
        let held = hold(client, &mock);
        gateway.signal("TERM");
        gateway.stderr.wait_for("shutting down");
        gateway.signal("INT");
        assert_mentions(&text_of(&client.response(held)), &["may have run"]);
        assert!(gateway.wait().success());
    };
    let gateway = world.serve();
    hurries(&gateway, &gateway.client(Era::Old));
    let (gateway, client) = world.serve_stdio(Era::New);
    hurries(&gateway, &client);
}

#[test]
fn an_http_session_is_ended_at_exit() {
    let mock = Mock::http(json!({}));
    world_with(&mock, json!({})).run(&["open", CONFIG]).ok();
    assert_eq!(mock.events("deleted").len(), 1);
}

#[test]
fn an_abandoned_session_expires_with_its_process() {
    let mock = Mock::stdio(json!({}));
    let world = World::new();
    let servers = json!({"a": mock.entry_with(json!({"sharing": "per-session"}))});
    world.config(json!({"mcpServers": servers, "rollcall": {"sessionTimeout": "2s"}}));
    let gateway = world.serve();
    let pid_for = |client: &Client| {
        client.call("a__about", json!({}))["result"]["structuredContent"]["pid"].as_u64().unwrap()
    };
    let listening = gateway.client(Era::Old);
    listening.listen();
    let kept = pid_for(&listening);
    let abandoned = gateway.client(Era::Old);
    mock.wait_exited(pid_for(&abandoned).try_into().unwrap());

    assert_eq!(abandoned.post(r#"{"jsonrpc":"2.0","id":9,"method":"ping"}"#).status, 404);
    assert_eq!(pid_for(&listening), kept);
}

#[cfg(target_os = "linux")]
#[test]
fn as_process_1_it_reaps_orphans_and_passes_signals_on() {
    use crate::usage::children;

    let mock = Mock::stdio(json!({"children": 1}));
    let world = world_with(&mock, json!({}));
    let namespace = ["--map-root-user", "--pid", "--kill-child", "--mount-proc"];
    if !world.program("unshare").args(namespace).arg("true").status().is_ok_and(|status| status.success()) {
        assert!(
            std::env::var_os("CI").is_none(),
            "CI must allow process namespaces, or this test cannot run"
        );
        return eprintln!("skipped: this machine allows no process namespace");
    }
    let unshare = Running::spawn(world.program("unshare").args(namespace).args([
        env!("CARGO_BIN_EXE_rollcall"),
        "serve",
        CONFIG,
    ]));
    let client = Client::stdio(&unshare, Era::Old).open();
    mock.event("child");
    assert_mentions(&text_of(&client.call("a__exit", json!({"code": 7}))), &["code 7"]);
    mock.journal.wait_nth(2, "the orphan's end", |entry| entry["event"] == "exited");

    let init = children(unshare.pid())[0];
    crate::usage::eventually("only the gateway to be left", || children(init).len() == 1);
    signal(init, "TERM");
    assert!(unshare.wait().success());
}
