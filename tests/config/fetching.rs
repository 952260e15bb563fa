//! Secrets that come from files, pipes and commands.

use std::{fs, path::PathBuf, thread};

use crate::{server, support::*};

/// An entry that starts `mock` only if its variable `TOKEN` is `expected`.
fn checking(mock: &Mock, expected: &str, more: Value) -> Value {
    let mut entry = mock.entry_with(more);
    let script = format!(r#"test "$TOKEN" = {expected} && exec "$0" "$@"; echo "got $TOKEN" >&2; exit 1"#);
    let mut args = vec![json!("-c"), json!(script), entry["command"].take()];
    args.extend(entry["args"].as_array().unwrap().clone());
    (entry["command"], entry["args"]) = (json!("sh"), json!(args));
    entry
}

fn pipe(world: &World, name: &str) -> PathBuf {
    assert!(world.program("mkfifo").arg(name).status().unwrap().success());
    world.path(name)
}

#[test]
fn a_pipe_is_read_once_for_all_and_a_silent_one_fails_its_own_server() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let (fed, _) = (pipe(&world, "fed"), pipe(&world, "silent"));
    let writer = thread::spawn(move || fs::write(fed, "OTHER=1\rTOKEN=piped\r"));
    let from_pipe = checking(&mock, "piped", json!({"envFile": "fed"}));
    let silent = mock.entry_with(json!({"envFile": "silent", "connectTimeout": "200ms"}));
    world.servers(json!({"silent": silent, "one": from_pipe, "two": from_pipe}));

    let report = world.run(&["open", CONFIG, "--json"]);
    assert_eq!([&server(&report, "one")["state"], &server(&report, "two")["state"]], ["ready", "ready"]);
    assert_mentions(&server(&report, "silent")["failure"].to_string(), &["it is a pipe", "200ms"]);
    writer.join().unwrap().unwrap();
}

#[test]
fn a_reload_keeps_the_text_of_a_pipe_that_was_written_once() {
    let (world, mock, added) = (World::new(), Mock::stdio(json!({})), Mock::stdio(json!({})));
    let fed = pipe(&world, "fed");
    let writer = thread::spawn(move || fs::write(fed, "TOKEN=piped"));
    let entry = checking(&mock, "piped", json!({"envFile": "fed"}));
    world.servers(json!({"a": entry}));
    let _gateway = world.serve();
    world.wait_state("a", "ready");
    writer.join().unwrap().unwrap();

    let events = world.events();
    world.servers(json!({"a": entry, "b": added.entry()}));
    events.stdout.wait_for("added b");
    assert_eq!((&world.report("a")["state"], mock.events("started").len()), (&json!("ready"), 1));
}

#[test]
fn a_file_and_a_command_give_a_secret_or_a_reason() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.write("token", "quince-jam\n");
    world.write("vault", "echo 'the vault is locked' >&2; exit 3");
    let with = |token: &str| checking(&mock, "$(cat token)", json!({"env": {"TOKEN": token}}));
    let echoing =
        |token: &str| json!({"command": "sh", "args": ["-c", "echo \"got $0\" >&2; exit 1", token]});
    let stuck = json!({"command": "true", "args": ["${command:sleep 600}"], "connectTimeout": "200ms"});
    world.servers(json!({
        "file": with("${file:token}"), "command": with("${command:cat 'token'}"), "echo": echoing("${command:echo plum tart}"),
        "locked": with("${command:sh vault}"), "absent": with("${file:absent}"), "stuck": stuck,
    }));

    let report = world.run(&["open", CONFIG, "--json"]);
    assert_eq!([&server(&report, "file")["state"], &server(&report, "command")["state"]], ["ready", "ready"]);
    for (name, reason) in [
        ("echo", "got ***"),
        ("locked", "the vault is locked"),
        ("absent", "cannot read"),
        ("stuck", "within 200ms"),
    ] {
        assert_mentions(&server(&report, name)["failure"].to_string(), &[reason]);
    }
}

