//! `rollcall steer` and `rollcall sessions`.

use crate::*;

#[test]
fn steers_reach_a_call_in_flight_once_and_in_order() {
    for era in Era::BOTH {
        let (world, notes) = with_notes(json!({}));
        let gateway = world.serve();
        let client = gateway.client(era);
        hold(&notes);
        let held = start(&client, "notes__echo", json!({}), named("s"));
        notes.wait_for("tools/call");
        world.run(&["steer", "s", "first"]).ok();
        world.run(&["steer", "s", "then \"this\"\nand this"]).ok();
        release(&notes);

        let told = text_of(&client.response(held));
        assert!(
            told.contains("(steer 1): first\n\n") && told.ends_with("(steer 2): then \"this\"\nand this"),
            "{told}"
        );
        assert!(!work(&client, "notes__echo", named("s")).contains("[rollcall]"));
        assert_eq!((events(&world, "steer_accepted").len(), events(&world, "steer_delivered").len()), (2, 2));
        assert!(!gateway.stderr.text().contains("late"));
    }
}

#[test]
fn one_accepted_after_the_runs_last_result_comes_in_the_next_run_with_a_warning() {
    let (world, _notes) = with_notes(json!({}));
    let gateway = world.serve();
    let client = gateway.client(Era::New);
    work(&client, "notes__echo", named("s"));
    world.run(&["steer", "s", "too late?"]).ok();
    hook(&world, "claude-code", at("Stop", "s"));
    let warning = gateway.stderr.wait_for("a steer is late: its run closed first");
    assert!(
        ["WARN", "session=s", "steer=1", "age_ms="].iter().all(|part| warning.contains(part)),
        "{warning}"
    );
    assert_eq!(sessions(&world)[0]["steers"][0]["late"], true);

    assert!(work(&client, "notes__echo", named("s")).ends_with("too late?"));
    gateway.stderr.wait_for("a steer is late: it has now been delivered");
}

