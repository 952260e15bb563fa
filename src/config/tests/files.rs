use std::fmt::Write;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const ONE: &str = "{\n  // a remark\n  \"mcpServers\": {\n    \"é\": {\"command\": \"run\", \"args\": [\"a//b\",],},\n  },\n}";

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let site = Site::with(&[]);
    let utf16 = format!("\u{feff}{ONE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [ONE.into(), format!("\u{feff}{ONE}").into_bytes(), ONE.replace('\n', "\r\n").into(), utf16]
    {
        let server = site.only("mcp.json", saved);
        assert_eq!((server.name.as_str(), server.origin.to_string().as_str()), ("é", "mcp.json:4"));
        assert_eq!(server.launch().args, ["a//b"]);
    }
}

#[test]
fn an_unreadable_file_says_where_and_why() {
    let site = Site::with(&[]);
    let deep = "[".repeat(100_000);
    let cases: &[(&str, &[u8])] = &[
        ("mcp.json", b"{\"mcpServers\": {\n  \"a\": {\"command\": \"x\"}\n  \"b\": {}}}"),
        ("mcp.json", "{\"mcpServers\": {“a”: {}}}".as_bytes()),
        ("mcp.json", br#"{"mcpServers": {"a": {"command": "C:\Users"}}}"#),
        ("mcp.json", b"{\n\"caf\xe9\": 1}"),
        ("mcp.json", b"```json\n{}\n```"),
        ("a.TOML", "a =\u{a0}1".as_bytes()),
        ("a.toml", b""),
        ("mcp.json", b" \n"),
        ("mcp.json", b"[]"),
        ("mcp.json", deep.as_bytes()),
        ("mcp.json", br#"{"mcpServers": "none"}"#),
        ("mcp.json", br#"{"mcpServers": {"command": "x"}}"#),
        ("mcp.json", br#"{"command": "x", "args": []}"#),
        ("mcp.json", br#"{"mcpservers": {"a": {"command": "x"}}}"#),
        ("mcp.json", br#"{"config": {"mcpServers": {"a": {"command": "x"}}}}"#),
        ("package.json", br#"{"name": "x", "repository": {"url": "https://example.com"}}"#),
        ("openapi.json", br#"{"openapi": "3.1.0", "servers": [{"url": "https://example.com"}]}"#),
        (".cursor/mcp.json", br#"{"a": {"command": "x"}}"#),
        (".codex/config.toml", b"[mcp-servers.a]\ncommand = 'x'"),
        (".codex/config.toml", b"[mcp_servers.a]\ntoken = 'never shown"),
        ("a.yaml", b"mcpServers:\n  a: [\n"),
        ("mcp.json", br#"{"rollcall": {"startupWait": 8}}"#),
        ("mcp.json", br#"{"rollcall": {"limits": {"sessions": -1}}}"#),
        ("mcp.json", br#"{"rollcall": {"guard": {"threshold": 20}}}"#),
        ("mcp.json", br#"{"rollcall": {"allowedOrigins": ["*"]}}"#),
    ];
    let errors = cases.iter().map(|(path, text)| site.load(path, text).unwrap_err().to_string());
    insta::assert_snapshot!(errors.collect::<Vec<_>>().join("\n"), @r#"
    mcp.json:2:24: not valid JSON: expected comma
    mcp.json:1:17: not valid JSON: unexpected token; the line has a typographic quote where a plain " may be meant
    mcp.json:1:37: not valid JSON: invalid escape; in a Windows path, write \\ or / for each \
    mcp.json: cannot be read: line 2 is not UTF-8 text; save the file as UTF-8
    mcp.json:1:1: not valid JSON: unexpected token; remove the Markdown fence
    a.TOML:1:4: not valid TOML: string values must be quoted, expected literal string; the line has a no-break or zero-width space
    a.toml:1:1: the file is empty
    mcp.json:1:1: the file is empty
    mcp.json:1:1: this is no MCP config: it holds a list, not an object
    mcp.json:1:513: not valid JSON: maximum nesting depth exceeded
    mcp.json:1:2: "mcpServers" must be an object of servers by name, not a string
    mcp.json:1:2: the server in "mcpServers" has no name: "mcpServers": {"NAME": {…}}
    mcp.json:1:1: this is one server's entry, with no name; rollcall reads servers under "mcpServers"
    mcp.json:1:2: the servers are under a wrong key, "mcpservers"; rollcall reads servers under "mcpServers"
    mcp.json:1:2: the servers under "config.mcpServers" are not read; rollcall reads servers under "mcpServers"
    package.json:1:1: this is no MCP config: it begins with "name", and rollcall reads servers under "mcpServers"
    openapi.json:1:1: this is no MCP config: it begins with "openapi", and rollcall reads servers under "mcpServers"
    .cursor/mcp.json:1:2: the server "a" stands at the top level; Cursor reads servers under "mcpServers"
    .codex/config.toml:1:2: the servers are under a wrong key, "mcp-servers"; Codex reads servers under "mcp_servers"
    .codex/config.toml:2:21: not valid TOML: invalid literal string, expected `'`
    a.yaml:3:1: not valid YAML: while parsing a node, did not find expected node content
    mcp.json:1:15: "rollcall.startupWait" must be a duration with its unit, such as "8s" or "250ms", of at most a year, not 8
    mcp.json:1:26: "rollcall.limits.sessions" must be a whole number from 1 to 1000000, not -1
    mcp.json:1:15: a "threshold" of 20 is never reached with a "ring" of 16 calls; raise "ring"
    mcp.json:1:15: "rollcall.allowedOrigins" must be a list of origins such as "https://app.example.com"; "*" is none
    "#);
}

#[test]
fn a_roster_may_be_empty() {
    let site = Site::with(&[]);
    for (path, text) in [
        ("mcp.json", "{}"),
        ("mcp.json", r#"{"mcpServers": {}}"#),
        ("mcp.json", r#"{"$schema": "x", "rollcall": {}, "mcpServers": null}"#),
        (".zed/settings.json", r#"{"agent_servers": {"a": {"command": "x"}}}"#),
        (".gemini/settings.json", r#"{"mcp": {"allowed": ["a"]}}"#),
        (".codex/config.toml", ""),
    ] {
        assert!(site.load(path, text).unwrap().servers.is_empty(), "{text}");
    }
}

#[test]
fn servers_under_another_clients_key_fail_as_they_do_in_the_client() {
    let site = Site::with(&[]);
    let messages = [".vscode/mcp.json", ".claude/settings.json"]
        .map(|path| site.server(path, json!({"command": "x"})).failure().message.clone());
    insta::assert_snapshot!(messages.join("\n"), @r#"
    the servers under "mcpServers" are not seen: VS Code reads servers under "servers"
    the servers under "mcpServers" are not seen: Claude Code reads servers from .mcp.json and ~/.claude.json, and not from its settings
    "#);
}

#[test]
fn yaml_aliases_work_and_cannot_blow_up() {
    let site = Site::with(&[]);
    let merged = "base: &base {command: x, args: [1.10]}\nmcpServers:\n  a:\n    command: y\n    <<: *base\n";
    let server = site.only("a.yaml", merged);
    assert_eq!((server.launch().command.as_str(), server.launch().args[0].as_str()), ("y", "1.10"));

    let mut nested = "a0: &a0 x\n".to_owned();
    (1..30).for_each(|n| writeln!(nested, "a{n}: &a{n} [*a{0}, *a{0}, *a{0}]", n - 1).unwrap());
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(50_000));
    for bomb in [nested, wide] {
        assert!(site.load("a.yaml", bomb).unwrap_err().message.contains("alias"));
    }
    for (path, deep) in [("a.yaml", "[".repeat(100_000)), ("a.toml", format!("a = {}", "[".repeat(100_000)))]
    {
        assert!(site.load(path, deep).unwrap_err().position.is_some());
    }
}

#[test]
fn several_files_add_up_and_no_server_is_lost() {
    let site = Site::with(&[]);
    let file = |name, settings| {
        site.write(name, json!({"mcpServers": {"a": {"command": name}}, "rollcall": settings}).to_string())
    };
    let first = file("1.json", json!({"minReady": 2, "startupWait": "1s", "gaurd": {}}));
    let second = file("2.json", json!({"startupWait": "0s", "allowedOrigins": ["HTTPS://App.example:443/"]}));
    let roster = load_in(&site.host, &[first, second, "./1.json".into(), file("3.json", json!({}))]).unwrap();
    assert_eq!(names(&roster), ["a", "a-2", "a-3"]);
    assert_eq!((roster.settings.min_ready, roster.settings.startup_wait.as_secs()), (2, 0));
    assert_eq!(roster.settings.allowed_origins, ["https://app.example"]);
    assert_eq!(roster.warnings, [r#"1.json:1: "rollcall.gaurd" is no setting; did you mean "guard"?"#]);
}

#[test]
fn of_repeated_names_the_last_counts_with_a_warning() {
    let text = "{\"mcpServers\": {\n\"a\": {\"command\": \"1\"},\n\"a\": {\"command\": \"2\"}}}";
    let roster = Site::with(&[]).load("mcp.json", text).unwrap();
    assert_eq!(roster.servers[0].launch().command, "2");
    assert_eq!(roster.warnings, [r#"mcp.json:2: a later "a" replaces this one"#]);
}

#[cfg(unix)]
#[test]
fn swapping_a_link_changes_no_target() {
    let site = Site::with(&[]);
    let targets = ["v1", "v2"].map(|version| {
        site.write(&format!("{version}/mcp.json"), r#"{"mcpServers": {"a": {"command": "x", "cwd": "."}}}"#);
        let link = site.host.cwd.join("current");
        _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(version, link).unwrap();
        load_in(&site.host, &["current/mcp.json".into()]).unwrap().servers.remove(0).launch().clone()
    });
    assert_eq!(targets[0], targets[1]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_value_fails_one_server_at_most(
        path in prop::sample::select(&["mcp.json", ".mcp.json", ".gemini/settings.json", ".cursor/mcp.json"][..]),
        key in prop::sample::select(&["command", "url", "cwd", "type", "prefix", "timeout", "callTimeout"][..]),
        text in r"(\$\{|\$|\}|\{env:|:-|~|/|=|é|A|\x00|http://){0,8}",
    ) {
        let base = if key == "url" { json!({"headers": {&text: text}}) } else { json!({"command": "x", "args": [text]}) };
        let mut entry = base;
        entry[key] = json!(text);
        let file = json!({"mcpServers": {"odd": entry, "fine": {"command": "x"}}});
        let roster = Site::with(&[]).load(path, file.to_string()).unwrap();
        prop_assert_eq!(names(&roster), ["fine", "odd"]);
        prop_assert!(roster.servers[0].target.is_ok());
    }
}

#[test]
fn a_broken_entry_is_not_blamed_on_the_key_that_it_stands_under() {
    for (path, text) in [
        ("servers.toml", "[mcp_servers.a]\ncomand = 'x'"),
        ("servers.yaml", "mcp_servers: {a: {comand: x}}"),
        ("servers.json", r#"{"context_servers": {"a": {"comand": "x"}}}"#),
    ] {
        let server = Site::with(&[]).only(path, text);
        assert_eq!(server.failure().cause, Cause::ConfigInvalid);
        assert_eq!(server.warnings, [r#""comand" is ignored; did you mean "command"?"#]);
    }
}
