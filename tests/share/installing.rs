//! What `install --shared` writes, and `uninstall` takes out.

use std::fs;

use super::*;

const CLAUDE: &str = r#"{
  "mcpServers": {
    "files": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", "/src/browser"]},
    "web": {
      "command": "npx",
      "args": ["@playwright/mcp@latest"]
    },
    "chrome": {"command": "chrome-mcp", "sharing": "shared"},
    "docs": {"type": "http", "url": "https://docs.example.com/mcp"}
  }
}
"#;

const CODEX: &str = "\
[mcp_servers.think] # mine\r\ncommand = 'mcp-server-sequential-thinking'\r\n\r\n[mcp_servers.think.env]\r\nA = '1'\r\n";

const OPENCODE: &str = r#"{"mcp": {"web": {"type": "local", "command": ["npx", "@playwright/mcp"]}}}"#;
const GEMINI: &str = r#"{"mcpServers": {"web": {"command": "playwright-mcp"}}}"#;

#[test]
fn servers_with_a_conversations_state_are_named_and_uninstall_gives_the_bytes_back() {
    let world = World::new();
    let files = [
        ("home/.claude.json", CLAUDE),
        ("home/.codex/config.toml", CODEX),
        ("home/.config/opencode/opencode.json", OPENCODE),
        ("home/.gemini/settings.json", GEMINI),
    ];
    let paths = files.map(|(path, text)| world.write(path, text));
    let texts = || paths.each_ref().map(|path| fs::read_to_string(path).unwrap());
    let said = world.run(&["install", "--shared", "--remote", "--yes"]).ok().stdout;
    assert_mentions(
        &said,
        &["web keeps a process for each window", "a browser", "think keeps", "per-session"],
    );
    assert!(!said.contains("files keeps") && !said.contains("chrome keeps"), "{said}");

    let [claude, codex, opencode, gemini] = texts();
    let servers = serde_json::from_str::<Value>(&claude).unwrap()["mcpServers"].clone();
    let entries = ["files", "web", "chrome", "docs"].map(|name| &servers[name]);
    assert_eq!(entries.map(|it| it["sharing"].as_str()), [None, Some("per-session"), Some("shared"), None]);
    let is_shared = |entry: &Value| entry["args"].as_array().unwrap().contains(&"--shared".into());
    assert_eq!(entries.map(is_shared), [true, true, true, false]);
    assert_mentions(&codex, &["--shared", "sharing = \"per-session\""]);
    assert_mentions(&opencode, &["--shared", "per-session"]);
    assert!(gemini.contains("--shared") && !gemini.contains("sharing"), "{gemini}");

    let installed = texts();
    for again in [&["install", "--shared", "--yes"][..], &["install", "--yes"]] {
        world.run(again).ok();
        assert_eq!(texts(), installed);
    }
    world.run(&["uninstall", "--yes"]).ok();
    assert_eq!(texts(), files.map(|(_, text)| text));
}

#[test]
fn wrappers_that_were_installed_before_become_shared() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let original = json!({"mcpServers": {NAME: mock.entry()}}).to_string();
    let file = world.write("home/.claude.json", &original);
    world.run(&["install", "claude-code"]).ok();
    world.run(&["install", "claude-code", "--shared"]).ok();

    let entry =
        serde_json::from_slice::<Value>(&fs::read(&file).unwrap()).unwrap()["mcpServers"][NAME].clone();
    let args: Vec<String> = serde_json::from_value(entry["args"].clone()).unwrap();
    let windows = [(); 2].map(|()| {
        Window::of(world.program(entry["command"].as_str().unwrap()).args(&args), Era::Old, json!({}))
    });
    assert_eq!(windows[0].server(), windows[1].server());
    world.run(&["uninstall", "claude-code"]).ok();
    assert_eq!(fs::read_to_string(file).unwrap(), original);
}
