//! The audit log.

use crate::*;

#[test]
fn a_call_is_logged_as_the_history_has_it_and_without_its_payload() {
    let team = Team::start(json!({}));
    team.client(Era::Old, ALICE).call("notes__echo", json!({"word": "confidential"}));
    let line = team.audited(json!({"event": "call", "user": "alice", "server": "notes", "tool": "echo"}));
    assert_eq!([&line["outcome"], &line["method"], &line["address"]], ["ok", "tools/call", "127.0.0.1"]);
    assert!(!line.to_string().contains("confidential"));

    for (key, value) in team.remote(OLGA, &["calls", "--json"]).ok().json()["calls"][0].as_object().unwrap() {
        assert_eq!(&line[key], value, "{key}");
    }
    assert_echoes(&team.client(Era::New, TOKEN));
    team.audited(json!({"event": "call", "user": "owner"}));
}

#[test]
fn a_refusal_says_who_what_and_which_rule() {
    let rules = json!([{"users": ["alice"], "tools": ["notes__echo"], "rate": "1/h"}]);
    let team = Team::start(json!({"access": rules}));
    let alice = team.client(Era::New, ALICE);
    assert_echoes(&alice);
    alice.call("notes__echo", json!({}));
    let over_rate = team.audited(json!({"user": "alice", "outcome": "refused", "tool": "echo"}));
    assert_mentions(
        text(&over_rate["error"]),
        &["\"alice\"", "echo", "access rule 1 (mcp.json:", "Try again in"],
    );

    team.client(Era::New, OLGA).call("notes__echo", json!({}));
    let unruled = team.audited(json!({"event": "call", "user": "olga", "outcome": "refused"}));
    assert_mentions(&unruled.to_string(), &["echo", "no access rule"]);

    assert_eq!(team.knock("/mcp/notes", OLGA).status, 404);
    team.audited(json!({"event": "door", "user": "olga", "server": "notes", "outcome": "refused"}));
    team.get("/v1/status", Some(ALICE));
    let no_operator = team.audited(json!({"event": "door", "user": "alice", "target": "/v1/status"}));
    assert_mentions(text(&no_operator["error"]), &["\"operator\": true"]);
}

#[test]
fn no_token_reaches_a_log() {
    let team = Team::start(json!({}));
    team.knock(&format!("/mcp/{ALICE}"), "mistyped-0123456789abcdef");
    team.audited(json!({"event": "door", "user": null, "outcome": "refused"}));
    let logs = fs::read_to_string(team.world.path(AUDIT)).unwrap() + &team.gateway.stderr.text();
    assert!(!logs.contains("0123456789abcdef"), "{logs}");
}

#[test]
fn operators_actions_are_logged_from_afar_and_from_the_machine() {
    let team = Team::start(json!({}));
    assert_echoes(&team.unopened("/mcp?session=review", Era::New, ALICE).open());
    let session = team.remote(OLGA, &["sessions", "--json"]).json()["sessions"][0]["id"].clone();

    team.remote(OLGA, &["steer", text(&session), "Use staging."]).ok();
    let steer =
        team.audited(json!({"event": "operator", "method": "steer", "user": "olga", "outcome": "ok"}));
    assert_eq!([&steer["session"], &steer["target"]], [&session, &json!("1")]);
    assert_mentions(text(&steer["arguments"]), &["Use staging."]);
    team.remote(OLGA, &["steer", "--cancel", "1"]).ok();
    team.audited(json!({"method": "cancel_steer", "user": "olga", "target": "1", "outcome": "ok"}));
    team.remote(OLGA, &["steer", "nobody", "Stop."]);
    let failed = team.audited(json!({"method": "steer", "session": "nobody", "outcome": "failed"}));
    assert_mentions(text(&failed["error"]), &["unknown session"]);

    team.world.run(&["restart", "notes"]).ok();
    team.audited(json!({"method": "restart", "user": "owner", "server": "notes", "address": null}));
    team.reload(json!({"access": []}));
    team.audited(json!({"event": "operator", "method": "config", "outcome": "ok"}));
    team.world.config(config(&team.notes, json!({"acess": []})));
    assert_mentions(
        text(&team.audited(json!({"method": "config", "outcome": "failed"}))["error"]),
        &["acess"],
    );
}

