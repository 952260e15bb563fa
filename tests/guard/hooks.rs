//! `rollcall hook`.

use crate::*;

#[test]
fn it_never_fails_the_agent() {
    let world = World::new();
    let huge =
        json!({"hook_event_name": "PostToolUse", "session_id": "s", "tool_response": "x".repeat(5 << 20)});
    let inputs = [
        String::new(),
        "not json".into(),
        "[]".into(),
        "{}".into(),
        at("Unheard", "s").to_string(),
        huge.to_string(),
    ];
    for input in inputs {
        let hook = world.spawn(&["hook", "claude-code"]);
        hook.write(&input);
        assert_eq!(hook.finish().ok().stdout, "", "{input:.80}");
    }
    // To an agent, exit code 2 means "block".
    for args in [&["hook"][..], &["hook", "nobody"], &["hook", "codex", "--unheard-of", "more"]] {
        let output = world.run(args).ok();
        assert!(output.stdout.is_empty() && !output.stderr.is_empty(), "{output:?}");
    }
    assert!(!world.path("state").exists(), "a hook with no gateway leaves nothing behind");
}

#[cfg(unix)]
#[test]
fn it_waits_neither_for_its_input_to_close_nor_for_gateways_that_hang() {
    let (world, _notes) = with_notes(json!({}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    work(&client, "notes__echo", named("s"));
    world.run(&["steer", "s", "even so"]).ok();
    gateway.signal("STOP");
    let _mute =
        std::os::unix::net::UnixListener::bind(world.path("state/rollcall/gateways/mute.sock")).unwrap();
    let hook = world.spawn(&["hook", "codex"]);
    hook.write(at("UserPromptSubmit", "s").to_string());
    assert!(hook.wait().success());
    gateway.signal("CONT");
    assert!(hook.stdout.text().contains("even so"));
    assert!(hook.stderr.text().contains("gateway mute does not answer"));
    assert!(!work(&client, "notes__echo", named("s")).contains("even so"));
}

#[cfg(unix)]
#[test]
fn it_says_nothing_of_a_gateway_that_quits_while_it_is_asked() {
    use std::{io::Read, os::unix::net::UnixListener, path::Path};

    // Closing the listener would not do: a process that another test is launching may have a copy of it.
    let endings: &[fn(&UnixListener, &Path)] = &[
        |_, socket| std::fs::remove_file(socket).unwrap(),
        #[cfg(target_os = "linux")]
        |listener, _| rustix::net::shutdown(listener, rustix::net::Shutdown::Both).unwrap(),
    ];
    for end in endings {
        let world = World::new();
        let socket = world.write("state/rollcall/gateways/quitting", "").with_extension("sock");
        let listener = UnixListener::bind(&socket).unwrap();
        let hook = world.spawn(&["hook", "codex"]);
        hook.write(at("UserPromptSubmit", "s").to_string());
        let asked = listener.incoming().flatten().find(|stream| (&*stream).read(&mut [0]).unwrap() > 0);
        end(&listener, &socket);
        drop(asked);
        assert_eq!(hook.finish().ok().stderr, "");
    }
}

#[test]
fn each_clients_turn_opens_a_run_delivers_and_closes() {
    for (client, prompt, after_tool, stop) in [
        ("claude-code", "UserPromptSubmit", "PostToolUse", "Stop"),
        ("codex", "UserPromptSubmit", "PostToolUse", "Stop"),
        ("gemini", "BeforeAgent", "AfterTool", "AfterAgent"),
    ] {
        let (world, _notes) = with_notes(json!({}));
        let _gateway = world.serve_stdio(Era::Old);
        let hook = |event| hook(&world, client, at(event, "s"));
        assert_eq!(hook(prompt), "");
        world.run(&["steer", "s", "now"]).ok();
        assert!(hook(after_tool).ends_with("now"));
        world.run(&["steer", "s", "next turn"]).ok();
        assert_eq!(hook(stop), "");
        assert_eq!(world.run(&["steer", "s", "refused"]).code, 1);
        assert!(hook(prompt).ends_with("(steer 2): next turn"));
        let late: Vec<_> =
            events(&world, "steer_delivered").iter().map(|event| event["late"] == true).collect();
        assert_eq!(late, [false, true]);
    }
}

#[test]
fn a_steer_that_cannot_be_printed_waits_on() {
    let (world, _notes) = with_notes(json!({}));
    let _gateway = world.serve_stdio(Era::Old);
    hook(&world, "codex", at("UserPromptSubmit", "s"));
    world.run(&["steer", "s", "not lost"]).ok();
    let input = std::fs::File::open(world.write("input.json", at("PostToolUse", "s").to_string())).unwrap();
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    assert!(world.command(&["hook", "codex"]).stdin(input).stdout(closed).output().unwrap().status.success());
    assert!(hook(&world, "codex", at("PostToolUse", "s")).ends_with("not lost"));
}

#[test]
fn a_tool_use_id_ties_a_hook_to_calls_over_http() {
    let (world, _notes) = with_notes(json!({}));
    let gateway = world.serve();
    let client = gateway.client(Era::New);
    for (agent, tool_use) in [(Value::Null, "use-1"), (json!("child"), "use-2")] {
        let input = json!({"hook_event_name": "PreToolUse", "session_id": "s", "agent_id": agent, "tool_use_id": tool_use});
        hook(&world, "claude-code", input);
        client.response(start(
            &client,
            "notes__echo",
            json!({"for": tool_use}),
            json!({"claudecode/toolUseId": tool_use}),
        ));
    }
    let handover = hook(&world, "claude-code", compacted("s"));
    assert!(handover.contains("use-1") && !handover.contains("use-2"), "{handover}");
}

#[test]
fn gemini_has_compacted_only_when_it_was_asked_to() {
    let (world, _notes) = with_notes(json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    work(&client, "notes__echo", json!({}));
    for (trigger, compactions) in [("auto", 0), ("manual", 1)] {
        let input = json!({"hook_event_name": "PreCompress", "session_id": "s", "trigger": trigger});
        assert_eq!(hook(&world, "gemini", input), "");
        assert_eq!(hook(&world, "gemini", at("BeforeAgent", "s")).matches("Handover").count(), compactions);
        assert_eq!(events(&world, "compaction").len(), compactions);
    }
}
