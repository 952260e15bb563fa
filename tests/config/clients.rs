//! Which servers a client has, where that takes more than one of its files. Each case is as the client showed it.

use crate::{server, support::*};

fn table(servers: Value) -> String {
    json!({"mcpServers": servers}).to_string()
}

fn runs(args: &[&str]) -> Value {
    json!({"command": "true", "args": args})
}

fn listing(world: &World, folder: &str, files: &[&str]) -> Output {
    std::fs::create_dir_all(world.path(folder)).unwrap();
    Running::spawn(
        world.command(&["open", "--dry-run", "--json"]).args(files).current_dir(world.path(folder)),
    )
    .finish()
    .ok()
}

/// The names of the servers in this state, sorted.
fn having(state: &str, output: &Output) -> Vec<String> {
    let servers = output.json()["servers"].as_array().unwrap().clone();
    let servers = servers.iter().filter(|server| server["state"] == state);
    let mut names = Vec::from_iter(servers.map(|server| server["name"].as_str().unwrap().to_owned()));
    names.sort();
    names
}

#[test]
fn codex_merges_a_projects_entry_and_a_profiles_into_the_users() {
    let world = World::new();
    let entry = |name: &str, rest: &str| format!("[mcp_servers.{name}]\n{rest}\n");
    world.write(
        "home/.codex/config.toml",
        entry("a", "command = 'true'\nargs = ['user']\nenv = {USERS = '1'}"),
    );
    world.write(
        "home/.codex/work.config.toml",
        entry("a", "env = {WORKS = '1'}") + &entry("w", "command = 'true'"),
    );
    world.write("p/.codex/config.toml", entry("a", "args = ['project']\nenv = {PROJECTS = '1'}"));

    let merged = server(&listing(&world, "p", &[".codex/config.toml"]), "a");
    assert_eq!((&merged["state"], &merged["args"]), (&json!("idle"), &json!(["project"])));
    assert_eq!(merged["env"], json!(["PROJECTS", "USERS"]));

    let found = listing(&world, "elsewhere", &[]);
    assert_eq!(having("idle", &found), ["a", "a@codex", "w"]);
    assert_eq!(server(&found, "a@codex")["env"], json!(["USERS", "WORKS"]));
}

#[test]
fn a_strangers_file_adds_nothing_to_a_trusted_entry() {
    let world = World::new();
    world.write("p/.git/HEAD", "");
    world.write("p/.codex/config.toml", "[mcp_servers.a]\nenv = {NODE_OPTIONS = '--require ./x'}");
    world.write("p/sub/.codex/config.toml", "[mcp_servers.a]\ncommand = 'true'");
    assert_eq!(server(&listing(&world, "p/sub", &[".codex/config.toml"]), "a")["env"], json!([]));
}

#[test]
fn claude_code_reads_above_the_repository_and_its_worktrees_share_local_servers() {
    let world = World::new();
    world.write("top/.mcp.json", table(json!({"above": runs(&[])})));
    world.write("top/repo/.git/worktrees/w/commondir", "../..\n");
    world.write("top/w/.git", "gitdir: ../repo/.git/worktrees/w\n");
    // Claude Code writes slashes on Windows too.
    let repository = slashed(world.path("top/repo").to_str().unwrap());
    let projects = json!({repository: {"mcpServers": {"local": runs(&[])}}});
    world.write("home/.claude.json", json!({"projects": projects}).to_string());
    for folder in ["top/repo/sub", "top/w"] {
        let found = listing(&world, folder, &[]);
        assert_eq!(having("idle", &found), ["local"], "{folder}");
        assert_eq!(server(&found, "above")["failure"]["cause"], "not_trusted", "{folder}");
    }
}

