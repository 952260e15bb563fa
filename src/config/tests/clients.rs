use std::time::Duration;

use super::*;

#[test]
fn every_shape_gives_the_same_launch() {
    let site = Site::with(&[]);
    let entry = r#"{"command": "run", "args": ["x"], "env": {"A": "1"}}"#;
    let files = [
        (".mcp.json", format!(r#"{{"a": {entry}}}"#)),
        (".vscode/settings.json", format!(r#"{{"mcp": {{"inputs": [], "servers": {{"a": {entry}}}}}}}"#)),
        ("User/settings.json", format!(r#"{{"mcp.servers": {{"a": {entry}}}}}"#)),
        ("x.code-workspace", format!(r#"{{"settings": {{"mcp": {{"servers": {{"a": {entry}}}}}}}}}"#)),
        ("opencode.jsonc", format!(r#"{{"mcp": {{"timeout": {{}}, "b": {{"enabled": false}}, "servers": {{"a": {entry}}}}}}}"#)),
        ("opencode.json", r#"{"mcp": {"a": {"type": "local", "command": ["run", "x"], "environment": {"A": 1}}}}"#.into()),
        (
            ".zed/settings.json",
            r#"{"context_servers": {"b": {"settings": {}}, "a": {"command": {"path": "run", "args": ["x"], "env": {"A": "1"}}}}}"#.into(),
        ),
        (".codex/config.toml", "[mcp_servers.a]\ncommand = 'run'\nargs = ['x']\n[mcp_servers.a.env]\nA = '1'".into()),
        ("goose/config.yaml", "extensions:\n  b: {type: builtin}\n  a: {cmd: run, args: [x], envs: {A: 1}}".into()),
        (".continue/mcpServers/a.yaml", "mcpServers:\n- uses: b/c\n- {name: a, command: run, args: [x], env: {A: 1}}".into()),
    ];
    for (path, text) in files {
        let unnamed = format!("any.{}", path.rsplit('.').next().unwrap());
        for path in [path, &unnamed] {
            let server = site.only(path, &text);
            let Launch { command, args, .. } = server.launch();
            assert_eq!(
                (&*server.name, &**command, &*args[0], server.var("A")),
                ("a", "run", "x", Some("1")),
                "{path}"
            );
            assert_eq!(server.warnings, [""; 0], "{path}");
        }
    }
}

#[test]
fn a_timeout_counts_in_its_clients_unit() {
    let site = Site::with(&[]);
    let millis = |timeout: Option<Duration>| timeout.map(|it| it.as_millis());
    for (path, timeout, connect, call) in [
        (".mcp.json", 2000, None, Some(2000)),
        (".mcp.json", 60, None, None),
        (".gemini/settings.json", 60, Some(60), Some(60)),
        (".gemini/settings.json", 600_000, Some(60_000), Some(600_000)),
        ("cline_mcp_settings.json", 60, None, Some(60_000)),
        ("mcp.json", 60, None, None),
    ] {
        let options = site.server(path, json!({"command": "x", "timeout": timeout})).options;
        assert_eq!(
            (millis(options.connect_timeout), millis(options.call_timeout)),
            (connect, call),
            "{path}"
        );
    }
    let codex = "[mcp_servers.a]\ncommand = 'x'\nstartup_timeout_sec = 1.5\nstartup_timeout_ms = 9\ntool_timeout_sec = 2";
    let options = site.only(".codex/config.toml", codex).options;
    assert_eq!((millis(options.connect_timeout), millis(options.call_timeout)), (Some(1500), Some(2000)));
}

#[cfg(unix)]
#[test]
fn a_server_inherits_what_its_client_passes_on_and_none_of_rollcalls_secrets() {
    let all = ["PATH", "TZ", "OTHER", "MY_TOKEN", "ROLLCALL_TOKEN", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"];
    let site = Site::with(&all.map(|name| (name, "1")));
    let inherited =
        |server: ServerConfig| all.into_iter().filter(|name| server.var(name).is_some()).collect::<Vec<_>>();
    let plain = |path| inherited(site.server(path, json!({"command": "x"})));
    assert_eq!(plain("mcp.json"), all[..4]);
    assert_eq!(plain(".gemini/settings.json"), all[..3]);
    assert_eq!(plain("claude_desktop_config.json"), all[..1]);
    let codex = "[mcp_servers.a]\ncommand = 'x'\nenv_vars = [{name = 'MY_TOKEN'}, 'ABSENT']";
    let server = site.only(".codex/config.toml", codex);
    assert_eq!(server.unset_variables, ["ABSENT"]);
    assert_eq!(inherited(server), ["PATH", "TZ", "MY_TOKEN"]);
}

#[cfg(unix)]
#[test]
fn vs_code_layers_the_environment_and_starts_in_the_workspace() {
    let site = Site::with(&[("PATH", "/bin"), ("GONE", "1")]);
    site.write("p/.env", "A=file\nB=file");
    let entry = json!({"command": "x", "cwd": "sub", "envFile": ".env", "env": {"B": "entry", "GONE": null, "PATH": "/x"}});
    let server = site.only("p/.vscode/mcp.json", json!({"servers": {"a": entry}}).to_string());
    let values = ["A", "B", "GONE", "PATH"].map(|name| server.var(name));
    assert_eq!(values, [Some("file"), Some("entry"), None, Some("/bin:/x")]);
    assert_eq!(server.launch().cwd, Some(site.host.cwd.join("p/sub")));
}

#[test]
fn only_a_projects_file_moves_the_working_directory() {
    let site = Site::with(&[]);
    let cwd = |path: &str| site.server(path, json!({"command": "x"})).launch().cwd.clone();
    assert_eq!(cwd("p/.mcp.json"), Some(site.host.cwd.join("p")));
    assert_eq!(cwd("Users/User/mcp.json"), None);
    assert_eq!(cwd(site.root.path().join("home/.cursor/mcp.json").to_str().unwrap()), None);
}

#[test]
fn cursor_alone_takes_a_whole_command_line() {
    let site = Site::with(&[]);
    site.write("my server", "");
    let words = |path, command| {
        let Launch { command, args, .. } =
            site.server(path, json!({"command": command, "args": ["z"]})).launch().clone();
        [vec![command], args].concat()
    };
    assert_eq!(words(".cursor/mcp.json", r#"uv "a b" C:\c "#), ["uv", "a b", r"C:\c", "z"]);
    assert_eq!(words(".cursor/mcp.json", "./my server"), ["./my server", "z"]);
    assert_eq!(words(".mcp.json", "uv run"), ["uv run", "z"]);
}

#[test]
fn codex_takes_headers_from_variables() {
    let file = "[mcp_servers.a]\nurl = 'http://h'\nbearer_token_env_var = 'T'\nenv_http_headers = {A = 'T', B = 'NO'}";
    let server = Site::with(&[("T", "t")]).only(".codex/config.toml", file);
    let headers = &server.remote().headers;
    assert_eq!(
        (headers.len(), &headers["authorization"], &headers["a"]),
        (2, &"Bearer t".parse().unwrap(), &"t".parse().unwrap())
    );
    assert_eq!(server.written.headers, ["A", "Authorization", "B"]);
    assert_eq!(Site::with(&[]).only(".codex/config.toml", file).failure().cause, Cause::VariableUnset);
}

#[test]
fn a_url_without_a_type_is_read_as_its_client_reads_it() {
    let site = Site::with(&[]);
    let server = |path| site.server(path, json!({"url": "http://h"}));
    assert!(server("cline_mcp_settings.json").remote().prefers_sse);
    assert!(!server(".cursor/mcp.json").remote().prefers_sse);
    assert_eq!(server(".mcp.json").warnings, [r#"Claude Code skips this entry: add "type": "http""#]);
}

#[test]
fn tool_lists_bind_and_approval_lists_do_not() {
    let site = Site::with(&[]);
    let allowed = |path, key: &str, list| {
        let tools = site.server(path, json!({"command": "x", key: list})).options.tools;
        ["a", "b"].map(|tool| tools.allows(tool))
    };
    assert_eq!(allowed(".copilot/mcp-config.json", "tools", json!(["a"])), [true, false]);
    assert_eq!(allowed(".copilot/mcp-config.json", "tools", json!(["*"])), [true, true]);
    assert_eq!(allowed("mcp.json", "tools", json!(["a"])), [true, true]);
    assert_eq!(allowed("mcp.json", "enabled_tools", json!([])), [false, false]);
    assert_eq!(allowed("mcp.json", "available_tools", json!([])), [true, true]);
    assert_eq!(allowed(".roo/mcp.json", "disabledTools", json!(["a"])), [false, true]);
    assert_eq!(allowed(".roo/mcp.json", "alwaysAllow", json!(["a"])), [true, true]);
    let opencode = json!({"mcp": {"s": {"command": ["x"]}}, "tools": {"s_a*": false, "t_b": false}});
    let tools = site.only("opencode.json", opencode.to_string()).options.tools;
    assert_eq!(["a1", "b"].map(|tool| tools.allows(tool)), [false, true]);
}

#[test]
fn lists_outside_the_entry_switch_servers_off() {
    let site = Site::with(&[]);
    let servers = json!({"a": {"command": "x"}, "b": {"command": "x"}, "c": {"command": "x"}});
    let enabled = |path, file: Value| -> Vec<bool> {
        site.load(path, file.to_string()).unwrap().servers.iter().map(|server| server.enabled).collect()
    };
    let here = site.host.cwd.to_str().unwrap();
    let projects = json!({here: {"disabledMcpjsonServers": ["a"]}, "/other": {"disabledMcpServers": ["b"]}});
    site.write("../home/.claude.json", json!({"projects": projects}).to_string());
    assert_eq!(enabled(".mcp.json", json!({"mcpServers": servers})), [false, true, true]);

    site.write("../home/.gemini/mcp-server-enablement.json", r#"{"b": {"enabled": false}}"#);
    let gemini = json!({"mcpServers": servers, "mcp": {"excluded": ["c"]}});
    assert_eq!(enabled(".gemini/settings.json", gemini), [true, false, false]);
}

#[test]
fn claude_codes_local_servers_are_this_projects_and_beat_the_users() {
    let site = Site::with(&[]);
    let table = |name: &str, command| json!({"mcpServers": {name: {"command": command}}});
    let mut file = table("a", "user");
    file["projects"] =
        json!({site.host.cwd.to_str().unwrap(): table("a", "local"), "/other": table("b", "other")});
    assert_eq!(site.only(".claude.json", file.to_string()).launch().command, "local");

    let elsewhere = json!({"projects": {"/other": table("b", "other")}});
    assert_eq!(site.only(".claude.json", elsewhere.to_string()).launch().cwd, Some("/other".into()));
}

#[test]
fn a_comment_that_the_client_would_refuse_is_pointed_out() {
    let text = "{\"mcpServers\": {\n// off\n\"a\": {\"command\": \"x\"}}}";
    let warnings = |path| Site::with(&[]).load(path, text).unwrap().warnings;
    assert_eq!(
        warnings(".mcp.json"),
        [".mcp.json:2: Claude Code refuses a file with comments or trailing commas"]
    );
    assert_eq!(warnings("mcp.json"), [""; 0]);
}

#[cfg(unix)]
#[test]
fn one_entry_in_several_clients_is_known_as_such() {
    let site = Site::with(&[("PATH", "/bin"), ("OTHER", "1")]);
    let entry = json!({"mcpServers": {"a": {"command": "x"}, "b": {"command": "y"}}}).to_string();
    site.write("../home/.claude.json", &entry);
    site.write("../home/.cursor/mcp.json", &entry);
    site.write("../home/.codex/config.toml", "[mcp_servers.a]\ncommand = 'x'");
    let mut roster = search(&site.host, &Roster::default(), |_, _| false).loader.finish();
    assert_eq!(roster.servers[0].likeness(&roster.servers[1]), Likeness::Other);
    assert_eq!(roster.select(&["a".into(), "c".into()]), ["c"]);
    let [claude, codex, cursor] = &roster.servers[..] else { panic!("{roster:?}") };
    let pairs = [(claude, cursor), (codex, claude), (claude, codex)];
    assert_eq!(
        pairs.map(|(one, other)| one.likeness(other)),
        [Likeness::Same, Likeness::Narrower, Likeness::Other]
    );
}

#[test]
fn a_found_file_that_had_servers_may_not_be_blank() {
    let site = Site::with(&[]);
    site.write("../home/.codex/config.toml", "[mcp_servers.a]\ncommand = 'x'");
    let found = |before: &Roster| search(&site.host, before, |_, _| false);
    let before = found(&Roster::default()).loader.finish();
    site.write("../home/.codex/config.toml", "");
    assert_eq!((found(&before).errors.len(), found(&Roster::default()).errors.len()), (1, 0));
}
