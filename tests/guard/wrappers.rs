//! The wrappers that one agent started are one session. The test's process is that agent.

use crate::*;

fn wrap(world: &World, name: &str, program: &str) -> (Running, Client) {
    let process = world.spawn(&["wrap", "--name", name, "--", program]);
    let client = Client::stdio(&process, Era::Old).open();
    (process, client)
}

fn two_wrappers(world: &World) -> [(Running, Client); 2] {
    ["files", "notes"].map(|name| wrap(world, name, mock_binary().to_str().unwrap()))
}

#[test]
fn a_steer_comes_on_the_next_result_of_whichever_wrapper() {
    let world = World::new();
    let [(_a, files), (_b, notes)] = two_wrappers(&world);
    work(&files, "echo", json!({}));
    work(&notes, "echo", json!({}));
    let [session] = &sessions(&world)[..] else { panic!("{:?}", sessions(&world)) };
    assert_eq!((&session["calls"], session["recent"].as_array().unwrap().len()), (&json!(2), 2));

    let (id, run) = (session["id"].as_str().unwrap(), session["run"].as_str().unwrap());
    for (first, second) in [(&files, &notes), (&notes, &files)] {
        world.run(&["steer", id, "only once", "--run", run]).ok();
        assert!(work(first, "echo", json!({})).ends_with("only once"));
        assert!(!work(second, "echo", json!({})).contains("only once"));
    }
    assert_eq!(events(&world, "steer_accepted").len(), 2);
    assert!(events(&world, "steer_delivered").iter().all(|event| event["late"] == false));
}

#[test]
fn one_handover_covers_them_all_by_hook_or_by_result() {
    for by_hook in [true, false] {
        let world = World::new();
        let [(_a, files), (_b, notes)] = two_wrappers(&world);
        let holding = |messages: u32| json!({"rollcall/messages": messages});
        work(&files, "echo", holding(40));
        work(&notes, "echo", holding(42));

        let handover = if by_hook {
            hook(&world, "claude-code", compacted("s"))
        } else {
            work(&files, "echo", holding(5))
        };
        assert_eq!(
            ["Handover", "on files", "on notes"].map(|part| handover.matches(part).count()),
            [1; 3],
            "{handover}"
        );
        for client in [&notes, &files] {
            assert!(!work(client, "echo", holding(6)).contains("Handover"));
        }
        assert_eq!(events(&world, "compaction").len(), 1);
        assert_eq!(
            sessions(&world).iter().map(|session| session["compactions"].clone()).collect::<Vec<_>>(),
            [1]
        );
    }
}

#[test]
fn the_session_start_hook_says_which_servers_are_missing_and_why() {
    let world = World::new();
    let _working = wrap(&world, "files", mock_binary().to_str().unwrap());
    let _broken = wrap(&world, "github", "no-such-server");
    world.run(&["wait", "github", "--state", "failed"]).ok();
    let context = hook(&world, "claude-code", at("SessionStart", "s"));
    assert!(
        ["\"github\" is missing", "command_not_found", "no-such-server"]
            .iter()
            .all(|part| context.contains(part)),
        "{context}"
    );
    assert!(!context.contains("files"), "{context}");
    assert_eq!(hook(&world, "claude-code", at("UserPromptSubmit", "s")), "");
}

#[test]
fn a_wrapper_that_its_agent_gave_up_on_leaves_the_reason_for_the_next_hook() {
    let world = World::new();
    let give_up = || {
        let (wrapper, _client) = wrap(&world, "github", "no-such-server");
        world.wait_state("github", "failed");
        wrapper.finish();
    };
    give_up();
    assert!(hook(&world, "codex", at("PostToolUse", "s")).contains("command_not_found"));
    assert_eq!(hook(&world, "codex", at("PostToolUse", "s")), "");

    give_up();
    let _mended = wrap(&world, "github", mock_binary().to_str().unwrap());
    assert_eq!(hook(&world, "codex", at("PostToolUse", "s")), "");
}

#[cfg(unix)]
#[test]
fn another_agents_wrapper_is_not_confused_with_them_but_a_shell_hides_no_hook() {
    let world = World::new();
    let (rollcall, mock) = (env!("CARGO_BIN_EXE_rollcall"), mock_binary().to_str().unwrap());
    let (_ours, ours) = wrap(&world, "ours", mock);
    // The `:` keeps the shell alive, as the parent.
    let through_shell = |args: &[&str]| {
        Running::spawn(world.program("sh").args(["-c", "\"$@\"; :", "sh", rollcall]).args(args))
    };
    let other_agent = through_shell(&["wrap", "--name", "theirs", "--", mock]);
    let theirs = Client::stdio(&other_agent, Era::Old).open();
    work(&ours, "echo", json!({}));
    work(&theirs, "echo", json!({}));

    let hook = through_shell(&["hook", "codex"]);
    hook.write(compacted("s").to_string());
    let handover = context_of(&hook, &compacted("s"));
    assert!(handover.contains("on ours") && !handover.contains("on theirs"), "{handover}");
    assert_eq!(sessions(&world).len(), 2);
    world.run(&["steer", "s", "for us"]).ok();
    assert!(!work(&theirs, "echo", json!({})).contains("for us"));
    assert!(work(&ours, "echo", json!({})).ends_with("for us"));
    other_agent.finish();
}

/// Windows' `cmd` stays between a client and each of its servers, as Claude Desktop's `disclaimer` does on macOS.
/// A link cannot give a shell that name there, where a process is called after the file that it runs.
#[cfg(not(target_os = "macos"))]
#[test]
fn a_go_between_does_not_part_an_agents_wrappers() {
    let world = World::new();
    let (program, args): (std::path::PathBuf, &[&str]) = match cfg!(windows) {
        true => ("cmd".into(), &["/d", "/c"]),
        false => (world.path("disclaimer"), &["-c", "\"$@\"; :", "sh"]),
    };
    #[cfg(unix)]
    std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
    let wrappers = ["files", "notes"].map(|name| {
        let mut command = world.program(&program);
        command.args(args).arg(rollcall_binary()).args(["wrap", "--name", name, "--"]).arg(mock_binary());
        let process = Running::spawn(&mut command);
        work(&Client::stdio(&process, Era::Old).open(), "echo", json!({}));
        process
    });
    assert_eq!(sessions(&world).iter().map(|session| &session["calls"]).collect::<Vec<_>>(), [2]);
    drop(wrappers.map(|process| process.finish()));
}
