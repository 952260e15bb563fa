//! Processes that end before they are ready.

use crate::{cases::*, support::*};

const EXITED: &str = "failed handshake process_exited";

#[test]
fn an_exit_is_reported_with_its_code_and_its_reason() {
    let buried =
        "seq 2000 >&2; echo 'Error: the vault is sealed' >&2; seq 300 | sed 's/^/    at frame /' >&2; exit 3";
    let dumps_a_response =
        r#"printf '%s\n' 'Error: status 401' "  'content-length': '25'," "  'Content-Length'," >&2; exit 1"#;
    let wants_a_key = shell("echo 'ORRERY_TOKEN must be set' >&2; exit 1");
    let import = json!({"command": fixture(".venv/bin/python"), "args": ["-S", "-c", "import astrolabe"]});
    expect(
        &World::new(),
        &[
            ("buried", shell(buried), EXITED, &["\"exit_code\":3", "the vault is sealed", "at frame 300"]),
            ("key", wants_a_key.clone(), EXITED, &[r#"set ORRERY_TOKEN in this server's "env""#]),
            (
                "bad_key",
                with(wants_a_key, json!({"env": {"ORRERY_TOKEN": ""}})),
                EXITED,
                &["where it is empty"],
            ),
            ("module", import, EXITED, &["No module named 'astrolabe'", "pip install astrolabe"]),
            (
                "usage",
                shell("echo 'Usage: orrery <folder>'; exit 2"),
                EXITED,
                &["Usage: orrery", r#"add <folder> to "args""#],
            ),
            ("last_words", shell("printf 'no line end' >&2; exit 1"), EXITED, &["no line end"]),
            ("http_dump", shell(dumps_a_response), EXITED, &["status 401"]),
            ("http_header", shell("echo 'Error: missing header X-Team' >&2; exit 1"), EXITED, &["X-Team"]),
            ("content", shell("exit 0"), EXITED, &["\"exit_code\":0", "without serving"]),
            ("own_127", shell("echo 'quota used up' >&2; exit 127"), EXITED, &["quota used up"]),
            (
                "listing",
                quirky("tools_crash"),
                "failed tools/list process_exited",
                &["segment table overflow"],
            ),
        ],
    );
}

#[test]
fn a_wrapper_passes_on_the_fate_of_its_child() {
    let world = World::new();
    world.write("plain", "#!/bin/sh\n");
    let killed = "failed handshake process_killed";
    expect(
        &world,
        &[
            ("killed", shell("kill -KILL $$"), killed, &["SIGKILL", "memory"]),
            ("child_killed", shell("sh -c 'kill -KILL $$'; exit $?"), killed, &["code 137", "SIGKILL"]),
            (
                "child_missing",
                shell("astrolabe --stdio"),
                "failed handshake command_not_found",
                &["install astrolabe"],
            ),
            ("child_refused", shell("./plain"), "failed handshake command_not_executable", &["code 126"]),
        ],
    );
}

#[test]
fn an_unset_variable_is_blamed_only_when_it_may_matter() {
    let optional = json!({"env": {"KEY": "${ORRERY_KEY}"}});
    let other_reason = shell("echo 'Error: Cannot find module ./dist' >&2; exit 1");
    expect(
        &World::new(),
        &[
            (
                "in_args",
                json!({"command": "sh", "args": ["${ORRERY_KEY}"]}),
                "failed config variable_unset",
                &["ORRERY_KEY"],
            ),
            (
                "needed",
                with(shell("exit 1"), optional.clone()),
                "failed handshake variable_unset",
                &["ORRERY_KEY", "code 1"],
            ),
            ("unneeded", with(quirky("crlf"), optional.clone()), "ready", &["ORRERY_KEY"]),
            ("innocent", with(other_reason, optional), EXITED, &["Cannot find module"]),
        ],
    );
}

#[test]
fn an_earlier_error_is_not_blamed_for_a_kill() {
    let world = World::new();
    world.servers(
        json!({"one": shell("echo 'Error: connect ECONNREFUSED 127.0.0.1:5432' >&2; kill -KILL $$")}),
    );
    let failure = &server_in(&world.run(&["open", CONFIG, "--json"]).json(), "one")["failure"];
    assert_eq!(
        (&failure["message"], &failure["finding"]),
        (&json!("the process was killed by SIGKILL"), &Value::Null)
    );
}

#[cfg(target_os = "linux")]
#[test]
fn an_exit_is_reported_when_no_thread_can_be_started() {
    let world = World::new();
    world.servers(json!({"one": quirky("crlf")}));
    // The limit on threads does not bind root, so root runs the gateway as another user with root's files.
    let as_a_user = |words: &[&str]| {
        let mut command = world.program("setpriv");
        if world.program("id").arg("-u").output().unwrap().stdout == b"0\n" {
            command.args(["--reuid=65533", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]);
        }
        Running::spawn(command.args(words))
    };
    let gateway =
        Gateway::of(as_a_user(&[env!("CARGO_BIN_EXE_rollcall"), "serve", CONFIG, "--listen", "127.0.0.1:0"]));
    gateway.stderr.wait_for("one is ready");
    let status = gateway.client(Era::Old).call("rollcall__status", json!({}));
    let pid = server_in(&status["result"]["structuredContent"], "one")["pid"].as_u64().unwrap();
    as_a_user(&["prlimit", "--nproc=1:", "--pid", &gateway.pid().to_string()]).finish().ok();
    signal(pid.try_into().unwrap(), "KILL");
    gateway.stderr.wait_for("killed by SIGKILL");
    assert_eq!(gateway.get("/healthz").status, 200);
}
