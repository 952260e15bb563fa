//! The hub or the server ends, hangs or is replaced.

use super::*;

fn hub(world: &World) -> u32 {
    world.report(NAME)["hub_pid"].as_u64().unwrap().try_into().unwrap()
}

/// Has each window start a call that the server holds, and gives their answers after `mishap`.
fn answers_after(windows: &[Window; 2], mock: &Mock, mishap: impl FnOnce()) -> [String; 2] {
    let before = mock.received("tools/call").len();
    let calls = windows.each_ref().map(|window| (window, window.start_call("hold", json!({}))));
    mock.wait_for_nth(before + 2, "tools/call");
    mishap();
    calls.map(|(window, id)| text_of(&window.response(id)))
}

#[track_caller]
fn assert_share_another(windows: &[Window; 2], mock: &Mock, old: u32) {
    let new = windows[0].server();
    assert!(new != old && windows[1].server() == new);
    mock.wait_exited(old);
}

#[test]
fn a_killed_hub_fails_the_calls_with_the_reason_and_leaves_no_orphan() {
    let (world, mock) = (World::new(), Mock::stdio(json!({"stubborn": true, "children": 1})));
    let windows = two_windows(&world, &mock, &json!({}));
    let (server, hub, child) =
        (windows[0].server(), hub(&world), mock.event("child")["pid"].as_u64().unwrap());
    for answer in answers_after(&windows, &mock, || kill(hub)) {
        assert_mentions(&answer, &[&format!("the hub that held the shared process (pid {hub}) has ended")]);
    }
    assert_share_another(&windows, &mock, server);
    mock.wait_exited(child.try_into().unwrap());
}

#[test]
fn the_next_call_works_however_often_the_hub_is_killed() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let windows = two_windows(&world, &mock, &json!({}));
    for _ in 0..8 {
        let server = windows[0].server();
        answers_after(&windows, &mock, || kill(hub(&world)));
        assert_share_another(&windows, &mock, server);
    }
}

#[test]
fn a_crash_reaches_every_window_and_is_remembered_while_the_server_is_not_started() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let windows = two_windows(&world, &mock, &json!({}));
    let server = windows[0].server();
    let crash = || _ = windows[0].start_call("exit", json!({"code": 7, "stderr": "the disk is full"}));
    for answer in answers_after(&windows, &mock, crash) {
        assert_mentions(&answer, &["exited with code 7", "the disk is full"]);
    }
    assert_share_another(&windows, &mock, server);
    windows.iter().for_each(|window| drop(window.wrapper.finish()));

    let later = Window::open(&world, &mock);
    later.tools();
    assert_mentions(&world.run(&["status"]).ok().stdout, &["not started", " ago", "exited with code 7"]);
    assert_eq!(world.report(NAME)["last_failure"]["failure"]["cause"], "process_exited");
}

#[test]
fn a_server_that_cannot_start_has_the_failure_that_it_has_unshared() {
    let world = World::new();
    let mock = mock_binary().to_str().unwrap();
    for command in [&["no-such-program"][..], &[mock, "stderr=Error: GITHUB_TOKEN is required", "exit=1"]] {
        let [plain, shared] = [&["--"][..], &["--shared", "--"]].map(|flags| {
            let args = [&["wrap", "--name", NAME], flags, command].concat();
            let window = Window::of(&mut world.command(&args), Era::Old, json!({}));
            let failure = world.wait_state(NAME, "failed")["failure"].clone();
            window.wrapper.finish();
            ["stage", "cause", "finding", "message", "hint"].map(|key| failure[key].clone())
        });
        assert_eq!(plain, shared);
    }
}

#[test]
fn restart_replaces_the_process_for_all() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let windows = two_windows(&world, &mock, &json!({}));
    let server = windows[0].server();
    for answer in answers_after(&windows, &mock, || drop(world.run(&["restart", NAME]).ok())) {
        assert_mentions(&answer, &["restart"]);
    }
    assert_share_another(&windows, &mock, server);
}

#[test]
fn restart_replaces_a_process_that_hangs_in_its_handshake() {
    let (world, mock) = (World::new(), Mock::stdio(json!({"hold": ["initialize"]})));
    let (program, argument) = (mock_binary().to_str().unwrap(), mock.argument());
    let args = ["wrap", "--name", NAME, "--shared", "--connect-timeout", "3s", "--", program, &argument];
    let windows = [(); 2].map(|()| Window::of(&mut world.command(&args), Era::Old, json!({})));
    mock.wait_for("initialize");
    assert_eq!(world.wait_state(NAME, "failed")["failure"]["cause"], "timeout");
    world.run(&["restart", NAME]).ok();
    mock.wait_exited(mock.launch(1));
    mock.set(json!({"hold": []}));
    world.run(&["wait", NAME, "--timeout", "50s"]).ok();
    assert_share_another(&windows, &mock, mock.launch(1));
}

/// Windows lets nobody remove a program that runs.
#[test]
#[cfg(unix)]
fn calls_work_after_the_program_was_replaced_or_removed() {
    use std::fs;

    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let program = world.path("rollcall");
    // By another process, since no thread of this one may have the file open for writing when it is run.
    let install =
        || assert!(Command::new("cp").arg(rollcall_binary()).arg(&program).status().unwrap().success());
    install();
    let windows = [(); 2].map(|()| {
        Window::of(world.program(&program).args(wrapper(&world, &mock).get_args()), Era::Old, json!({}))
    });
    let server = windows.each_ref().map(Window::server)[0];
    fs::remove_file(&program).unwrap();
    install();
    assert_eq!(windows[1].server(), server);
    answers_after(&windows, &mock, || kill(hub(&world)));
    assert_share_another(&windows, &mock, server);

    fs::remove_file(&program).unwrap();
    answers_after(&windows, &mock, || kill(hub(&world)));
    assert_ne!(windows[0].server(), windows[1].server());
}
