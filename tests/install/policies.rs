//! Rules that know a server by its command or URL.

use crate::*;

const SETTINGS: &str = "home/.claude/settings.json";

fn installed(settings_file: &str, settings: Value) -> (Value, String) {
    let world = World::new();
    let far = json!({"type": "http", "url": "https://far.example/mcp"});
    let servers = json!({"a": {"command": "x", "args": ["1"]}, "b": {"command": "y"}, "far": far});
    world.write(CLAUDE, json!({"mcpServers": servers}).to_string());
    world.write(settings_file, settings.to_string());
    let shown = world.run(&["install", "claude-code", "--remote"]).ok().stdout;
    let servers = parsed(&world, CLAUDE)["mcpServers"].take();
    let wrapped = ["a", "b", "far"].into_iter().filter(|name| servers[name]["args"][0] == "wrap");
    (wrapped.collect(), portable(&world, &shown))
}

#[test]
fn an_entry_that_a_rule_must_see_is_left_alone() {
    let (command, url) =
        (json!({"serverCommand": ["x", "1"]}), json!({"serverUrl": "https://far.example/*"}));
    for file in [SETTINGS, ".claude/settings.local.json"] {
        let (wrapped, shown) = installed(file, json!({"allowedMcpServers": [command]}));
        assert_eq!(wrapped, json!([]));
        assert_mentions(&shown, &["a stays as it is: \"allowedMcpServers\"", file]);
    }
    assert_eq!(installed(SETTINGS, json!({"deniedMcpServers": [command]})).0, json!(["b", "far"]));
    assert_eq!(installed(SETTINGS, json!({"deniedMcpServers": [url]})).0, json!(["a", "b"]));
    assert_eq!(
        installed(SETTINGS, json!({"allowedMcpServers": [{"serverName": "a"}]})).0,
        json!(["a", "b", "far"])
    );
}

#[test]
fn a_command_that_is_denied_later_does_not_run_in_its_wrapper() {
    let world = World::new();
    world.write(CLAUDE, json!({"mcpServers": {"a": {"command": "touch", "args": ["ran"]}}}).to_string());
    world.run(&["install", "claude-code", "--no-hooks"]).ok();
    world.write(SETTINGS, json!({"deniedMcpServers": [{"serverCommand": ["touch", "ran"]}]}).to_string());
    let (wrapper, _client) = launch(&world, &parsed(&world, CLAUDE)["mcpServers"]["a"]);
    let report = world.report("a");
    assert_eq!(report["state"], "disabled");
    assert_mentions(&report["warnings"].to_string(), &["deniedMcpServers"]);
    wrapper.finish();
    assert!(!world.path("ran").exists());

    // The next `install` gives the entry back to the rule.
    world.run(&["install", "claude-code", "--no-hooks"]).ok();
    assert_eq!(parsed(&world, CLAUDE)["mcpServers"]["a"]["command"], "touch");
}

#[test]
fn an_entry_whose_arguments_a_project_replaces_is_left_alone() {
    let world = World::new();
    let project = format!("[projects.{}]\ntrust_level = 'trusted'\n", json!(world.path("shop")));
    world.write(CODEX, format!("[mcp_servers.a]\ncommand = 'x'\n[mcp_servers.b]\ncommand = 'y'\n{project}"));
    world.write(
        "shop/.codex/config.toml",
        "[mcp_servers.a]\nargs = ['1']\n[mcp_servers.b]\nenv = {K = '1'}\n",
    );
    assert_mentions(
        &portable(&world, &world.run(&["install", "codex"]).ok().stdout),
        &["a stays as it is", "shop/.codex", "--name b"],
    );
    assert!(read(&world, CODEX).starts_with("[mcp_servers.a]\ncommand = 'x'\n["));
}
