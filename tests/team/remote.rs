//! `--gateway URL`, from a machine that has nothing but a token.

use crate::*;

/// A client of Alice that has made one call, and the name of its session.
fn at_work(team: &Team) -> (Client, String) {
    let alice = team.unopened("/mcp?session=review", Era::New, ALICE).open();
    assert_echoes(&alice);
    let sessions = team.remote(OLGA, &["sessions", "--json"]).ok().json();
    assert_eq!(sessions["sessions"][0]["principal"], "alice");
    (alice, text(&sessions["sessions"][0]["id"]).to_owned())
}

#[test]
fn an_operator_sees_servers_sessions_traces_and_calls() {
    let team = Team::start(json!({}));
    at_work(&team);
    for (command, parts) in [
        (&["status"][..], &["notes", "ready"][..]),
        (&["wait", "notes"], &["ready"]),
        (&["tools"], &["echo"]),
        (&["sessions"], &["review", "of alice", "echo"]),
        (&["trace"], &["tools/call", "echo"]),
        (&["calls"], &["notes", "echo", "alice"]),
        (&["calls", "--failed"], &["no such calls"]),
        (&["calls", "--server", "other"], &["no such calls"]),
        (&["calls", "--summary", "--since", "1h"], &["echo", "median"]),
    ] {
        assert_mentions(&team.remote(OLGA, command).ok().stdout, parts);
    }
    for command in
        [&["calls", "--json"][..], &["calls", "--json", "-n", "0"], &["calls", "--json", "--summary"]]
    {
        assert_eq!(team.remote(OLGA, command).json(), team.world.run(command).json());
    }
}

#[test]
fn an_operator_steers_a_users_session_and_takes_a_steer_back() {
    let team = Team::start(json!({}));
    let (alice, session) = at_work(&team);
    team.remote(OLGA, &["steer", &session, "Use production."]).ok();
    team.remote(OLGA, &["steer", &session, "Use staging."]).ok();
    assert_mentions(&team.remote(OLGA, &["steer", "--list"]).stdout, &["Use production.", "Use staging."]);
    assert_mentions(&team.remote(OLGA, &["steer", "--cancel", "1"]).ok().stdout, &["is cancelled"]);

    let result = text_of(&alice.call("notes__echo", json!({"n": 2})));
    assert!(result.contains("Use staging.") && !result.contains("Use production."), "{result}");
    for (command, reason) in [
        (&["steer", "--json", "--cancel", "9"], "unknown_steer"),
        (&["steer", "--json", "x", "Hi"], "unknown_session"),
    ] {
        let refused = team.remote(OLGA, command);
        assert_eq!((refused.code, text(&refused.json()["reason"])), (1, reason));
    }
}

#[test]
fn the_page_shows_and_steers_a_remote_gateway() {
    let team = Team::start(json!({}));
    let (alice, session) = at_work(&team);
    let machine = World::new().env("ROLLCALL_TOKEN", OLGA);
    let ui = machine.spawn(&["ui", "--gateway", &team.gateway.url("/mcp")]);
    let address = ui.stdout.wait_for("http://");
    let (page, token) = address.split_once("/?token=").unwrap();
    let bearer = format!("Bearer {token}");
    let send = |method: &str, path: &str, body: String| {
        http_stream(method, &format!("{page}{path}"), &[("authorization", &bearer)], body)
    };
    let get = |path| send("GET", path, String::new()).answer();
    for (path, part) in [
        ("/v1/tools", "echo"),
        ("/v1/sessions", "review"),
        ("/v1/waterfall", "echo"),
        ("/v1/history", "alice"),
    ] {
        assert_mentions(&get(path).body, &[part]);
    }

    let events = send("GET", "/v1/events", String::new());
    let steer = json!({"session": session, "principal": "alice", "text": "Use staging."});
    assert_eq!(send("POST", "/v1/steers", steer.to_string()).answer().status, 200);
    events.lines.wait_for("steer_accepted");
    assert_mentions(&text_of(&alice.call("notes__echo", json!({}))), &["Use staging."]);

    let id = text(&get("/v1/status").json()[0]["gateway"]).replace('/', "%2F");
    let restart = send("POST", &format!("/gateways/{id}/v1/restart"), json!({"server": "notes"}).to_string());
    assert_eq!(restart.answer().status, 200);
    team.audited(json!({"method": "restart", "user": "olga"}));
}

#[test]
fn each_command_says_why_it_is_not_let_in() {
    let team = Team::start(json!({}));
    let commands: [&[&str]; 8] = [
        &["status"],
        &["sessions"],
        &["steer", "review", "Stop."],
        &["steer", "--cancel", "1"],
        &["trace"],
        &["calls"],
        &["logs", "notes"],
        &["ui"],
    ];
    for command in commands {
        for (token, code, reason) in [
            (ALICE, 1, "user \"alice\" is no operator"),
            ("wrong-token", 1, "ROLLCALL_TOKEN must hold an operator's token"),
            ("", 2, "set ROLLCALL_TOKEN"),
        ] {
            let refused = team.remote(token, command);
            assert_eq!((refused.code, &*refused.stdout), (code, ""), "{command:?}: {refused:#?}");
            assert_mentions(&refused.stderr, &[reason]);
        }
    }
    let with_password = team.gateway.origin.replace("//", "//olga:hunter2@");
    for url in [&with_password, team.gateway.origin.trim_start_matches("http://")] {
        assert_mentions(
            &team.world.run(&["status", "--gateway", url]).stderr,
            &["write the gateway's URL like"],
        );
    }
}

#[test]
fn a_stream_ends_when_its_reader_is_no_longer_an_operator() {
    let team = Team::start(json!({}));
    let machine = World::new().env("ROLLCALL_TOKEN", OLGA);
    let follower = machine.spawn(&["events", "--follow", "--gateway", &team.gateway.origin]);
    follower.stdout.wait_for("notes");
    team.reload(json!({"access": []}));
    follower.wait();
    assert_eq!(team.get("/v1/events", Some(OLGA)).status, 403);
}
