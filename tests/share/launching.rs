//! Who shares a process, and when it starts and ends.

use super::*;

#[test]
fn lists_are_stored_and_simultaneous_first_calls_launch_once() {
    let (world, mock) = (World::new(), Mock::stdio(json!({"instructions": "Be brief."})));
    store_lists(&world, &mock);
    let windows = [(); 5].map(|()| Window::open(&world, &mock));
    for window in &windows {
        assert_eq!(window.greeting["result"]["instructions"], "Be brief.");
        assert!(window.tools().contains(&"echo".into()));
    }
    assert_eq!(mock.events("started").len(), 1);
    assert_mentions(&world.run(&["status"]).ok().stdout, &["idle", "not started"]);

    let calls = windows.each_ref().map(|window| (window, window.start_call("about", json!({}))));
    assert_eq!(calls.map(|(window, id)| pid_in(&window.response(id))), [mock.launch(2); 5]);
    assert_eq!([mock.events("started").len(), mock.received("initialize").len()], [2, 2]);
    assert_mentions(
        &world.run(&["status"]).ok().stdout,
        &["ready", "shared", "test ×5", "5 wrappers share 1 process"],
    );
}

#[test]
fn the_process_outlasts_the_window_that_started_it_and_ends_after_the_last() {
    let (world, mock) = (World::new(), Mock::stdio(json!({"children": 1})));
    let [first, second] = two_windows(&world, &mock, &json!({}));
    let server = first.server();
    first.wrapper.kill();
    assert_eq!(second.server(), server);
    second.wrapper.finish().ok();
    mock.event("child");
    mock.wait_all_exited();
    mock.event("end_of_input");
}

#[test]
fn clients_of_both_eras_share_a_server_of_any() {
    for server_era in ["old", "new", "both"] {
        for eras in [[Era::Old, Era::New], [Era::New, Era::Old]] {
            let (world, mock) = (World::new(), Mock::stdio(json!({"era": server_era})));
            let servers = eras.map(|era| {
                let window = Window::of(&mut wrapper(&world, &mock), era, json!({}));
                (window.server(), window)
            });
            assert_eq!(servers[0].0, servers[1].0, "{server_era} with {eras:?}");
            assert_eq!(servers[0].1.server(), servers[0].0);
        }
    }
}

#[test]
fn what_the_server_could_see_keeps_windows_apart() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let (plain, wrapper) = (Window::open(&world, &mock), || wrapper(&world, &mock));
    let others = [
        Window::of(wrapper().env("DATABASE", "staging"), Era::Old, json!({})),
        Window::of(wrapper().env("DATABASE", "production"), Era::Old, json!({})),
        Window::of(wrapper().current_dir(world.path("home")), Era::Old, json!({})),
        Window::of(wrapper().arg("quiet"), Era::Old, json!({})),
        Window::of(&mut wrapper(), Era::Old, json!({"sampling": {}})),
    ];
    let servers: std::collections::BTreeSet<_> = others.iter().chain([&plain]).map(Window::server).collect();
    assert_eq!(servers.len(), others.len() + 1);
    let about = others[1].call("about", json!({}));
    assert_eq!(about["result"]["structuredContent"]["env"]["DATABASE"], "production");
    let told = mock.received("initialize").into_iter().find(|it| it.pid == others[4].server()).unwrap();
    assert_eq!(told.message["params"]["capabilities"], json!({"sampling": {}}));
}

#[test]
fn the_variables_of_one_window_reach_no_shared_server() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let windows = ["one", "two"].map(|window| {
        let variables = ["TMUX_PANE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_CHILD_NOTES_DIR"];
        let path =
            std::env::join_paths([world.path(format!("codex-arg0{window}")), world.path("bin")]).unwrap();
        let mut wrapper = wrapper(&world, &mock);
        Window::of(wrapper.envs(variables.map(|name| (name, window))).env("PATH", path), Era::Old, json!({}))
    });
    assert_eq!(windows[0].server(), windows[1].server());
    let env = windows[1].call("about", json!({}))["result"]["structuredContent"]["env"].clone();
    assert_eq!([&env["PATH"], &env["TMUX_PANE"]], [&json!(world.path("bin")), &Value::Null]);
}

#[test]
fn a_server_that_keeps_a_conversations_state_is_not_shared() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    for (name, sharing, is_shared) in [
        ("notes", json!("per-session"), false),
        ("browser", json!(null), false),
        ("browser", json!("shared"), true),
    ] {
        let (program, argument) = (mock_binary().to_str().unwrap(), mock.argument());
        let args = ["wrap", "--name", name, "--config", CONFIG, "--shared", "--", program, &argument];
        world.servers(json!({name: {"command": rollcall_binary(), "args": args, "sharing": sharing}}));
        let windows = [(); 2].map(|()| Window::of(&mut world.command(&args), Era::Old, json!({})));
        assert_eq!(windows[0].server() == windows[1].server(), is_shared, "{name} with {sharing}");
    }
}

#[test]
fn without_a_hub_each_window_has_a_process_and_the_reason() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.write("state/rollcall/shared", "a file, where a folder is needed");
    let windows = [(); 2].map(|()| Window::open(&world, &mock));
    assert_ne!(windows[0].server(), windows[1].server());
    assert_mentions(&world.run(&["status"]).ok().stdout, &["is not shared: its hub cannot be reached"]);
}