#[test]
fn no_command_runs_for_a_server_that_is_off_or_untrusted() {
    let world = World::new();
    let entry =
        json!({"command": "rollcall", "args": ["wrap", "--name", "a", "--", "true", "${command:touch ran}"]});
    world.write(".mcp.json", json!({"mcpServers": {"a": entry}}).to_string());
    world.servers(json!({"off": {"url": "${command:touch ran}", "disabled": true}}));
    world.run(&["open"]);
    world.run(&["open", CONFIG]);
    assert!(!world.path("ran").exists());
    world.run(&["open", ".mcp.json"]);
    assert!(world.path("ran").exists());
}

#[test]
fn a_dry_run_runs_no_command() {
    let world = World::new();
    world.servers(json!({"a": {"url": "${command:touch ran}"}}));
    assert_eq!(server(&world.run(&["open", CONFIG, "--dry-run", "--json"]), "a")["state"], "idle");
    assert!(!world.path("ran").exists());
}

#[test]
fn a_gateway_gives_a_credential_only_to_the_servers_that_name_it() {
    let (world, mock) = (World::new().env("TOKEN", "for-billing"), Mock::stdio(json!({})));
    let billing = checking(&mock, "for-billing", json!({"env": {"TOKEN": "${TOKEN}"}}));
    world.servers(
        json!({"billing": billing, "other": {"command": "sh", "args": ["-c", "env > next && mv next seen"]}}),
    );
    let _gateway = world.serve();
    world.wait_state("billing", "ready");
    world.events().stdout.wait_for("process_exited");
    let seen = fs::read_to_string(world.path("seen")).unwrap();
    assert!(seen.contains("HOME=") && !seen.contains("for-billing"), "{seen}");
}

#[test]
fn a_wrapper_fetches_for_a_credential_and_not_for_any_inherited_text() {
    let world = World::new().env("TOKEN", "${command:echo fetched}").env("TITLE", "${command:touch ran}");
    let (mock, mut command) = (Mock::stdio(json!({})), world.command(&["wrap", "--name", "a", "--", "sh"]));
    let entry = checking(&mock, "fetched", json!({}));
    command.args(entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    let wrapper = Running::spawn(&mut command);
    Client::stdio(&wrapper, Era::Old).open().request("tools/list", json!({}));
    assert!(!mock.received("tools/list").is_empty() && !world.path("ran").exists());
}

#[test]
fn a_headers_helper_gives_its_headers_or_a_warning() {
    let (world, mock) = (World::new(), Mock::http(json!({})));
    let helper = r#"printf '{"Authorization": "Bearer minted-for-%s"}' "$CLAUDE_CODE_MCP_SERVER_NAME""#;
    let with = |helper: &str| mock.entry_with(json!({"type": "http", "headersHelper": helper}));
    world.write(".mcp.json", json!({"mcpServers": {"a": with(helper), "b": with("echo no")}}).to_string());
    let report = world.run(&["open", ".mcp.json", "--json"]);
    assert!(
        mock.received("tools/list").iter().any(|it| it.headers["authorization"] == "Bearer minted-for-a")
    );
    assert_eq!(server(&report, "b")["state"], "ready");
    assert_mentions(&server(&report, "b").to_string(), &["printed no JSON object"]);
}

#[test]
fn a_headers_helper_waits_for_a_url_that_is_fetched() {
    let (world, mock) = (World::new(), Mock::http(json!({})));
    let helper = r#"echo "$CLAUDE_CODE_MCP_SERVER_URL" >> asked; echo {}"#;
    world
        .servers(json!({"a": {"url": format!("${{command:echo {}}}", mock.url()), "headersHelper": helper}}));
    world.run(&["open", CONFIG]).ok();
    assert_eq!(fs::read_to_string(world.path("asked")).unwrap().trim_end(), mock.url());
}
