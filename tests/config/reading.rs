//! Files that are named on the command line.

use crate::{server, support::*};

const MIXED: &str = r#"{
  "mcpServers": {
    "files": {"command": "touch", "args": ["ran", "${HOME}/my notes", "--token", "hunter2-flag"], "env": {"B": "1", "A_KEY": "hunter2-env"}},
    "search": {"url": "https://search.example/mcp?key=hunter2-query", "headers": {"X-Team": "${UNSET}"}},
    "old": {"command": "x\u001b[2J", "disabled": true, "strat": "lazy"},
  },
}"#;

#[test]
fn a_dry_run_shows_the_roster_as_written_and_starts_nothing() {
    let world = World::new().env("HOME", "/home/ann");
    world.write(CONFIG, MIXED);
    insta::assert_snapshot!(world.run(&["open", CONFIG, "--dry-run"]).ok().stdout, @r#"
    files   idle      touch ran '${HOME}/my notes' --token ***  (env: A_KEY, B)  mcp.json:3
    search  failed    https://search.example/mcp?key=***  (headers: X-Team)  mcp.json:4
        config  the variable UNSET is not set (in "headers.X-Team")
        fix     set UNSET in the environment, or write the value in its place (mcp.json:4)
    old     disabled  "x\u{1b}[2J"  mcp.json:5
        warning "strat" is ignored; did you mean "start"?
    3 servers; nothing was started
    "#);

    let listing = world.run(&["open", CONFIG, "--dry-run", "--json"]).ok();
    let files = server(&listing, "files");
    assert_eq!(files["args"], json!(["ran", "${HOME}/my notes", "--token", "***"]));
    assert_eq!(files["env"], json!(["A_KEY", "B"]));
    assert_eq!(server(&listing, "search")["headers"], json!(["X-Team"]));
    assert_eq!(server(&listing, "old")["state"], "disabled");
    assert!(!listing.stdout.contains("hunter2") && !world.path("ran").exists());
}

#[test]
fn an_unreadable_file_exits_2_with_its_line_and_column() {
    let world = World::new();
    world.write(CONFIG, "{\n  \"mcpServers\": {,\n");
    for command in ["open", "serve"] {
        let output = world.run(&[command, CONFIG]);
        assert_eq!(output.code, 2);
        assert!(output.stderr.contains("mcp.json:2:18: not valid JSON"), "{}", output.stderr);
    }
}

#[test]
fn one_bad_entry_fails_alone() {
    let (world, good) = (World::new(), Mock::stdio(json!({})));
    world.servers(json!({"bad": {"command": "x", "args": "y"}, "good": good.entry()}));
    let output = world.run(&["open", CONFIG, "--json"]);
    assert_eq!(output.code, 1);
    assert_eq!(server(&output, "good")["state"], "ready");
    let failure = &server(&output, "bad")["failure"];
    assert_eq!((&failure["stage"], &failure["cause"]), (&json!("config"), &json!("config_invalid")));
}

#[cfg(unix)]
#[test]
fn open_fails_where_the_client_would_keep_a_variable_back() {
    let (world, mock) = (World::new().env("NEEDED", "1"), Mock::stdio(json!({})));
    let entry = mock.entry();
    let mut args =
        vec![json!("-c"), json!(r#"test -n "$NEEDED" && exec "$0" "$@""#), entry["command"].clone()];
    args.extend(entry["args"].as_array().unwrap().clone());
    let table = format!("[mcp_servers.a]\ncommand = 'sh'\nargs = {}\n", json!(args));
    for (extra, state) in [("", "failed"), ("env_vars = ['NEEDED']", "ready")] {
        world.write(".codex/config.toml", format!("{table}{extra}"));
        assert_eq!(server(&world.run(&["open", ".codex/config.toml", "--json"]), "a")["state"], state);
    }
}

#[cfg(unix)]
#[test]
fn a_loop_through_a_shell_ends() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let again = json!({"command": "sh", "args": ["-c", r#"exec "$0" serve mcp.json"#, env!("CARGO_BIN_EXE_rollcall")]});
    let servers = json!({"again": again, "mock": mock.entry()});
    world.config(json!({"mcpServers": servers, "rollcall": {"startupWait": "50s"}}));
    assert_eq!(server(&world.run(&["open", CONFIG, "--json"]).ok(), "again")["state"], "ready");
    assert_eq!(mock.received("tools/list").len(), 2, "once for `open`, and once for the gateway within");
}

#[cfg(unix)]
#[test]
fn a_wrapper_masks_a_short_secret_that_it_only_inherits() {
    let world = World::new().env("DB_PASSWORD", "hunter2");
    let fails = r#"echo "refused $DB_PASSWORD" >&2; exit 1"#;
    let wrapper = world.spawn(&["wrap", "--name", "a", "--", "sh", "-c", fails]);
    let answer = Client::stdio(&wrapper, Era::Old).open().request("tools/list", json!({})).to_string();
    assert!(answer.contains("refused ***") && !answer.contains("hunter2"), "{answer}");
}

#[test]
fn a_value_past_all_bounds_fails_its_own_server() {
    let world = World::new();
    let with = |key: &str, value: Value| json!({"command": "true", key: value});
    world.servers(json!({
        "sum": with("callTimeout", json!("18446744073709551615s 999999999ns 1ns")),
        "nested": with("excludeTools", json!([format!("{}a{}", "{".repeat(100_000), "}".repeat(100_000))])),
        "deep": with("includeTools", json!([format!("{}a{}", "{".repeat(250), "}".repeat(250))])),
    }));
    let listing = world.run(&["open", CONFIG, "--dry-run", "--json"]).ok();
    for name in ["sum", "nested", "deep"] {
        assert_eq!(server(&listing, name)["failure"]["cause"], "config_invalid", "{name}");
    }
}

#[test]
fn dotted_keys_within_nested_tables_cannot_exhaust_the_stack() {
    let (world, key) = (World::new(), ["a"; 78].join("."));
    world.write("deep.toml", format!("x = {}1{}", format!("{{{key} = ").repeat(78), "}".repeat(78)));
    let output = world.run(&["open", "deep.toml"]);
    assert!(output.code == 2 && output.stderr.contains("levels deep"), "{}", output.stderr);
}
