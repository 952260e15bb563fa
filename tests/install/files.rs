//! What becomes of the text of a client's files.

use crate::*;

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

#[test]
fn json_is_changed_in_place_once_and_the_change_is_shown_without_secrets() {
    let world = World::new();
    world.write(CURSOR, JSONC);
    let shown = world.run(&["install", "cursor", "--dry-run"]).ok().stdout;
    insta::assert_snapshot!(portable(&world, &shown), @r#"
    /home/.cursor/mcp.json
      short
        - npx -y x --token ***
        + ROLLCALL wrap --name short --config /home/.cursor/mcp.json --state-dir /state/rollcall -- npx -y x --token ***
      long
        - uvx y 8080
        + ROLLCALL wrap --name long --config /home/.cursor/mcp.json --state-dir /state/rollcall -- uvx y 8080
      bare
        - z
        + ROLLCALL wrap --name bare --config /home/.cursor/mcp.json --state-dir /state/rollcall -- z
      empty
        - z
        + ROLLCALL wrap --name empty --config /home/.cursor/mcp.json --state-dir /state/rollcall -- z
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
        "short": {"command": "ROLLCALL", "args": ["wrap", "--name", "short", "--config", "/home/.cursor/mcp.json", "--state-dir", "/state/rollcall", "--", "npx", "-y", "x", "--token", "hunter2-flag"], "env": {"A_KEY": "hunter2-env"}},
        "long": {
          "command": "ROLLCALL", // why
          "args": [
            // first
            "wrap",
            "--name",
            "long",
            "--config",
            "/home/.cursor/mcp.json",
            "--state-dir",
            "/state/rollcall",
            "--",
            "uvx",
            "y",
            8080
          ]
        },
        "bare": {
          "command": "ROLLCALL",
          "args": ["wrap", "--name", "bare", "--config", "/home/.cursor/mcp.json", "--state-dir", "/state/rollcall", "--", "z"]
        },
        "empty": {"command": "ROLLCALL", "args": ["wrap", "--name", "empty", "--config", "/home/.cursor/mcp.json", "--state-dir", "/state/rollcall", "--", "z"]},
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
    args = ["wrap", "--name", "short", "--config", "/home/.codex/config.toml", "--state-dir", "/state/rollcall", "--", "npx", "-y", "x"]
    
    [mcp_servers.short.env]
    A = "1"
    
    [mcp_servers.long]
    command = "ROLLCALL"
    args = [
      # first
      "wrap",
      "--name",
      "long",
      "--config",
      "/home/.codex/config.toml",
      "--state-dir",
      "/state/rollcall",
      "--",
      "uvx",
      "y",
    ]
    
    [mcp_servers.bare]
    command = "ROLLCALL"
    args = ["wrap", "--name", "bare", "--config", "/home/.codex/config.toml", "--state-dir", "/state/rollcall", "--", "z"]
    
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
    let folder = rollcall_binary().parent().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    world.write("home/.gemini/settings.json", installed.replace(&folder, "gone"));
    world.run(&["install", "gemini"]).ok();
    assert_eq!(read(&world, "home/.gemini/settings.json"), installed);
}

#[test]
fn odd_layouts_and_encodings_come_back_to_the_byte() {
    let json = [
        r#"{"mcpServers":{"a":{"command":"x"},"b":{"args":[ ],"command":"\/bin\/y"}}}"#,
        "{\"mcpServers\": {\"a\": {\n\t\"command\": \"x\" // last\n}, \"b\": { \"command\": \"y\", \"args\": [/* none */], }}}",
        "{\"mcpServers\": {\"a\": {\"command\": \"wrap\", \"args\": [\"wrap\",\r\n \"--\"]}}, \"hooks\": {\n}}\n",
    ];
    for text in json {
        assert_round_trip(&["gemini"], "home/.gemini/settings.json", text.as_bytes());
    }
    let toml = [
        "[mcp_servers.a]\r\ncommand = 'x'\nargs = [\n  # none yet\n]\n",
        "mcp_servers.a.command = \"x\" # dotted\nmcp_servers.b = {command='y',args=['1']}",
        "[mcp_servers.\"a b\"]\n  command = '''C:\\x.exe'''\n\n  [mcp_servers.\"a b\".env]\n  A = '1'\n",
    ];
    for text in toml {
        assert_round_trip(&["codex"], CODEX, text.as_bytes());
    }
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<_> = format!("\u{feff}{JSONC}").encode_utf16().flat_map(order).collect();
        assert_round_trip(&["cursor"], CURSOR, &bytes);
    }
    for settings in ["", "{}", "{\n}\n", "{\n    \"model\": \"opus\"\n}", r#"{"hooks":{"Stop":[]}}"#] {
        let world = World::new();
        world.write("home/.claude/settings.json", settings);
        world.run(&["install", "claude-code"]).ok();
        assert!(parsed(&world, "home/.claude/settings.json")["hooks"]["Stop"][0].is_object());
        world.run(&["uninstall", "claude-code"]).ok();
        assert_eq!(read(&world, "home/.claude/settings.json"), settings);
    }
}

#[test]
fn each_clients_own_spelling_is_wrapped() {
    let goose = "extensions:\n  dev:\n    type: builtin\n  a:\n    type: stdio\n    cmd: npx # why\n    args:\n    - -y\n    - 'x'\n    envs: {}\n";
    for (client, path, text) in [
        ("goose", "home/.config/goose/config.yaml", goose),
        (
            "continue",
            "home/.continue/config.yaml",
            "mcpServers:\n  - command: uvx\n    name: é\n  - name: b\n    command: x\n    args: [1, two]",
        ),
        (
            "opencode",
            "home/.config/opencode/opencode.json",
            r#"{"mcp": {"a": {"type": "local", "command": ["npx", "x"]}}}"#,
        ),
        (
            "zed",
            "home/.config/zed/settings.json",
            r#"{"context_servers": {"a": {"command": {"path": "x", "args": ["1"]}}, "b": {"settings": {}}}}"#,
        ),
        ("windsurf", "home/.codeium/windsurf/mcp_config.json", r#"{"mcpServers": {"a": {"command": "x"}}}"#),
    ] {
        assert_round_trip(&[client], path, text.as_bytes());
    }
}

#[test]
fn with_no_client_named_each_that_is_found_is_offered() {
    let world = World::new();
    assert_eq!(world.run(&["install"]).code, 1);
    world.write(CURSOR, JSONC);
    world.write(CODEX, TOML);
    let unasked = world.run(&["install"]);
    assert_mentions(&portable(&world, &unasked.stdout), &[".cursor/mcp.json", ".codex/config.toml", "--yes"]);
    assert_eq!((unasked.code, &*read(&world, CURSOR)), (1, JSONC));

    world.run(&["install", "--yes"]).ok();
    assert!([CURSOR, CODEX].iter().all(|path| read(&world, path).contains("wrap")));
    assert!(!world.path("home/.claude").exists());
    world.run(&["uninstall", "cursor", "codex"]).ok();
    assert_eq!([read(&world, CURSOR), read(&world, CODEX)], [JSONC, TOML]);
}
