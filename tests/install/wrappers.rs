//! A wrapper reads its own entry in its client's file.

use crate::*;

fn edit(world: &World, path: &str, change: impl FnOnce(&mut Value)) {
    let mut file = parsed(world, path);
    change(&mut file);
    world.write(path, format!("{file:#}"));
}

/// A server that starts only if `NEEDED` is `yes`.
fn needy(world: &World, mock: &Mock) -> Value {
    if cfg!(windows) {
        let script = "@if \"%NEEDED%\"==\"yes\" goto run\r\n@echo Error: NEEDED is required 1>&2\r\n@exit 1\r\n:run\r\n@%*\r\n";
        return json!({"command": world.write("needy.cmd", script), "args": [mock_binary(), mock.argument()]});
    }
    let script = r#"[ "$NEEDED" = yes ] || { echo "Error: NEEDED is required" >&2; exit 1; }; exec "$@""#;
    json!({"command": "sh", "args": ["-c", script, "sh", mock_binary(), mock.argument()]})
}

#[test]
fn a_filter_holds_also_if_it_is_added_later() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.write(
        CURSOR,
        json!({"mcpServers": {"-a": mock.entry_with(json!({"excludeTools": ["ec*"]}))}}).to_string(),
    );
    world.run(&["install", "cursor"]).ok();
    let entry = parsed(&world, CURSOR)["mcpServers"]["-a"].take();
    let (_wrapper, client) = launch(&world, &entry);
    assert!(client.tools().contains(&"blob".to_owned()) && !client.tools().contains(&"echo".to_owned()));
    assert!(client.call("echo", json!({}))["result"]["structuredContent"].is_null());

    edit(&world, CURSOR, |file| file["mcpServers"]["-a"]["includeTools"] = json!(["blob"]));
    assert_eq!(launch(&world, &entry).1.tools(), ["blob"]);

    // A filter that cannot be read lets nothing through.
    edit(&world, CURSOR, |file| file["mcpServers"]["-a"]["excludeTools"] = json!("echo"));
    let (_wrapper, client) = launch(&world, &entry);
    assert_mentions(&client.call("blob", json!({})).to_string(), &["excludeTools", "mcp.json:"]);
}

#[test]
fn of_entries_with_one_name_each_wrapper_finds_its_own() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let only = |tool: &str| json!({"mcpServers": {"a": mock.entry_with(json!({"includeTools": [tool]}))}});
    let here = world.path("").components().as_path().to_str().unwrap().to_owned();
    let mut claude = only("none");
    claude["projects"] = json!({"/elsewhere": only("none"), &here: only("echo")});
    world.write(CLAUDE, claude.to_string());
    world.write(".mcp.json", only("blob").to_string());
    world.write(CURSOR, only("none").to_string());
    world.run(&["install", "claude-code", "cursor", "--project"]).ok();
    assert_eq!(
        launch(&world, &parsed(&world, CLAUDE)["projects"][here]["mcpServers"]["a"]).1.tools(),
        ["echo"]
    );
    let shared = &parsed(&world, ".mcp.json")["mcpServers"]["a"];
    assert_eq!(shared["args"][4], ".mcp.json");
    assert_eq!(launch(&world, shared).1.tools(), ["blob"]);
}

#[test]
fn a_wrapper_that_is_not_told_its_file_looks_for_it_and_takes_no_strangers_variables() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let inner = needy(&world, &mock);
    let words = [
        json!(["wrap", "--name", "a", "--state-dir", world.path("state/rollcall"), "--", inner["command"]]),
        inner["args"].clone(),
    ];
    let args: Vec<_> = words.iter().flat_map(|it| it.as_array().unwrap()).collect();
    let bare = json!({"command": rollcall_binary(), "args": args});
    let mut entry = bare.clone();
    (entry["env"], entry["includeTools"]) = (json!({"NEEDED": "yes"}), json!(["echo"]));
    world.write(".mcp.json", json!({"mcpServers": {"a": entry}}).to_string());
    assert_eq!(launch(&world, &entry).1.tools(), ["echo"]);
    let (wrapper, client) = launch(&world, &bare);
    assert_mentions(&client.call("echo", json!({})).to_string(), &["NEEDED is required"]);
    drop(wrapper);
}

