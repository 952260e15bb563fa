use std::time::Duration;

use super::*;
use crate::{report::redact::clean, wire::Revision};

#[test]
fn a_bad_entry_says_what_is_wrong_with_it() {
    let site = Site::with(&[]);
    let messages = [
        json!("npx server"),
        json!({}),
        json!({"command": 7}),
        json!({"command": "x", "args": "-y z"}),
        json!({"command": "x", "args": [null]}),
        json!({"command": "x", "env": ["A=1"]}),
        json!({"command": "x", "env": {"A": {}}}),
        json!({"command": "x", "url": "http://h"}),
        json!({"command": "x", "type": "http"}),
        json!({"url": "ws://h", "type": "ws"}),
        json!({"url": "localhost:3000/mcp"}),
        json!({"url": "http://h:99999"}),
        json!({"url": "http://h", "headers": {"A B": "c"}}),
        json!({"url": "http://h", "headers": {"A": "b\r\nC: d"}}),
        json!({"url": "http://h", "oauth": {"callbackPort": 70000}}),
        json!({"command": "x", "connectTimeout": 5000}),
        json!({"command": "x", "idleTimeout": "0s"}),
        json!({"command": "x", "protocol": "2025"}),
        json!({"command": "x", "start": "later"}),
        json!({"command": "x", "prefix": "a b"}),
        json!({"command": "x", "includeTools": ["[a"]}),
        json!({"command": "x", "disabled": "perhaps"}),
    ]
    .map(|entry| {
        let server = site.server("mcp.json", entry);
        assert_eq!(server.failure().cause, Cause::ConfigInvalid);
        server.failure().message.clone()
    });
    insta::assert_snapshot!(messages.join("\n"), @r#"
    the entry must be an object, not a string
    the entry has neither a "command" nor a "url"
    "command" must be a string
    "args" must be a list of strings, not a string
    "args" must hold strings, not null
    "env" must be an object of names and strings, not a list
    "env.A" must be a string, not an object
    the entry has both a "command" and a "url", and no "type" to choose
    an entry of type "http" needs a "url"
    the WebSocket transport is not supported by rollcall
    the URL "localhost:3000/mcp" cannot be used: it must start with http:// or https://
    the URL "http://h:99999" cannot be used: invalid port number
    the header "A B" has a name that HTTP does not allow
    the header "A" has a control character in its value
    "callbackPort" must be a port up to 65535
    "connectTimeout" must be a duration with its unit, such as "8s" or "250ms", of at most a year, not 5000
    "idleTimeout" must be longer than zero, not "0s"
    "protocol" must be "2024-11-05" or "2025-03-26" or "2025-06-18" or "2025-11-25" or "2026-07-28", not "2025"
    "start" must be "eager" or "lazy", not "later"
    "prefix" must be made of letters, digits, _ and -, not "a b"
    "includeTools" must be a list of globs (error parsing glob '[a': unclosed character class; missing ']')
    "disabled" must be true or false, not a string
    "#);
}

#[test]
fn the_hint_names_the_line_of_the_fault() {
    let site = Site::with(&[]);
    for (path, text) in [
        ("a.json", "{\"mcpServers\": {\"a\": {\n\"command\": \"x\",\n\"args\": 1}}}"),
        ("a.toml", "[mcp_servers.a]\ncommand = 'x'\nargs = 1"),
        ("a.yaml", "mcpServers:\n- command: é\n  args: 1"),
    ] {
        assert_eq!(site.only(path, text).failure().hint, format!("correct this server's entry ({path}:3)"));
    }
}

#[test]
fn rollcalls_own_keys_are_read_and_win() {
    let entry = json!({
        "command": "x", "timeout": 9, "prefix": "", "required": true, "connectTimeout": "1s", "listTimeout": "2s",
        "callTimeout": "1m 3s", "refreshInterval": "4h", "idleTimeout": "500ms", "protocol": "2025-06-18",
        "sharing": "per-session", "start": "lazy", "requiredTools": ["a"], "includeTools": ["a*"], "excludeTools": ["ab"],
    });
    let seconds = |seconds| Some(Duration::from_secs_f64(seconds));
    let server = Site::with(&[]).server(".roo/mcp.json", entry);
    let expected = ServerOptions {
        prefix: Some(String::new()),
        required: true,
        pins: None,
        required_tools: vec!["a".into()],
        connect_timeout: seconds(1.0),
        list_timeout: seconds(2.0),
        call_timeout: seconds(63.0),
        refresh_interval: seconds(14_400.0),
        protocol: Some(Revision::Jun2025),
        sharing: Sharing::PerSession,
        start: Start::Lazy,
        idle_timeout: seconds(0.5),
        tools: ToolFilter::new(&["a*".into()], &["ab".into()]).unwrap(),
    };
    assert_eq!((server.options, server.warnings), (expected, vec![]));
}

#[test]
fn a_misspelt_key_gets_a_suggestion_and_a_clients_own_key_none() {
    let entry = json!({"command": "x", "arg": [], "call_timeout": "1s", "description": "", "autoApprove": [], "timeout": 5});
    insta::assert_snapshot!(Site::with(&[]).server("mcp.json", entry).warnings.join("\n"), @r#"
    "timeout" is ignored, as clients differ on its unit; write "callTimeout": "60s"
    "arg" is ignored; did you mean "args"?
    "call_timeout" is ignored; did you mean "callTimeout"?
    "#);
}

#[test]
fn user_info_becomes_a_header() {
    let server = ServerConfig::url("a", "https://ann:s%40fe-w0rd@example.com/mcp", [("X-A", "${B}")]);
    assert_eq!(server.remote().url.as_str(), "https://example.com/mcp");
    assert_eq!(server.remote().headers["authorization"], "Basic YW5uOnNAZmUtdzByZA==");
    assert_eq!(server.remote().headers["x-a"], "${B}");
    let keyed = ServerConfig::url("a", "https://example.com/mcp?api_key=hidden-query", [("X-A", "b")]);
    assert!(!format!("{keyed:?}").contains("hidden"));
    assert_eq!(server.written.url.unwrap(), "https://ann:***@example.com/mcp");
}

#[test]
fn secrets_are_masked_wherever_they_came_from_and_evidence_is_not() {
    let site =
        Site::with(&[("FROM_SHELL_TOKEN", "hidden1"), ("V", "hidden-filled"), ("DESKTOP_SESSION", "plasma")]);
    site.write(".env", "DB_PASSWORD=hidden-in-file");
    let args = [
        "--token",
        "hidden:flag",
        "--api-key=hidden-equals",
        "--header",
        "X-Api-Key: hidden-header",
        "-e",
        "SECRET=hidden-docker",
        r#"{"apiKey":"hidden-json"}"#,
        "run --password hidden-script",
        "--key=${V}",
        "postgres://u:hidden-dsn@db/x",
        "--port",
        "8080",
        "--key-file",
        "/etc/a.pem",
        "--auth",
        "--verbose",
    ];
    let env = json!({"A_KEY": "hidden-env", "B_KEY": "${NO:-hidden-default}", "LEVEL": "info", "C_KEY": "<your key>"});
    let server =
        site.server("mcp.json", json!({"command": "x", "args": args, "env": env, "envFile": ".env"}));
    insta::assert_snapshot!(server.written.args.join(" "), @r#"--token *** --api-key=*** --header X-Api-Key: *** -e SECRET=*** {"apiKey":"***"} run --password *** --key=${V} postgres://u:***@db/x --port 8080 --key-file /etc/a.pem --auth --verbose"#);
    let echoed = "hidden1 hidden-filled hidden-in-file hidden-env hidden-default info plasma <your key>";
    assert_eq!(clean(echoed), "*** *** *** *** *** info plasma <your key>");
    assert!(!format!("{server:?}").contains("hidden"));
}

#[test]
fn a_wrapper_is_looked_through() {
    let site = Site::with(&[]);
    let twice =
        ["wrap", "--name", "a", "--", "rollcall", "wrap", "--protocol=2025-03-26", "--", "npx", "--", "wrap"];
    let server =
        site.server("mcp.json", json!({"command": "/opt/rollcall", "args": twice, "env": {"A": "1"}}));
    assert_eq!((server.launch().command.as_str(), server.var("A")), ("npx", Some("1")));
    assert_eq!(server.launch().args, ["--", "wrap"]);
    assert_eq!(server.options.protocol, Some(Revision::Mar2025));

    let remote = ["wrap", "--name", "a", "--url=http://h/mcp", "--header", "A: b: c"];
    let server = site.server("mcp.json", json!({"type": "stdio", "command": "rollcall", "args": remote}));
    assert_eq!(server.remote().url.as_str(), "http://h/mcp");
    assert_eq!(server.remote().headers["a"], "b: c");
}

#[test]
fn an_entry_that_serves_its_own_file_is_off() {
    let site = Site::with(&[]);
    let enabled = |path, args| site.server(path, json!({"command": "rollcall", "args": args})).enabled;
    assert!(!enabled("mcp.json", json!(["serve", "../work/mcp.json"])));
    assert!(!enabled(".mcp.json", json!(["serve"])));
    assert!(enabled(".mcp.json", json!(["serve", "mcp.json"])));
}

#[test]
fn a_short_p_is_a_password_only_after_a_user() {
    let last_shown = |args: &[&str]| {
        Site::with(&[]).server("mcp.json", json!({"command": "x", "args": args})).written.args.pop().unwrap()
    };
    assert_eq!(last_shown(&["-u", "ann", "-p", "opensesame"]), "***");
    assert_eq!(last_shown(&["-p", "some-package"]), "some-package");
    assert_eq!(last_shown(&["-u", "1000", "-p", "8080:80"]), "8080:80");
    assert_eq!(last_shown(&["-u", "server.py", "-p", "staging"]), "staging");
}

#[test]
fn a_filter_knows_its_lines_and_takes_prefixed_names() {
    let text = r#"{"mcpServers": {"crm": {"command": "x",
        "includeTools": ["get_*", "c*", "crm__purge", "mcp__crm__send"],
        "excludeTools": [
            "crm__pur*", "other__get_one"]}}}"#;
    let filter = Site::with(&[]).only("servers.json", text).options.tools;
    assert_eq!(["get_one", "send", "put"].map(|tool| filter.allows(tool)), [true, true, false]);
    assert_eq!(filter.refusal("purge").unwrap(), r#""excludeTools" has "crm__pur*" (servers.json:4)"#);
    assert_eq!(filter.refusal("put").unwrap(), r#""includeTools" does not list it (servers.json:2)"#);
    let unmatched = filter.unmatched(&["get_one", "send", "purge"]);
    assert_eq!(Vec::from_iter(unmatched.iter().map(|it| it.glob())), ["c*", "other__get_one"]);
    assert_eq!(Site::with(&[]).only("moved.json", format!("\n{text}")).options.tools, filter);
}

#[test]
fn certificates_count_from_the_file_and_oauth_keys_are_read() {
    let site = Site::with(&[("API", "api://crm")]);
    let oauth =
        json!({"resource": "${API}", "assumePkce": true, "authServerMetadataUrl": "https://id.test/m"});
    let server =
        site.server("etc/a.json", json!({"url": "https://a.test", "tls": {"ca": "ca.pem"}, "oauth": oauth}));
    let Remote { tls, oauth, .. } = server.remote();
    assert_eq!(*tls, Tls { ca: Some(site.host.cwd.join("etc/ca.pem")), ..Tls::default() });
    assert_eq!((&oauth.resource, oauth.assume_pkce), (&OAuthResource::Named("api://crm".into()), true));
    assert_eq!(oauth.metadata_url.as_ref().unwrap().path(), "/m");
    let keyed = site.server("a.json", json!({"url": "https://a.test", "tls": {"key": "key.pem"}}));
    assert!(keyed.failure().message.contains("no \"certificate\""));
}

#[test]
fn search_fills_in_its_endpoint_or_does_without() {
    let embeddings =
        json!({"url": "http://e.test/v1/embeddings", "model": "m", "headers": {"X-Key": "${EMBED}"}});
    let text =
        json!({"rollcall": {"search": {"alwaysList": ["a__*"], "embeddings": embeddings}}}).to_string();
    let search =
        Site::with(&[("EMBED", "embed0key1value2")]).load("a.json", &text).unwrap().settings.search.unwrap();
    assert_eq!(search.embeddings.unwrap().headers["x-key"], "embed0key1value2");
    assert_eq!(crate::report::redact::clean("got embed0key1value2"), "got ***");
    let roster = Site::with(&[]).load("a.json", &text).unwrap();
    assert_eq!(roster.settings.search, Some(Search { always_list: vec!["a__*".into()], embeddings: None }));
    assert!(roster.warnings[0].contains("EMBED is not set"), "{:?}", roster.warnings);
}

#[test]
fn a_credential_is_withheld_from_the_entries_that_do_not_name_it() {
    let site = Site::with(&[
        ("BILLING", "b1ll1ng0paque9"),
        ("OFF_TOKEN", "off-value"),
        ("FREE_TOKEN", "y"),
        ("REGION", "eu"),
    ]);
    let servers = json!({
        "billing": {"url": "https://b.test/${REGION}", "headers": {"Authorization": "Bearer ${BILLING}"}},
        "off": {"command": "x", "env": {"KEY": "${OFF_TOKEN}"}, "disabled": true},
        "other": {"command": "x"},
        "docker": {"command": "docker", "args": ["run", "-e", "BILLING"]},
    });
    let mut roster = site.load("a.json", json!({"mcpServers": servers}).to_string()).unwrap();
    roster.withhold_credentials();
    let [_, docker, _, other] = &roster.servers[..] else { panic!("{roster:?}") };
    assert_eq!(
        (other.withheld.join(" "), docker.withheld.join(" ")),
        ("BILLING OFF_TOKEN".into(), "OFF_TOKEN".into())
    );
    assert_eq!(
        ["BILLING", "FREE_TOKEN", "REGION"].map(|name| other.var(name)),
        [None, Some("y"), Some("eu")]
    );
}

#[test]
fn no_server_inherits_a_users_token_or_the_stores_password() {
    // A URL spells the `=` at the end of a Base64 password as `%3D`.
    let site = Site::with(&[("ANNS", "anns-word"), ("STORES", "c3RvcmU="), ("PLACE", "db.test")]);
    let settings = json!({"users": {"ann": {"token": "${ANNS}"}}, "store": "redis://:${STORES}@${PLACE}"});
    let text = json!({"mcpServers": {"a": {"command": "x"}}, "rollcall": settings}).to_string();
    let in_roster = site.only("a.json", text);
    let file = ConfigFile::read("a.json".as_ref(), &site.host).unwrap();
    for server in [read_entry(&file, &in_roster.origin.keys, &site.host).unwrap(), in_roster] {
        assert_eq!(["ANNS", "STORES", "PLACE"].map(|name| server.var(name)), [None, None, Some("db.test")]);
    }
}

#[test]
fn a_users_token_is_masked_in_an_entry_too() {
    let servers = json!({"a": {"command": "x", "args": ["--as", "bobs-word"]}});
    let file = json!({"mcpServers": servers, "rollcall": {"users": {"bob": {"token": "bobs-word"}}}});
    assert_eq!(Site::with(&[]).only("a.json", file.to_string()).written.args, ["--as", "***"]);
}
