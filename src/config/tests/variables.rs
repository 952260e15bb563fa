use super::*;

/// What the one argument `text` becomes in the file at `path`, whose servers stand under `key`.
#[cfg(unix)]
fn filled(path: &str, key: &str, text: &str) -> String {
    let site =
        Site::with(&[("X", "x"), ("EMPTY", ""), ("NESTED", "${X}"), ("ROLLCALL_INPUT_MY_ID", "given")]);
    site.write("kept", "from a file\n");
    let file = json!({key: {"a": {"command": "run", "args": [text]}}, "inputs": [{"id": "b", "default": "offered"}]});
    match site.only(path, file.to_string()).target {
        Ok(Target::Process(launch)) => launch.args[0].replace(site.root.path().to_str().unwrap(), "ROOT"),
        other => other.unwrap_err().cause.to_string(),
    }
}

#[cfg(unix)]
#[test]
fn each_client_has_its_own_variables() {
    let cases = [
        (
            "mcp.json",
            "mcpServers",
            "${X} ${env:X} $X ${NO:-d} ${EMPTY:-d} ${NO:-}|${NESTED}",
            "x x $X d d |${X}",
        ),
        ("mcp.json", "mcpServers", "${1} ${X%.*} ${ ${X {\"a\":1}", "${1} ${X%.*} ${ ${X {\"a\":1}"),
        ("mcp.json", "mcpServers", "${NO}", "variable_unset"),
        (
            "p/.mcp.json",
            "mcpServers",
            "${X} $X ${NO} ${EMPTY:-d}|${CLAUDE_PLUGIN_ROOT}",
            "x $X ${NO} |ROOT/work/p",
        ),
        ("claude_desktop_config.json", "mcpServers", "${X}", "${X}"),
        ("p/.cursor/mcp.json", "mcpServers", "${env:X} ${X} ${workspaceFolder}${/}", "x ${X} ROOT/work/p/"),
        (
            ".vscode/mcp.json",
            "servers",
            "~/${input:my-id} ${input:b} ${userHome}",
            "ROOT/home/given offered ROOT/home",
        ),
        (".vscode/mcp.json", "servers", "${input:asked}", "variable_unset"),
        (".gemini/settings.json", "mcpServers", "$X/${X} $NO $1", "x/x $NO $1"),
        ("opencode.json", "mcp", "{env:X} {env:NO}|{file:kept} ${X}", "x |from a file ${X}"),
        ("opencode.json", "mcp", "{file:absent}", "config_invalid"),
        ("windsurf/mcp_config.json", "mcpServers", "${file:../kept}", "from a file"),
        (".continue/config.yaml", "mcpServers", "${{ secrets.X }}", "x"),
    ];
    for (path, key, text, expected) in cases {
        assert_eq!(filled(path, key, text), expected, "{text} in {path}");
    }
}

#[test]
fn an_unset_variable_fails_the_server_everywhere_but_in_env() {
    let site = Site::with(&[]);
    for entry in [
        json!({"command": "${NO}"}),
        json!({"command": "x", "cwd": "${NO}"}),
        json!({"url": "http://h/${NO}"}),
        json!({"url": "http://h", "headers": {"Authorization": "Bearer ${NO}"}}),
    ] {
        let server = site.server("mcp.json", entry);
        assert_eq!(server.failure().cause, Cause::VariableUnset);
        assert_eq!(
            server.failure().hint,
            "set NO in the environment, or write the value in its place (mcp.json:1)"
        );
    }
    let server = site.server("mcp.json", json!({"command": "x", "env": {"A": "a${NO}", "B": 1.5}}));
    assert_eq!((server.var("A"), server.var("B")), (None, Some("1.5")));
    assert_eq!(server.unset_variables, ["NO"]);
    assert_eq!(server.warnings, [r#"the variable NO is not set (in "env.A"), so that entry is left out"#]);
}

#[test]
fn a_clients_stand_in_is_used_with_a_warning_but_never_for_a_host() {
    let site = Site::with(&[]);
    let entry = json!({"command": "x", "env": {"A": "${NO}"}});
    for (path, stand_in) in [(".mcp.json", "${NO}"), (".gemini/settings.json", "")] {
        let server = site.server(path, entry.clone());
        assert_eq!((server.var("A"), server.warnings.len()), (Some(stand_in), 1));
        assert_eq!(server.unset_variables, ["NO"]);
    }
    for url in ["https://${NO}.example/mcp", "${NO}/mcp"] {
        let server = site.server(".mcp.json", json!({"type": "http", "url": url}));
        assert_eq!(server.failure().cause, Cause::VariableUnset, "{url}");
    }
    let oauth = json!({"authServerMetadataUrl": "https://${NO}.example/metadata"});
    let server = site.server(".mcp.json", json!({"type": "http", "url": "http://h/${NO}", "oauth": oauth}));
    assert_eq!(server.failure().cause, Cause::VariableUnset);
}

#[test]
fn another_clients_spelling_is_pointed_out() {
    let server =
        Site::with(&[("X", "x")]).server(".roo/mcp.json", json!({"command": "x", "env": {"A": "${X}"}}));
    assert_eq!(server.warnings, [r#"Roo Code does not fill in ${X} (in "env.A"); it goes as written"#]);
}

#[test]
fn an_argument_may_leave_a_variable_of_its_own_env_to_the_process() {
    let entry =
        json!({"command": "mcp-remote", "args": ["Authorization:${AUTH}"], "env": {"AUTH": "Bearer 1"}});
    assert_eq!(Site::with(&[]).server("mcp.json", entry).launch().args, ["Authorization:${AUTH}"]);
}
