//! `wait`, `status`, `events`, `logs`, `restart` and the probes.

use crate::support::*;

fn gated() -> Mock {
    Mock::stdio(json!({"gated": true}))
}

#[test]
fn wait_returns_when_a_state_or_a_quorum_is_reached_and_if_it_already_was() {
    let world = World::new();
    let (a, b, never) = (gated(), gated(), gated());
    world.servers(json!({"a": a.entry(), "b": b.entry(), "never": never.entry()}));
    let _gateway = world.serve();
    let (for_a, for_two) = (["wait", "a", "--timeout", "50s"], ["wait", "--min", "2", "--timeout", "50s"]);
    let waits = [world.spawn(&for_a), world.spawn(&for_two)];

    a.set(json!({"gated": false}));
    waits[0].finish().ok();
    assert_eq!(world.run(&["wait", "--min", "2", "--timeout", "50ms"]).code, 1);
    b.set(json!({"gated": false}));
    waits[1].finish().ok();
    world.run(&["wait", "a", "b", "--timeout", "0s"]).ok();
}

#[test]
fn wait_prints_the_reasons_when_time_runs_out() {
    let world = World::new();
    world.servers(json!({"typo": {"command": "no-such-command"}}));
    let _gateway = world.serve();
    world.wait_state("typo", "failed");
    let output = world.run(&["wait", "--timeout", "50ms"]);
    assert_eq!(output.code, 1);
    assert_mentions(&(output.stdout + &output.stderr), &["typo", "connect", "no-such-command"]);
}

#[test]
fn events_tell_the_recent_past_and_then_follow() {
    let world = World::new();
    let mock = Mock::stdio(json!({}));
    world.servers(json!({"a": mock.entry()}));
    let _gateway = world.serve();
    world.wait_state("a", "ready");
    let past = world.run(&["events", "--json"]).ok().json_lines();
    assert!(
        past.iter()
            .any(|event| event["kind"] == "state" && event["server"] == "a" && event["state"] == "ready"),
        "{past:?}"
    );
    assert!(past.is_sorted_by_key(|event| event["seq"].as_u64()));

    let (events, reload) = (world.events(), world.spawn(&["wait", "--event", "reload", "--timeout", "50s"]));
    events.stdout.wait_for(r#""ready""#);
    world.servers(json!({}));
    events.stdout.wait_for(r#""reload""#);
    reload.finish().ok();
    world.run(&["wait", "--event", "reload", "--timeout", "0s"]).ok();
}

#[test]
fn readyz_needs_the_required_servers_and_the_quorum() {
    let world = World::new();
    let (required, spare) = (Mock::stdio(json!({"exit": 1})), Mock::stdio(json!({})));
    let servers = json!({"db": required.entry_with(json!({"required": true})), "spare": spare.entry()});
    world.servers(servers.clone());
    let gateway = world.serve();
    let probe = |path| http("GET", &gateway.url(path), &[], "");
    world.wait_state("spare", "ready");
    world.wait_state("db", "failed");
    assert_eq!((probe("/healthz").status, probe("/readyz").status), (200, 503));
    assert_mentions(&probe("/readyz").body, &["db", "handshake", "process_exited"]);

    required.set(json!({"exit": null}));
    world.wait_state("db", "ready");
    assert_eq!(probe("/readyz").status, 200);

    world.config(json!({"mcpServers": servers, "rollcall": {"minReady": 3}}));
    world.run(&["wait", "--event", "reload", "--timeout", "50s"]).ok();
    assert_eq!(probe("/readyz").status, 503);
}

#[test]
fn logs_shows_a_servers_stderr_and_restart_starts_it_anew() {
    let world = World::new();
    let mock = Mock::stdio(json!({"stderr": "first life"}));
    world.servers(json!({"a": mock.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let follower = world.spawn(&["logs", "a", "--follow"]);
    follower.stdout.wait_for("first life");
    assert_mentions(&world.run(&["logs", "a"]).ok().stdout, &["first life"]);

    mock.set(json!({"stderr": "second life"}));
    world.run(&["restart", "a"]).ok();
    follower.stdout.wait_for("second life");
    mock.wait_exited(mock.launch(1));
    assert_eq!(client.call("a__about", json!({}))["result"]["structuredContent"]["pid"], mock.launch(2));

    for command in ["logs", "restart", "refresh"] {
        let output = world.run(&[command, "absent"]);
        assert_ne!(output.code, 0);
        assert_mentions(&output.stderr, &["absent"]);
    }
}

#[cfg(unix)]
#[test]
fn commands_cover_every_gateway_and_clean_a_dead_ones_socket_away() {
    use std::os::unix::fs::FileTypeExt;

    let world = World::new();
    let mock = Mock::stdio(json!({}));
    let gateways = ["first", "second"].map(|name| {
        world.write(name, json!({"mcpServers": {name: mock.entry()}}).to_string());
        let gateway = world.spawn(&["serve", name]);
        Client::stdio(&gateway, Era::Old).open();
        gateway
    });
    let sockets = || {
        world
            .state_files()
            .iter()
            .filter(|file| file.metadata().is_ok_and(|it| it.file_type().is_socket()))
            .count()
    };
    assert_mentions(&world.run(&["status"]).ok().stdout, &["first", "second"]);
    world.run(&["wait", "first", "second", "--timeout", "50s"]).ok();
    assert_eq!(sockets(), 2);

    gateways[0].signal("KILL");
    gateways[0].wait();
    assert!(!world.run(&["status"]).ok().stdout.contains("first"));
    assert_eq!(sockets(), 1);
    gateways[1].finish().ok();
    assert_eq!(sockets(), 0);
}
