//! `install` and `uninstall`.

use std::fs;

use crate::{server, support::*};

const CURSOR: &str = "home/.cursor/mcp.json";

const JSONC: &str = r#"{
  // mine
  "mcpServers": {
    "short": {"command": "npx", "args": ["-y", "x", "--token", "hunter2-flag"], "env": {"A_KEY": "hunter2-env"}},
    "long": {
      "command": "uvx", // why
      "args": [
        // first
        "y",
        8080
      ]
    },
    "bare": {
      "command": "z"
    },
    "empty": {"command": "z", "args": []},
    "line": {"command": "uv run z"},
    "far": {"url": "https://far.example/mcp"}
  },
  "theme": "dark"
}
"#;

const TOML: &str = r#"# mine
[mcp_servers.short]
command = "npx" # why
args = ["-y", "x"]

[mcp_servers.short.env]
A = "1"

[mcp_servers.long]
command = "uvx"
args = [
  # first
  "y",
]

[mcp_servers.bare]
command = "z"

[features]
hooks = true
"#;

fn read(world: &World, path: &str) -> String {
    fs::read_to_string(world.path(path)).unwrap()
}

fn parsed(world: &World, path: &str) -> Value {
    serde_json::from_str(&read(world, path)).unwrap()
}

fn portable(world: &World, text: &str) -> String {
    text.replace(env!("CARGO_BIN_EXE_rollcall"), "ROLLCALL").replace(world.path("").to_str().unwrap(), "/")
}

#[test]
fn json_is_changed_in_place_once_and_the_change_is_shown_without_secrets() {
    let world = World::new();
    world.write(CURSOR, JSONC);
    let shown = world.run(&["install", "cursor", "--dry-run"]).ok().stdout;
    insta::assert_snapshot!(portable(&world, &shown), @r#"
    /home/.cursor/mcp.json
      short
        - npx -y x --token ***
        + ROLLCALL wrap --name short --state-dir /state/rollcall -- npx -y x --token ***
      long
        - uvx y 8080
        + ROLLCALL wrap --name long --state-dir /state/rollcall -- uvx y 8080
      bare
        - z
        + ROLLCALL wrap --name bare --state-dir /state/rollcall -- z
      empty
        - z
        + ROLLCALL wrap --name empty --state-dir /state/rollcall -- z
      line stays as it is: its "command" is no program's name; put the arguments into "args"
      far stays as it is: it is remote, and its login lives in the client (--remote wraps it)
    Nothing was written.
    "#);
    assert_eq!(read(&world, CURSOR), JSONC);

    world.run(&["install", "cursor"]).ok();
    let installed = read(&world, CURSOR);
    insta::assert_snapshot!(portable(&world, &installed), @r#"
    {
      // mine
      "mcpServers": {
        "short": {"command": "ROLLCALL", "args": ["wrap", "--name", "short", "--state-dir", "/state/rollcall", "--", "npx", "-y", "x", "--token", "hunter2-flag"], "env": {"A_KEY": "hunter2-env"}},
        "long": {
          "command": "ROLLCALL", // why
          "args": [
            "wrap",
            "--name",
            "long",
            "--state-dir",
            "/state/rollcall",
            "--",
            "uvx",
            // first
            "y",
            8080
          ]
        },
        "bare": {
          "command": "ROLLCALL",
          "args": ["wrap", "--name", "bare", "--state-dir", "/state/rollcall", "--", "z"]
        },
        "empty": {"command": "ROLLCALL", "args": ["wrap", "--name", "empty", "--state-dir", "/state/rollcall", "--", "z"]},
        "line": {"command": "uv run z"},
        "far": {"url": "https://far.example/mcp"}
      },
      "theme": "dark"
    }
    "#);
    assert!(world.run(&["install", "cursor"]).ok().stdout.contains("Nothing to change"));
    assert_eq!(read(&world, CURSOR), installed);
}

#[test]
fn toml_is_changed_in_place() {
    let world = World::new();
    world.write("home/.codex/config.toml", TOML);
    world.run(&["install", "codex"]).ok();
    insta::assert_snapshot!(portable(&world, &read(&world, "home/.codex/config.toml")), @r#"
    # mine
    [mcp_servers.short]
    command = "ROLLCALL" # why
    args = ["wrap", "--name", "short", "--state-dir", "/state/rollcall", "--", "npx", "-y", "x"]
    
    [mcp_servers.short.env]
    A = "1"
    
    [mcp_servers.long]
    command = "ROLLCALL"
    args = [
      "wrap",
      "--name",
      "long",
      "--state-dir",
      "/state/rollcall",
      "--",
      "uvx",
      # first
      "y",
    ]
    
    [mcp_servers.bare]
    command = "ROLLCALL"
    args = ["wrap", "--name", "bare", "--state-dir", "/state/rollcall", "--", "z"]
    
    [features]
    hooks = true
    "#);
}

#[test]
fn uninstall_gives_back_the_very_bytes() {
    for (client, path, text) in [
        ("cursor", CURSOR, JSONC),
        ("gemini", "home/.gemini/settings.json", JSONC),
        ("codex", "home/.codex/config.toml", TOML),
    ] {
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let world = World::new();
            world.write(path, &text);
            world.run(&["install", client]).ok();
            assert_ne!(read(&world, path), text);
            world.run(&["uninstall", client]).ok();
            assert_eq!(read(&world, path), text);
            assert!(!world.path("home/.codex/hooks.json").exists());
        }
    }
}

#[test]
fn edits_made_since_and_other_hooks_stay() {
    let world = World::new();
    let theirs = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}], "SessionEnd": []}});
    world.write("home/.claude/settings.json", theirs.to_string());
    let state =
        |last: &str| json!({"projects": {"/p": {"mcpServers": {"a": {"command": "x", "args": [last]}}}}});
    world.write("home/.claude.json", state("old").to_string());
    world.run(&["install", "claude-code"]).ok();
    let hooks = &parsed(&world, "home/.claude/settings.json")["hooks"];
    assert_eq!(
        portable(&world, hooks["Stop"][1]["hooks"][0]["command"].as_str().unwrap()),
        "ROLLCALL hook claude-code"
    );
    assert_eq!(parsed(&world, "home/.claude.json")["projects"]["/p"]["mcpServers"]["a"]["args"][0], "wrap");

    world.write("home/.claude.json", read(&world, "home/.claude.json").replace("\"old\"", "\"new\""));
    world.run(&["uninstall", "claude-code"]).ok();
    assert_eq!(parsed(&world, "home/.claude.json"), state("new"));
    assert_eq!(parsed(&world, "home/.claude/settings.json"), theirs);
}

