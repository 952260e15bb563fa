//! What lies behind a failure. Stand-ins print each runtime's error in that runtime's format.

use crate::{cases::*, support::*};

/// A command line, what its command prints before it exits with 1, the finding (`-` for none), and phrases
/// of the message, the reasoning and the hint. Words are parted by `|`, `~~` is the world's folder, and words
/// that begin with `+` are the entry's variables.
type Row = (&'static str, &'static str, &'static str, &'static [&'static str]);

#[track_caller]
fn expect_findings(world: &World, rows: &[Row]) {
    let root = world.path("").display().to_string();
    let filled = |text: &str| {
        let mut parts = text.split("~~/");
        let start = parts.next().unwrap().to_owned();
        parts.fold(start, |text, path| text + &root + &path.replace('/', std::path::MAIN_SEPARATOR_STR))
    };
    let servers = rows.iter().enumerate().map(|(at, (line, output, ..))| {
        let line = filled(line);
        let (variables, words): (Vec<&str>, Vec<&str>) =
            line.split('|').partition(|word| word.starts_with('+'));
        let command = stand_in(world, &format!("bin/{at}/{}", words[0]), &filled(output));
        let env = variables.iter().filter_map(|pair| pair[1..].split_once('='));
        let env: serde_json::Map<_, _> = env.map(|(name, value)| (name.into(), value.into())).collect();
        (format!("s{at}"), json!({"command": command, "args": words[1..], "env": env}))
    });
    world.servers(Value::Object(servers.collect()));
    let report = world.run(&["open", CONFIG, "--json"]).json();
    let mut wrong = Vec::new();
    for (at, (line, _, finding, phrases)) in rows.iter().enumerate() {
        let failure = &server_in(&report, &format!("s{at}"))["failure"];
        let [found, message, why, hint] =
            ["finding", "message", "why", "hint"].map(|key| failure[key].as_str().unwrap_or("-"));
        let said = format!("{message} | {why} | {hint}");
        let is_brief = message.chars().count() <= 300 && hint.chars().count() <= 300;
        let lacks = |phrase: &&str| !slashed(&said).contains(&slashed(&filled(phrase)));
        if found != *finding || !is_brief || phrases.iter().any(lacks) {
            wrong.push(format!("{line}: expected {finding} and {phrases:?}\n    {found}: {said}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[rustfmt::skip]
fn credentials_and_variables() {
    expect_findings(&World::new(), &[
        ("npx|orrery", "Missing required environment variables:\n  - ORRERY_URL\n  - ORRERY_KEY", "credential_missing", &["set ORRERY_URL and ORRERY_KEY in"]),
        ("npx|orrery", "Error: set either ORRERY_TOKEN or ORRERY_USER and ORRERY_PASSWORD", "credential_missing", &["ORRERY_TOKEN, or ORRERY_USER and ORRERY_PASSWORD"]),
        ("uvx|orrery", "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n    key = os.environ[\"OTHER_NAME\"]\nKeyError: 'ORRERY_HOST'", "variable_missing", &["KeyError: 'ORRERY_HOST'", "set ORRERY_HOST in"]),
        ("uvx|orrery", "pydantic_core._pydantic_core.ValidationError: 1 validation error for Settings\norrery_key\n  Field required [type=missing, input_value={}, input_type=dict]", "credential_missing", &["set ORRERY_KEY"]),
        ("npx|orrery", "ZodError: [\n  {\n    \"code\": \"invalid_type\",\n    \"path\": [\n      \"ORRERY_KEY\"\n    ],\n    \"message\": \"Required\"\n  }\n]", "credential_missing", &["set ORRERY_KEY"]),
        ("orrery", r#"{"level":50,"time":1,"msg":"cannot start","err":{"message":"ORRERY_KEY is not set"}}"#, "credential_missing", &["1: cannot start: ORRERY_KEY is not set"]),
        ("npx|orrery|+ORRERY_KEY=abcd", "Error: ORRERY_API_TOKEN is required", "variable_misnamed", &["rename ORRERY_KEY to ORRERY_API_TOKEN"]),
        ("npx|orrery|+SEXTANT_KEY=abcd", "Error: ORRERY_API_TOKEN is required", "credential_missing", &["set ORRERY_API_TOKEN"]),
        ("npx|orrery|ORRERY_KEY=abcd", "Error: ORRERY_KEY is required", "variable_not_passed", &["from \"args\" to \"env\""]),
        ("npx|orrery|+ORRERY_KEY=your-key-here", "Error: 401 Unauthorized", "placeholder", &["ORRERY_KEY is still the placeholder"]),
        ("npx|orrery|+ORRERY_KEY=abcd", "Error: 401 Unauthorized", "credential_rejected", &["check ORRERY_KEY"]),
        ("npx|orrery|+ORRERY_URL=orrery.test", "TypeError: Invalid URL\n    at new URL (node:internal/url:1:1)", "variable_invalid", &["ORRERY_URL has no scheme", "https://"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn arguments_and_paths() {
    let world = World::new();
    for file in ["home/notes/a.js", "My Notes/a", "app/dist/index.js", "source/src/index.ts", "app/main.py"] {
        world.write(file, "");
    }
    world.write("node_modules/orrery/README.md", "Set ORRERY_URL, and pass --orbit-ref.");
    world.write("source/package.json", r#"{"scripts": {"build": "tsc"}}"#);
    expect_findings(&world, &[
        ("uvx|orrery|--read-olny", "usage: orrery [-h] [--read-only] [--db DB]\norrery: error: unrecognized arguments: --read-olny", "argument_unknown", &["write --read-only in place"]),
        ("orrery|--safe", "Error: unknown flag: --safe\nUsage:\n  orrery [flags]", "argument_unknown", &["correct or remove --safe"]),
        ("uvx|-y|orrery", "error: unexpected argument '-y' found", "argument_unknown", &["remove \"-y\""]),
        ("npx|orrery|--mode|fsat", "error: option '--mode <m>' argument 'fsat' is invalid. Allowed choices are fast, slow.", "argument_invalid", &["write fast in place of fsat"]),
        ("uvx|orrery", "Usage: orrery [OPTIONS]\nTry 'orrery --help' for help.\n╭─ Error ────╮\n│ Missing option '--db'. │\n╰────────────╯", "argument_missing", &["1: Missing option '--db'.", "add --db"]),
        ("orrery", "Usage:\n  orrery [command]\n\nAvailable Commands:\n  help   Help\n  http   Serve HTTP\n  stdio  Serve stdio", "argument_missing", &["subcommand \"stdio\""]),
        ("npx|orrery|--port|80", "The --port flag is not allowed with stdio.", "argument_invalid", &["remove --port"]),
        ("uvx|orrery|--stdio", "usage: orrery [-h] {stdio,http} ...\norrery: error: the following arguments are required: mode", "argument_unknown", &["without --stdio"]),
        ("uvx|orrery", "usage: orrery [-h] {stdio,http} ...\norrery: error: the following arguments are required: mode", "argument_missing", &["subcommand \"stdio\""]),
        ("npx|orrery|--sets=mooons,suns", "ZodError: [\n  {\n    \"values\": [\n      \"moons\",\n      \"suns\"\n    ],\n    \"message\": \"Invalid input\"\n  }\n]", "argument_invalid", &["write moons in place of mooons"]),
        ("npx|orrery|--orbit-rfe|1", "Error: unknown flag: --orbit-rfe\nFlags:\n  --zenith", "argument_unknown", &["write --orbit-ref"]),
        ("npx|orrery|--orbit-id|1", "TypeError: Unknown option '--orbit-id'", "argument_unknown", &["write --orbit-ref"]),
        ("npx|orrery", "Error: the URL cannot be empty", "variable_missing", &["set ORRERY_URL"]),
        ("npx|orrery", "Error: ENOENT: no such file or directory, open 'orrery.json'", "path_missing", &["create orrery.json", "cwd"]),
        ("npx|orrery|-transport|stdio", "error: too many arguments", "argument_unknown", &["write --transport"]),
        ("npx|--mode|fast|orrery-mcp", "npm error code E404", "argument_unknown", &["move --mode after orrery-mcp"]),
        ("node|'~~/app/dist/index.js'", "Error: Cannot find module", "argument_quoted", &["full path ~~/app/dist/index.js in"]),
        ("npx|orrery|--db app.db", "error: unknown option '--db app.db'", "arguments_joined", &["\"--db\", \"app.db\""]),
        ("npx|orrery|~~/My|Notes", "Error: not a folder", "arguments_split", &["My Notes"]),
        ("npx|orrery|'~~/app'", "Error: cannot access '~~/app'", "argument_quoted", &["remove the quotes"]),
        ("npx|orrery|—stdio", "error: too many arguments", "argument_unknown", &["write --stdio"]),
        ("node|$HOME/notes/a.js", "Error: Cannot find module", "argument_unexpanded", &["~~/home/notes/a.js"]),
        ("node|C:\\Users\\ann\\notes\\a.js", "Error: Cannot find module", "other_system", &["~~/home/notes/a.js"]),
        ("node|~~/app/build/index.js", "Error: Cannot find module", "path_missing", &["~~/app/dist/index.js"]),
        ("node|~~/source/dist/index.js", "Error: Cannot find module", "server_unbuilt", &["npm run build"]),
        ("node|~~/app/main.py", "SyntaxError: Unexpected identifier", "wrong_runtime", &["run it with `python"]),
        ("uvx|orrery|--db|~~/gone/app.db", "sqlite3.OperationalError: unable to open database file", "path_missing", &["nor does its folder ~~/gone"]),
        ("npx|orrery", "Error: EACCES: permission denied, mkdir '/logs'", "permission_denied", &["access to /logs"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_flag_is_corrected_only_to_one_that_means_the_same() {
    expect_findings(&World::new(), &[
        ("orrery|--disable-writes", "flag provided but not defined: -disable-writes\nUsage of orrery:\n  -disable-write\n    \tAs --disable-api, for writing\n  -port int", "argument_unknown", &["write --disable-write in place"]),
        ("orrery|--disable-edits", "Error: unknown flag: --disable-edits\nFlags:\n  --disable-moons", "argument_unknown", &["correct or remove"]),
        ("orrery|--disable", "Error: unknown flag: --disable\nFlags:\n  --disable-moons\n  --disable-suns", "argument_unknown", &["correct or remove"]),
        ("orrery|--no-write", "error: unknown option '--no-write'\n(Did you mean --write?)", "argument_unknown", &["correct or remove"]),
        ("orrery|--orbit-key|abcd", "Error: credentials are required.\nGive them as:\n  --orbitKey=abc", "argument_unknown", &["write --orbitKey in place"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn switches_schemes_and_subcommands() {
    expect_findings(&World::new(), &[
        ("orrery|--cache|true", "orrery: error: unrecognized arguments: true", "argument_invalid", &["remove true after --cache"]),
        ("orrery|--cache=true", "orrery: error: argument --cache: ignored explicit argument 'true'", "argument_invalid", &["remove true after --cache"]),
        ("orrery|--safe|false", "orrery: error: unrecognized arguments: false", "argument_unknown", &[]),
        ("orrery|--debug=yes", "invalid boolean value \"yes\" for -debug: parse error", "argument_invalid", &["write true in place of yes"]),
        ("npx|orrery-redis|ann:abcd@localhost:6379", "TypeError: Invalid protocol", "argument_invalid", &["write the address in", "redis://"]),
        ("npx|orrery", "orrery: error [E2]\nNo command given.\nDid you mean 'serve'?", "argument_missing", &["subcommand \"serve\""]),
    ]);
}

#[cfg(unix)]
#[test]
fn a_value_is_corrected_and_not_the_flag_that_has_the_same_letters() {
    let world = World::new();
    let script = format!(
        "#!/bin/sh\n[ \"$1\" = --moonsets=suns,moons ] && exec '{}'\n\
         echo \"Error: invalid set; allowed choices are 'moons', 'suns'\" >&2; exit 1\n",
        mock_binary().display()
    );
    let entry = json!({"command": program(&world, "orrery", script), "args": ["--moonsets=suns,moon"]});
    world.servers(json!({"a": entry}));
    world.run(&["fix", CONFIG, "--yes"]).ok();
}

#[test]
#[rustfmt::skip]
fn a_command_that_does_not_run_packages() {
    expect_findings(&World::new(), &[
        ("npm|install|-g|orrery", "added 3 packages", "wrong_runtime", &["only installs", "npx -y"]),
        ("npm|-y|@sky/orrery", "Unknown command: \"@sky/orrery\"", "wrong_runtime", &["npx -y"]),
        ("npm|strat", "Unknown command: \"strat\"", "argument_unknown", &[]),
        ("python3|-m|pip|install|orrery", "error: externally-managed-environment", "wrong_runtime", &["only installs", "uvx"]),
        ("uv|run|orrery", "error: Failed to spawn: `orrery`", "executable_unknown", &["\"tool\" before \"run\""]),
    ]);
}

#[test]
#[rustfmt::skip]
fn runtimes_and_launchers() {
    let world = World::new();
    stand_in(&world, "home/.nvm/versions/node/v99.1.0/bin/node", "");
    world.write("app/server.py", "");
    world.write("app/.venv/bin/python", "");
    world.write("site-packages/gears-3.0.dist-info/METADATA", "");
    world.write("site-packages/orrery-1.0.dist-info/METADATA", "Requires-Dist: gears>=2.1\n");
    expect_findings(&world, &[
        ("npx|orrery", "Error: orrery requires Node.js 90 or newer\n\nNode.js v18.1.0", "runtime_too_old", &["ran on Node.js 18.1.0", "~~/home/.nvm/versions/node/v99.1.0/bin"]),
        ("npx|orrery", "ReferenceError: typo is not defined\n\nNode.js v22.1.0", "-", &["typo is not defined"]),
        ("npx|orrery", "npm warn EBADENGINE   required: { node: '>=90' },\nError: ORRERY_KEY is required", "credential_missing", &[]),
        ("npx|orrery", "Error: The module '/a/node_modules/gears/build/g.node'\nwas compiled against a different Node.js version using\nNODE_MODULE_VERSION 115.", "native_module_unbuilt", &["npm rebuild gears"]),
        ("npx|orrery", "Error: Cannot find module '/h/.npm/_npx/0a1b/node_modules/gears/a.js'", "cache_damaged", &["delete /h/.npm/_npx/0a1b,"]),
        ("npx|orrery@9", "npm error code ETARGET\nnpm error notarget No matching version found for orrery@9.", "package_unknown", &["orrery@9 does not exist"]),
        ("npx|orrery", "npm error code E401\nnpm error Unable to authenticate, your authentication token seems to be invalid.", "registry_login", &["npm login"]),
        ("npx|orrery", "npm error code SELF_SIGNED_CERT_IN_CHAIN\nnpm error request to https://r.test/orrery failed", "certificate_untrusted", &["NODE_EXTRA_CA_CERTS"]),
        ("uvx|orrery", "  × No solution found when resolving tool dependencies:\n  ╰─▶ Because orrery was not found in the package\n      registry and you require orrery, we can conclude", "package_unknown", &["the package orrery was not found"]),
        ("uvx|orrery", "An executable named `orrery` is not provided by package `orrery`.\nThe following executables are available:\n- orrery-mcp", "executable_unknown", &["\"--from\", \"orrery\", \"orrery-mcp\""]),
        ("uvx|orrery", "Traceback (most recent call last):\n  File \"~~/site-packages/orrery/a.py\", line 1, in <module>\nImportError: cannot import name 'Cog' from 'gears.parts'", "dependency_incompatible", &["\"--with\", \"gears<3\""]),
        ("uvx|orrery", "ModuleNotFoundError: No module named 'audioop'", "runtime_too_new", &["\"--python\", \"3.12\""]),
        ("uvx|orrery", "ModuleNotFoundError: No module named 'yaml'", "dependency_missing", &["\"--with\", \"pyyaml\""]),
        ("python3|~~/app/server.py", "ModuleNotFoundError: No module named 'mcp'", "dependency_missing", &["~~/app/.venv/bin/python"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn containers_and_backends() {
    expect_findings(&World::new(), &[
        ("docker|run|-i|orrery|+ORRERY_KEY=abcd", "Error: ORRERY_KEY is not set", "variable_not_passed", &["\"-e\", \"ORRERY_KEY\""]),
        ("docker|run|-i|orrery|-e|ORRERY_KEY=abcd", "Error: ORRERY_KEY is not set", "variable_not_passed", &["after the image"]),
        ("docker|run|-it|orrery", "the input device is not a TTY", "stdio_not_chosen", &["remove \"-t\""]),
        ("docker|run|-i|--name|o|orrery", "docker: Error response from daemon: Conflict. The container name \"/o\" is already in use", "container_name_taken", &["--name"]),
        ("docker|run|-i|orrery", "docker: permission denied while trying to connect to the Docker daemon socket", "docker_forbidden", &["group"]),
        ("docker|run|-i|orrery", "docker: Error response from daemon: pull access denied for orrery, repository does not exist", "package_unknown", &["docker login"]),
        ("docker|run|-i|orrery|--db|redis://localhost", "Error: connect ECONNREFUSED 127.0.0.1:6379", "backend_unreachable", &["host.docker.internal"]),
        ("uvx|orrery", "psycopg.OperationalError: connection to server at \"127.0.0.1\", port 5432 failed: Connection refused", "backend_unreachable", &["PostgreSQL", "127.0.0.1:5432"]),
        ("orrery|+DB=mysql://db.test/app", "panic: dial tcp: lookup db.test on 10.0.0.1:53: no such host\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/main.go:9 +0x1d", "backend_unreachable", &["db.test cannot be resolved", "DB in"]),
        ("npx|orrery|http://h.test/sse", "Error: Error POSTing to endpoint (HTTP 404)", "wrong_url", &["/mcp"]),
        ("npx|orrery|--port|3000", "Error: listen EADDRINUSE: address already in use :::3000", "port_taken", &["remove \"--port\", \"3000\"", "port 3000"]),
        ("orrery", "thread 'main' panicked at src/main.rs:3:5:\nthe gears are jammed\nnote: run with `RUST_BACKTRACE=1`", "-", &["the gears are jammed", "go by the line that is quoted"]),
        ("orrery", "WARN telemetry: getaddrinfo ENOTFOUND t.test\nError: the gears are jammed\nError: failed to start", "-", &["1: Error: the gears are jammed"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_programs_say_on_windows_and_macos() {
    expect_findings(&World::new(), &[
        ("orrery", "'astrolabe' is not recognized as an internal or external command,\noperable program or batch file.", "dependency_missing", &["install astrolabe"]),
        ("orrery", "astrolabe : The term 'astrolabe' is not recognized as the name of a cmdlet, function, script file, or operable program.", "dependency_missing", &["install astrolabe"]),
        ("uvx|orrery", "UnicodeEncodeError: 'charmap' codec can't encode character '\\u2705' in position 0", "variable_missing", &["PYTHONUTF8"]),
        ("npx|orrery", "npm error code ENOENT\nnpm error enoent ENOENT: no such file or directory, lstat 'C:\\Users\\ann\\AppData\\Roaming\\npm'", "path_missing", &["create the folder C:\\Users\\ann\\AppData\\Roaming\\npm"]),
        ("orrery", "PermissionError: [WinError 5] Access is denied: 'C:\\Windows\\System32\\logs'", "permission_denied", &["access to C:\\Windows\\System32\\logs"]),
        ("orrery", "Error: EPERM: operation not permitted, scandir '/Users/ann/Documents/notes'", "permission_denied", &["Privacy & Security"]),
        ("wsl|orrery", "Windows Subsystem for Linux has no installed distributions.", "runtime_missing", &["wsl --install"]),
        ("python3|-m|orrery", "xcode-select: note: No developer tools were found, requesting install.", "runtime_missing", &["xcode-select --install"]),
    ]);
}

#[cfg(unix)]
#[test]
fn a_verdict_does_not_wait_for_the_timeout() {
    let listen = "import socket, sys, time; s = socket.create_server(('127.0.0.1', 0)); \
        print('listening on port', s.getsockname()[1], file=sys.stderr); time.sleep(600)";
    let gives_up = "read request; echo 'Error: getaddrinfo ENOTFOUND api.test' >&2; cat >/dev/null; true";
    let patient = |entry| with(entry, json!({"connectTimeout": "10m"}));
    let python = json!({"command": fixture(".venv/bin/python"), "args": ["-S", "-c", listen]});
    let mut cases: Vec<Case> = vec![
        ("port", patient(python), "failed handshake wrong_transport", &["stdio_not_chosen"]),
        (
            "shell",
            patient(json!({"command": "sh", "args": ["-c", "sh", "orrery"]})),
            "failed handshake not_mcp",
            &["arguments_split"],
        ),
        (
            "asks",
            patient(shell("printf 'Continue? [y/N] ' >&2; sleep 600")),
            "failed handshake waiting_for_input",
            &[],
        ),
    ];
    if cfg!(target_os = "linux") {
        cases.push((
            "offline",
            patient(shell(gives_up)),
            "failed handshake timeout",
            &["network_unreachable"],
        ));
    }
    expect(&World::new(), &cases);
}

#[cfg(unix)]
#[test]
fn a_server_that_is_slow_after_an_error_or_a_side_port_is_waited_for() {
    let slow = |said: &str| {
        let server = format!(
            "'{}' -S '{}' crlf",
            fixture(".venv/bin/python").display(),
            fixture("faults/quirky.py").display()
        );
        shell(&format!("echo '{said}' >&2; sleep 4; exec {server}"))
    };
    expect(
        &World::new(),
        &[
            ("error", slow("Error: connect ECONNREFUSED 127.0.0.1:6379"), "ready", &[]),
            ("metrics", slow("metrics listening on port 9100"), "ready", &[]),
        ],
    );
}

#[test]
fn a_server_that_opens_and_is_useless_is_not_ready() {
    let empty = Mock::stdio(json!({"tools": 0}));
    let example = json!({"command": mock_binary(), "env": {"ORRERY_KEY": "<your key>"}});
    expect(
        &World::new(),
        &[
            ("empty", empty.entry(), "degraded tools/list nothing_offered", &["no tools"]),
            ("example", example, "degraded tools/list config_invalid", &["placeholder", "ORRERY_KEY"]),
        ],
    );
}

#[cfg(unix)]
#[test]
fn the_hint_says_that_a_credential_was_withheld() {
    let world = World::new().env("BILLING_TOKEN", "made-up-token");
    let wants_it = shell("env | grep -q made-up || echo 'Error: a token is required' >&2; exit 1");
    let names_it = with(quirky("crlf"), json!({"env": {"KEY": "${BILLING_TOKEN}"}}));
    world.servers(json!({"billing": names_it, "other": wants_it}));
    let _gateway = world.serve();
    let hint = world.wait_state("other", "failed")["failure"]["hint"].to_string();
    assert_mentions(&hint, &["BILLING_TOKEN", "withheld"]);
}

#[cfg(unix)]
#[test]
fn frames_and_usage_text_are_shown_only_when_asked_for() {
    let world = World::new();
    let script = r"printf 'Error: jammed\n    at turn (/app/gears.js:3:1)\nUsage: orrery\n  --fast  Hurry\n' >&2; exit 1";
    world.servers(json!({"orrery": shell(script)}));
    let brief = world.run(&["open", CONFIG]).stdout;
    assert!(
        brief.contains("exited with code 1: Error: jammed")
            && !brief.contains("gears.js")
            && !brief.contains("--fast"),
        "{brief}"
    );
    assert_mentions(
        &world.run(&["open", CONFIG, "--verbose"]).stdout,
        &["gears.js", "--fast", "process_exited"],
    );
    assert_mentions(&world.run(&["explain", "runtime_too_old"]).ok().stdout, &["newer runtime"]);
}