#[test]
fn a_lazy_server_starts_at_its_first_call() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.write(CURSOR, json!({"mcpServers": {"a": mock.entry_with(json!({"start": "lazy"}))}}).to_string());
    world.run(&["install", "cursor"]).ok();
    let (_wrapper, client) = launch(&world, &parsed(&world, CURSOR)["mcpServers"]["a"]);
    assert!(client.tools().contains(&"echo".to_owned()));
    world.wait_state("a", "idle");
    assert_eq!(client.call("echo", json!({"n": 1}))["result"]["structuredContent"]["n"], 1);
}

#[test]
fn restart_puts_an_edit_in_force_or_says_that_the_client_must() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.write(CLAUDE, format!("{:#}", json!({"mcpServers": {"a": needy(&world, &mock)}})));
    world.run(&["install", "claude-code"]).ok();
    let (_wrapper, client) = launch(&world, &parsed(&world, CLAUDE)["mcpServers"]["a"]);
    assert_mentions(
        world.wait_state("a", "failed")["failure"]["hint"].as_str().unwrap(),
        &[".claude.json:3"],
    );

    edit(&world, CLAUDE, |file| file["mcpServers"]["a"]["env"] = json!({"NEEDED": "${ONLY_THE_CLIENTS}"}));
    let refused = world.run(&["restart", "a"]);
    assert_eq!(refused.code, 1);
    assert_mentions(&refused.stderr, &["ONLY_THE_CLIENTS", "reconnect a in Claude Code"]);

    edit(&world, CLAUDE, |file| file["mcpServers"]["a"]["env"] = json!({"NEEDED": "yes"}));
    world.run(&["restart", "a"]).ok();
    world.wait_state("a", "ready");
    assert!(client.tools().contains(&"echo".to_owned()));
}

#[test]
fn restart_says_so_when_a_wrappers_entry_cannot_be_found() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let wrapper =
        world.spawn(&["wrap", "--name", "a", "--", mock_binary().to_str().unwrap(), &mock.argument()]);
    Client::stdio(&wrapper, Era::Old).open().tools();
    assert_mentions(&world.run(&["restart", "a"]).ok().stderr, &["once its client reconnects"]);
}

#[test]
fn a_wrapper_says_why_the_keys_of_its_entry_do_not_apply() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.write(CURSOR, json!({"mcpServers": {"a": mock.entry()}}).to_string());
    world.run(&["install", "cursor"]).ok();
    let entry = parsed(&world, CURSOR)["mcpServers"]["a"].take();
    for (text, why) in [("{,", "mcp.json:1:2: not valid JSON"), ("{}", "no wrapper named a")] {
        world.write(CURSOR, text);
        let (wrapper, client) = launch(&world, &entry);
        assert!(client.tools().contains(&"echo".to_owned()));
        assert_mentions(&world.report("a")["warnings"].to_string(), &[why, "do not apply"]);
        wrapper.finish().ok();
    }
}

#[test]
fn a_restart_keeps_what_the_client_has_filled_in() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let mut entry = mock.entry_with(json!({"env": {"ASKED": "${input:key}", "PLAIN": "old", "GONE": "1"}}));
    entry["args"].as_array_mut().unwrap().push(json!("instructions=${userHome}"));
    world.write(".vscode/mcp.json", json!({"servers": {"a": entry}}).to_string());
    world.run(&["install", "vscode", "--project"]).ok();
    let filled =
        read(&world, ".vscode/mcp.json").replace("${input:key}", "typed").replace("${userHome}", "/home");
    // The client starts the entry as it had read it, although the file has changed since.
    edit(&world, ".vscode/mcp.json", |file| file["servers"]["a"]["env"]["PLAIN"] = json!("new"));
    let (_wrapper, client) = launch(&world, &serde_json::from_str::<Value>(&filled).unwrap()["servers"]["a"]);
    let variables = || {
        let env = client.call("about", json!({}))["result"]["structuredContent"]["env"].take();
        json!([env["ASKED"], env["PLAIN"], env["GONE"]])
    };
    assert_eq!(variables(), json!(["typed", "old", "1"]));

    edit(&world, ".vscode/mcp.json", |file| {
        drop(file["servers"]["a"]["env"].as_object_mut().unwrap().remove("GONE"))
    });
    world.run(&["restart", "a"]).ok();
    world.wait_state("a", "ready");
    assert_eq!(variables(), json!(["typed", "new", null]));
}