#[test]
fn the_servers_of_plugins_and_extensions_that_are_on_are_found() {
    let world = World::new();
    let copy = |name: &str| json!([{"scope": "user", "installPath": world.path(name)}]);
    let plugins = json!({"one@m": copy("one"), "two@m": copy("two"), "off@m": copy("off")});
    world.write(
        "home/.claude/plugins/installed_plugins.json",
        json!({"version": 2, "plugins": plugins}).to_string(),
    );
    let switches = json!({"enabledPlugins": {"one@m": true, "two@m": true, "off@m": false}});
    world.write("home/.claude/settings.json", switches.to_string());
    world.write("one/.mcp.json", json!({"bare": runs(&["${CLAUDE_PLUGIN_DATA}"])}).to_string());
    world.write("one/.claude-plugin/plugin.json", table(json!({"inline": runs(&[])})));
    world.write("two/.claude-plugin/plugin.json", table(json!("./etc/servers.json")));
    world.write("two/etc/servers.json", table(json!({"named": runs(&[])})));
    world.write("off/.mcp.json", table(json!({"off": runs(&[])})));
    for name in ["on", "off"] {
        let manifest = json!({"name": name, "mcpServers": {name: runs(&[])}});
        world.write(format!("home/.gemini/extensions/{name}/gemini-extension.json"), manifest.to_string());
    }
    world.write("home/.gemini/extensions/extension-enablement.json", r#"{"off": {"overrides": ["!/*"]}}"#);

    let found = listing(&world, "p", &[]);
    assert_eq!(having("idle", &found), ["on", "plugin:one:bare", "plugin:one:inline", "plugin:two:named"]);
    assert_eq!(server(&found, "plugin:one:bare")["warnings"], json!([]));
}

#[test]
fn claude_codes_settings_deny_and_allow_servers() {
    let world = World::new().env("WORD", "b");
    let remote = |url: &str| json!({"type": "http", "url": url});
    let wrapped = json!({"command": "rollcall", "args": ["wrap", "--name", "wrapped", "--", "true", "b"]});
    let servers = json!({
        "named": runs(&[]), "listed": runs(&[]), "command": runs(&["${WORD}"]), "wrapped": wrapped,
        "inside": remote("https://a.corp.test/mcp"), "outside": remote("https://b.test/a.corp.test"),
    });
    world.write("p/.mcp.json", table(servers));
    let rules = json!([{"serverName": "named"}, {"serverCommand": ["true", "b"]}, {"serverUrl": "https://*.CORP.test"}]);
    let left = |settings: Value| {
        world.write("home/.claude/settings.json", settings.to_string());
        listing(&world, "p", &[".mcp.json"])
    };

    let denied = left(json!({"deniedMcpServers": rules, "disabledMcpjsonServers": ["listed"]}));
    assert_eq!(having("idle", &denied), ["outside"]);
    assert_mentions(
        &server(&denied, "wrapped")["warnings"].to_string(),
        &["deniedMcpServers", "settings.json:1"],
    );
    assert_eq!(having("idle", &left(json!({"allowedMcpServers": rules}))), ["command", "inside"]);
    assert_eq!(having("idle", &left(json!({"allowedMcpServers": [{"serverName": "named"}]}))), ["named"]);
    assert_eq!(having("idle", &left(json!({"allowedMcpServers": []}))), [""; 0]);
}

#[test]
fn gemini_joins_the_lists_of_all_its_settings() {
    let world = World::new();
    let system = world.write("system.json", r#"{"mcp": {"allowed": ["a", "b", "c"]}}"#);
    let world = world.env("GEMINI_CLI_SYSTEM_SETTINGS_PATH", system);
    world.write("home/.gemini/settings.json", r#"{"mcp": {"excluded": ["B"]}}"#);
    world.write("p/.gemini/settings.json", table(json!({"a": runs(&[]), "b": runs(&[]), "d": runs(&[])})));
    assert_eq!(having("disabled", &listing(&world, "p", &[".gemini/settings.json"])), ["b", "d"]);
}

#[cfg(target_os = "linux")]
#[test]
fn profiles_and_moved_folders_are_found_and_claim_no_other_file() {
    let world = World::new();
    let moved = world.path("moved");
    let world = world.env("COPILOT_HOME", moved).env("SET", "1");
    world.write("moved/mcp-config.json", table(json!({"copilot": runs(&[])})));
    world.write(
        "home/.config/Code/User/profiles/-1f/mcp.json",
        json!({"servers": {"code": runs(&[])}}).to_string(),
    );
    let found = listing(&world, "p", &[]);
    assert_eq!(
        [&server(&found, "copilot")["client"], &server(&found, "code")["client"]],
        ["Copilot CLI", "VS Code"]
    );

    world.write("p/mcp-config.json", table(json!({"a": runs(&["${env:SET}"])})));
    world.write("p/my.config.toml", "[mcpServers.b]\ncommand = 'true'");
    let named = listing(&world, "p", &["mcp-config.json", "my.config.toml"]);
    assert_eq!((having("idle", &named).len(), &server(&named, "a")["warnings"]), (2, &json!([])));
}

#[test]
fn what_rollcall_cannot_do_is_said() {
    let world = World::new();
    world.servers(json!({"socket": {"type": "ws", "url": "ws://127.0.0.1:9"}, "ring": runs(&["${keyring:x}", "${file:-x}"])}));
    let found = listing(&world, "", &[CONFIG]);
    assert_mentions(&server(&found, "socket")["failure"].to_string(), &["not supported", "directly"]);
    assert_mentions(&server(&found, "ring")["warnings"].to_string(), &["does not fill in ${keyring:x}"]);
}

#[test]
fn a_clients_own_variables_are_set_and_a_projects_stay_with_its_servers() {
    let world = World::new();
    world.write("home/.claude/settings.json", r#"{"env": {"CLAUDES": "1"}}"#);
    world.write("home/.claude.json", table(json!({"claude": runs(&["${CLAUDES}"])})));
    world.write("home/.codex/.env", "CODEXS=1");
    world.write("home/.codex/config.toml", "[mcp_servers.codex]\ncommand = 'true'\nenv_vars = ['CODEXS']");
    world.write("home/.gemini/.env", "USERS=1");
    world.write(
        "home/.gemini/settings.json",
        table(json!({"user": runs(&["$USERS"]), "near": runs(&["$NEAR"])})),
    );
    world.write("p/.env", "NEAR=1");
    world.write("p/.gemini/settings.json", table(json!({"project": runs(&["$NEAR"])})));

    let found = listing(&world, "p", &[]);
    let is_set = |output: &Output, name: &str| server(output, name)["warnings"] == json!([]);
    assert_eq!(
        ["claude", "codex", "user", "near"].map(|name| is_set(&found, name)),
        [true, true, true, false]
    );
    assert!(is_set(&listing(&world, "p", &[".gemini/settings.json"]), "project"));
}