#[test]
fn wrapped_entries_serve_and_are_looked_through() {
    let (world, process, remote) = (World::new(), Mock::stdio(json!({})), Mock::http(json!({})));
    let far = remote.entry_with(json!({"type": "http", "headers": {"X-Team": "blue"}}));
    let original = json!({"mcpServers": {"-near": process.entry(), "far": far}});
    world.write(CURSOR, original.to_string());
    world.run(&["install", "cursor", "--remote"]).ok();

    for (name, entry) in parsed(&world, CURSOR)["mcpServers"].as_object().unwrap() {
        let args = entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
        let mut command = world.program(entry["command"].as_str().unwrap());
        let wrapper = Running::spawn(command.args(args).env_remove("XDG_STATE_HOME"));
        assert!(Client::stdio(&wrapper, Era::Old).open().tools().contains(&"echo".to_owned()));
        assert!(world.run(&["status", "--json"]).stdout.contains(&format!("\"{name}\"")));
    }
    assert_eq!(remote.wait_for("tools/list").headers["x-team"], "blue");
    let listing = world.run(&["open", "--dry-run", "--json"]).ok();
    assert_eq!(server(&listing, "-near")["command"], process.entry()["command"]);
    assert_eq!(server(&listing, "far")["url"], remote.url());

    world.run(&["uninstall", "cursor"]).ok();
    assert_eq!(parsed(&world, CURSOR), original);
}

#[test]
fn a_projects_file_is_changed_only_when_asked() {
    let world = World::new();
    let text = r#"{"servers": {"a": {"command": "x"}}}"#;
    world.write(".vscode/mcp.json", text);
    assert!(world.run(&["install", "vscode"]).ok().stdout.contains("--project"));
    assert_eq!(read(&world, ".vscode/mcp.json"), text);
    world.run(&["install", "vscode", "--project"]).ok();
    assert_eq!(parsed(&world, ".vscode/mcp.json")["servers"]["a"]["args"][0], "wrap");
}

#[test]
fn one_broken_file_and_none_is_changed() {
    let world = World::new();
    world.write("home/.codex/config.toml", TOML);
    for broken in ["{,", r#"{"hooks": []}"#] {
        world.write("home/.codex/hooks.json", broken);
        let output = world.run(&["install", "codex"]);
        assert_eq!(output.code, 2);
        assert!(output.stderr.contains("hooks.json"), "{}", output.stderr);
        assert_eq!(
            (&*read(&world, "home/.codex/config.toml"), &*read(&world, "home/.codex/hooks.json")),
            (TOML, broken)
        );
    }
}

#[test]
fn a_rollcall_that_has_moved_is_found_again() {
    let world = World::new();
    world.write("home/.gemini/settings.json", r#"{"mcpServers": {"a": {"command": "x"}}}"#);
    world.run(&["install", "gemini"]).ok();
    let installed = read(&world, "home/.gemini/settings.json");
    world.write(
        "home/.gemini/settings.json",
        installed.replace(env!("CARGO_BIN_EXE_rollcall"), "/gone/rollcall"),
    );
    world.run(&["install", "gemini"]).ok();
    assert_eq!(read(&world, "home/.gemini/settings.json"), installed);
}

#[cfg(unix)]
#[test]
fn a_link_and_its_targets_permissions_stay() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let world = World::new();
    let target = world.write("dotfiles/cursor.json", JSONC);
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(world.path("home/.cursor")).unwrap();
    symlink(&target, world.path(CURSOR)).unwrap();
    world.run(&["install", "cursor"]).ok();
    assert!(world.path(CURSOR).is_symlink() && read(&world, CURSOR).contains("wrap"));
    assert_eq!(fs::metadata(target).unwrap().permissions().mode() & 0o777, 0o640);
}