#[test]
fn the_log_survives_being_renamed_removed_and_truncated() {
    let team = Team::start(json!({}));
    let (alice, path) = (team.client(Era::New, ALICE), team.world.path(AUDIT));
    let call = |name: &str| {
        alice.call(name, json!({}));
        team.audited(json!({"tool": name}));
        team.lines_of(AUDIT).len()
    };
    assert_eq!(call("first"), 1);
    fs::rename(&path, team.world.path("log/audit.1")).unwrap();
    assert_eq!(call("second"), 1);
    fs::remove_file(&path).unwrap();
    assert_eq!(call("third"), 1);
    fs::write(&path, "").unwrap();
    assert_eq!(call("fourth"), 1);
    assert_eq!(team.lines_of("log/audit.1").len(), 1);
}

#[cfg(unix)]
#[test]
fn rotation_under_load_and_a_shutdown_lose_no_line() {
    let team = Team::start(json!({}));
    let alice = team.client(Era::New, ALICE);
    for n in 0..200 {
        alice.call("notes__echo", json!({"n": n}));
        if n % 20 == 0 {
            // There is no file if nothing has been written since the last turn.
            let _ = fs::rename(team.world.path(AUDIT), team.world.path(format!("log/audit.{n}")));
        }
    }
    team.gateway.signal("TERM");
    team.gateway.wait();
    let files = fs::read_dir(team.world.path("log")).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(files.map(|file| fs::read_to_string(file).unwrap().lines().count()).sum::<usize>(), 200);
}

#[test]
fn a_log_that_cannot_be_written_fails_readyz_and_its_lines_wait() {
    let (world, notes) = prepare(json!({}));
    fs::remove_dir(world.path("log")).unwrap();
    let team = Team { gateway: world.serve(), notes, world };
    assert_mentions(&team.gateway.stderr.wait_for("cannot be written"), &["audit.jsonl", "/readyz fails"]);
    assert_echoes(&team.client(Era::New, ALICE));
    let readiness = team.get("/readyz", None);
    assert_eq!((readiness.status, readiness.json()), (503, json!({"ready": false, "audit": "failing"})));
    assert_mentions(&team.remote(OLGA, &["status"]).stdout, &["audit.jsonl cannot be written"]);

    fs::create_dir(team.world.path("log")).unwrap();
    team.gateway.stderr.wait_for("can be written again");
    assert_eq!(team.get("/readyz", None).status, 200);
    team.audited(json!({"user": "alice", "tool": "echo", "outcome": "ok"}));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_fails_readyz_and_a_new_file_takes_the_lines() {
    let team = Team::start(json!({"audit": "/dev/full"}));
    assert_echoes(&team.client(Era::New, ALICE));
    team.gateway.stderr.wait_for("No space left on device");
    assert_eq!(team.get("/readyz", None).status, 503);
    team.reload(json!({}));
    team.audited(json!({"user": "alice", "tool": "echo"}));
}

#[test]
fn half_a_line_from_a_crash_does_not_spoil_the_next() {
    let (world, _notes) = prepare(json!({}));
    world.write(AUDIT, "{\"time\":");
    let (gateway, client) = world.serve_stdio(Era::Old);
    assert_echoes(&client);
    gateway.finish().ok();
    let log = fs::read_to_string(world.path(AUDIT)).unwrap();
    let (half, next) = log.split_once('\n').unwrap();
    assert_eq!((half, text(&serde_json::from_str::<Value>(next).unwrap()["tool"])), ("{\"time\":", "echo"));
}

#[test]
fn a_command_that_only_tries_the_servers_writes_no_log() {
    let (world, _notes) = prepare(json!({}));
    world.run(&["open", CONFIG]).ok();
    assert!(!world.path(AUDIT).exists());
}
