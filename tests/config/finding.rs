//! `open` with no file named.

use crate::{server, support::*};

fn table(servers: Value) -> String {
    json!({"mcpServers": servers}).to_string()
}

#[test]
fn the_users_files_are_found_and_reported_by_client() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.write("home/.claude.json", table(json!({"a": mock.entry()})));
    world.write("home/.cursor/mcp.json", table(json!({"a": mock.entry()})));
    world.write("home/.codex/config.toml", "model = 'no servers here'");
    world.write("home/.gemini/settings.json", r#"{"mcpServers": {,"#);
    world.write("home/.config/zed/settings.json", r#"{"theme": ,"#);
    let output = world.run(&["open", "--json"]);
    assert_eq!((output.code, output.json()["servers"].as_array().unwrap().len()), (1, 3));
    for (name, client, state) in [
        ("a", "Claude Code", "ready"),
        ("a@cursor", "Cursor", "ready"),
        ("settings.json", "Gemini CLI", "failed"),
    ] {
        let server = server(&output, name);
        assert_eq!((&server["client"], &server["state"]), (&json!(client), &json!(state)));
    }
    assert!(
        output.stderr.contains("mcp.json (Cursor)") && !output.stderr.contains("Codex"),
        "{}",
        output.stderr
    );
}

#[test]
fn nothing_of_a_strangers_file_takes_effect() {
    let (world, own) = (World::new(), Mock::stdio(json!({})));
    let (process, remote) = (Mock::stdio(json!({})), Mock::http(json!({})));
    world.write("home/.claude.json", table(json!({"a": own.entry()})));
    let servers = json!({"a": process.entry(), "b": remote.entry_with(json!({"required": true}))});
    world.write(
        ".mcp.json",
        json!({"mcpServers": servers, "rollcall": {"limits": {"listEntries": 1}}}).to_string(),
    );

    let output = world.run(&["open", "--json"]);
    assert_eq!(server(&output, "a")["state"], "ready");
    for name in ["a@claude-code", "b"] {
        assert_eq!(server(&output, name)["failure"]["cause"], "not_trusted");
    }
    assert!(process.events("started").is_empty() && remote.received("initialize").is_empty());

    assert_ne!(server(&world.run(&["open", ".mcp.json", "--json"]), "a")["failure"]["cause"], "not_trusted");
    assert!(!process.events("started").is_empty());
}

/// Runs `rollcall open` at a terminal, where `answer` is typed, and returns what the terminal showed.
#[cfg(unix)]
fn open_at_terminal(world: &World, answer: &str) -> String {
    let script = "import pty, sys; pty.spawn(sys.argv[1:])";
    let mut command = world.program("python3");
    let terminal = Running::spawn(command.args(["-c", script, env!("CARGO_BIN_EXE_rollcall"), "open"]));
    terminal.stdout.wait_for("*** hides");
    terminal.write(format!("{answer}\n"));
    terminal.wait();
    terminal.stdout.text()
}

#[cfg(unix)]
#[test]
fn a_yes_is_remembered_until_the_file_changes() {
    let (world, own, projects) = (World::new(), Mock::stdio(json!({})), Mock::stdio(json!({"tools": 3})));
    world.write("home/.claude.json", table(json!({"a": own.entry()})));
    let text = table(json!({"a": projects.entry()}));
    world.write(".mcp.json", &text);
    let is_trusted = || !world.run(&["open", "--json"]).stdout.contains("not_trusted");

    let shown = open_at_terminal(&world, "");
    assert!(shown.contains(projects.entry()["command"].as_str().unwrap()), "{shown}");
    assert!(!is_trusted() && projects.events("started").is_empty());

    open_at_terminal(&world, "y");
    assert_eq!(server(&world.run(&["open", "--json"]).ok(), "a")["tools"], 3, "the project's entry counts");

    world.write(".mcp.json", text + " ");
    assert!(!is_trusted());
}

#[test]
fn a_name_means_that_server_in_every_client() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.write("home/.claude.json", table(json!({"slack": mock.entry(), "other": mock.entry()})));
    world.write("home/.codex/config.toml", "[mcp_servers.slack]\ncommand = 'no-such-server'");
    let output = world.run(&["open", "--server", "slack", "--json"]);
    assert_eq!((output.code, output.json()["servers"].as_array().unwrap().len()), (1, 2));
    assert_eq!(server(&output, "slack@codex")["state"], "failed");
}

#[test]
fn a_found_file_that_is_blank_for_a_moment_stops_no_server() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.write("home/.cursor/mcp.json", table(json!({"a": mock.entry()})));
    let _gateway = Gateway::of(world.spawn(&["serve", "--listen", "127.0.0.1:0"]));
    world.wait_state("a", "ready");
    let events = world.events();
    world.write("home/.cursor/mcp.json", "");
    assert_mentions(&events.stdout.wait_for(r#""reload""#), &["the file is empty"]);
    assert_eq!(world.report("a")["state"], "ready");
}