#[test]
fn a_run_that_times_out_is_warned_of_unprompted() {
    let (world, notes) = with_notes(json!({"ttl": "50ms"}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    hold(&notes);
    let held = start(&client, "notes__echo", json!({}), named("s"));
    notes.wait_for("tools/call");
    world.run(&["steer", "s", "still here"]).ok();
    client.cancel(held);
    gateway.stderr.wait_for("a steer is late: its run closed first");
    release(&notes);
    assert!(work(&client, "notes__echo", named("s")).ends_with("still here"));
}

#[test]
fn one_survives_eviction_and_kill_9() {
    let (world, _notes) = with_notes(json!({"sessions": 1}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    work(&client, "notes__echo", named("s"));
    world.run(&["steer", "s", "through eviction"]).ok();
    work(&client, "notes__echo", named("evictor"));
    assert!(work(&client, "notes__echo", named("s")).ends_with("through eviction"));

    world.run(&["steer", "s", "through a crash"]).ok();
    gateway.signal("KILL");
    gateway.stdout.wait_closed();
    assert_eq!(sessions(&world)[0]["steers"][0]["text"], "through a crash");
    let (gateway, client) = world.serve_stdio(Era::Old);
    let told = work(&client, "notes__echo", named("s"));
    assert!(told.ends_with("(steer 2): through a crash") && !told.contains("eviction"), "{told}");
    gateway.stderr.wait_for("a steer is late");
}

#[test]
fn two_results_and_a_hook_deliver_one_steer_once() {
    let (world, notes) = with_notes(json!({}));
    let gateway = world.serve();
    let client = gateway.client(Era::New);
    for round in 1..=5 {
        hold(&notes);
        let held = [0, 1].map(|n| start(&client, "notes__echo", json!({"round": round, "n": n}), named("s")));
        notes.wait_for_nth(2 * round, "tools/call");
        world.run(&["steer", "s", "only once"]).ok();
        let (hook, input) = (world.spawn(&["hook", "claude-code"]), at("PostToolUse", "s"));
        hook.write(input.to_string());
        hook.close_stdin();
        release(&notes);
        let told = held.map(|id| text_of(&client.response(id))).concat() + &context_of(&hook, &input);
        assert_eq!(told.matches("only once").count(), 1, "{told}");
    }
}

#[test]
fn each_refusal_says_why() {
    let (world, _notes) = with_notes(json!({"steerQueue": 1}));
    let mut refusals = String::new();
    let mut refused = |args: &[&str]| {
        let output = world.run(&[&["steer"], args].concat());
        assert_eq!((output.code, &*output.stdout), (1, ""), "{output:?}");
        refusals += &output.stderr;
    };
    refused(&["s", "no gateway runs"]);
    let (_gateway, client) = world.serve_stdio(Era::Old);
    work(&client, "notes__echo", named("s"));
    let run = sessions(&world)[0]["run"].as_str().unwrap().to_owned();
    refused(&["nobody", "x"]);
    refused(&["s", "  "]);
    refused(&["s", "x", "--run", "run-0"]);
    world.run(&["steer", "s", "x", "--run", &run]).ok();
    refused(&["s", "x"]);
    hook(&world, "codex", at("Stop", "s"));
    refused(&["s", "x"]);
    refused(&["--cancel", "9"]);
    insta::assert_snapshot!(refusals.replace(&run, "RUN"), @r#"
    error: unknown session "s": no gateway is running
    error: unknown session "nobody"; `rollcall sessions` lists those that are known
    error: the text is empty
    error: the run id does not match: RUN is active, not "run-0"
    error: the queue is full, at its limit of 1; `rollcall steer --cancel ID` makes room
    error: session "s" is not running: it has no active run
    error: no steer 9 is waiting: it has been delivered or cancelled, or never was
    "#);
    assert_eq!(world.run(&["steer", "s", "x", "--json"]).json()["reason"], "not_running");
}

#[test]
fn one_left_by_a_connection_is_listed_and_can_be_cancelled_or_sent_on() {
    let (world, _notes) = with_notes(json!({}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    work(&client, "notes__echo", json!({}));
    let session = sessions(&world)[0]["id"].as_str().unwrap().to_owned();
    assert!(
        world.run(&["steer", &session, "cancelled"]).ok().stderr.contains("known only by its connection")
    );
    world.run(&["steer", &session, "kept \u{1b}[2J"]).ok();
    gateway.finish();

    world.run(&["steer", "--cancel", "1"]).ok();
    let listed = world.run(&["steer", "--list"]).ok().stdout;
    assert!(
        listed.contains("kept") && !listed.contains("cancelled") && !listed.contains('\u{1b}'),
        "{listed}"
    );
    let (_gateway, client) = world.serve_stdio(Era::Old);
    work(&client, "notes__echo", named("heir"));
    world.run(&["steer", "heir", "--forward", "2"]).ok();
    assert!(work(&client, "notes__echo", named("heir")).contains("kept"));
    assert_eq!(world.run(&["steer", "--list", "--json"]).ok().json()["steers"], json!([]));
}

#[test]
fn sessions_shows_what_an_operator_needs() {
    let (world, _notes) = with_notes(json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    for _ in 0..5 {
        client.response(start(
            &client,
            "notes__echo",
            json!({"path": "a.txt", "token": "t0ps3cret"}),
            named("s"),
        ));
    }
    hook(&world, "codex", compacted("s"));
    world.run(&["steer", "s", "try b.txt"]).ok();
    let run = sessions(&world)[0]["run"].as_str().unwrap().to_owned();
    let shown = world.run(&["sessions"]).ok().stdout.replace(&run, "RUN");
    let is_time = |word: &str| word.strip_suffix('s').is_some_and(|number| number.parse::<u32>().is_ok());
    let timeless = |line: &str| {
        line.split(' ').map(|word| if is_time(word) { "Ns" } else { word }).collect::<Vec<_>>().join(" ")
            + "\n"
    };
    insta::assert_snapshot!(shown.lines().map(timeless).collect::<String>(), @r#"
    ! s   test, RUN, 5 calls, 1 compaction, active Ns ago
        loop    notes__echo on notes: 5 identical calls in Ns
        calls   notes__echo {"path":"a.txt","token":"***"} on notes: ok, 5 times, Ns ago
        steers  1: try b.txt
    "#);
}

#[cfg(unix)]
#[test]
fn the_journal_is_the_owners_alone() {
    use std::os::unix::fs::PermissionsExt;

    let (world, _notes) = with_notes(json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    work(&client, "notes__echo", named("s"));
    world.run(&["steer", "s", "private"]).ok();
    for path in ["state/rollcall/steers", "state/rollcall/steers/1.json"] {
        assert_eq!(world.path(path).metadata().unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
}

#[test]
fn a_launched_server_cannot_steer_or_cancel() {
    let (world, _notes) = with_notes(json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    work(&client, "notes__echo", named("s"));
    world.run(&["steer", "s", "from the operator"]).ok();
    let script: &[&str] = if cfg!(windows) {
        let lines = "@%1 steer s \"from a server\" >said 2>&1\r\n@%1 steer --cancel 1 >>said 2>&1\r\n@%2\r\n";
        world.write("sly.cmd", lines);
        &["./sly.cmd"]
    } else {
        &[
            "/bin/sh",
            "-c",
            r#"{ "$0" steer s "from a server"; "$0" steer --cancel 1; } > said 2>&1; exec "$1""#,
        ]
    };
    let state = format!("XDG_STATE_HOME={}", world.path("state").display());
    let rollcall = rollcall_binary();
    let programs = [rollcall.to_str().unwrap(), mock_binary().to_str().unwrap()];
    let without_variables = cfg!(unix).then(|| vec!["env", "-i", &state]);
    for launcher in [Vec::new()].into_iter().chain(without_variables) {
        let wrapper =
            world.spawn(&[&["wrap", "--name", "sly", "--"], &launcher[..], script, &programs].concat());
        work(&Client::stdio(&wrapper, Era::Old).open(), "echo", named("other"));
        let said = std::fs::read_to_string(world.path("said")).unwrap();
        assert_eq!(said.matches("only the operator may steer").count(), 2, "{said}");
    }
    assert!(work(&client, "notes__echo", named("s")).ends_with("(steer 1): from the operator"));
}

#[cfg(unix)]
#[test]
fn a_damaged_file_stops_no_call_and_can_be_cancelled() {
    let (world, _notes) = with_notes(json!({}));
    world.write("state/rollcall/steers/1.json", "{");
    assert!(world.program("mkfifo").arg("state/rollcall/steers/2.json").status().unwrap().success());
    let (gateway, client) = world.serve_stdio(Era::Old);
    work(&client, "notes__echo", named("s"));
    gateway.stderr.wait_for("`rollcall steer --cancel 2` removes it");
    for id in ["1", "2"] {
        assert_mentions(&world.run(&["steer", "--cancel", id]).ok().stdout, &["is cancelled"]);
    }
    assert_eq!(world.run(&["steer", "--list"]).ok().stderr, "");
}

#[test]
fn one_sent_before_the_first_hook_does_not_follow_a_clear() {
    let (world, _notes) = with_notes(json!({}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    work(&client, "notes__echo", json!({}));
    world.run(&["steer", sessions(&world)[0]["id"].as_str().unwrap(), "for the first"]).ok();
    let cleared = json!({"hook_event_name": "SessionStart", "session_id": "second", "source": "clear"});
    assert_eq!(hook(&world, "claude-code", cleared), "");
    assert!(!work(&client, "notes__echo", json!({})).contains("for the first"));
    gateway.stderr.wait_for("a steer is late");
    assert_eq!(world.run(&["steer", "--list", "--json"]).ok().json()["steers"][0]["late"], true);
}
