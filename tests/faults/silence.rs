//! Servers that never answer, and what they do instead.

use crate::{cases::*, support::*, web};

/// Time enough for a process to start and speak on a loaded machine.
fn briefly(entry: Value) -> Value {
    with(entry, json!({"connectTimeout": "6s"}))
}

fn then_waits(script: &str) -> Value {
    briefly(shell(&format!("{script}; sleep 600")))
}

#[test]
fn silence_is_explained_by_what_the_server_does_instead() {
    let listen = "import socket, time; s = socket.create_server(('127.0.0.1', 0)); time.sleep(600)";
    let grandchild = format!("'{}' -S -c \"{listen}\"", fixture(".venv/bin/python").display());
    let sign_in = "echo 'To authorize this client, visit https://login.example.test/start' >&2";
    let mute = web::serve(|_| web::HOLD.into());
    let (timeout, asks, framing) =
        ("failed handshake timeout", "failed handshake waiting_for_input", "failed handshake wrong_framing");
    let mut cases: Vec<Case> = vec![
        (
            "busy",
            then_waits("echo 'acquiring the lock' >&2"),
            timeout,
            &["within 6s", "acquiring the lock", "connectTimeout"],
        ),
        ("progress", then_waits("printf 'Loading model: ' >&2"), timeout, &["Loading model"]),
        ("npx", then_waits("printf 'Ok to proceed? (y) '"), asks, &["Ok to proceed?", r#""-y""#]),
        ("password", then_waits("printf 'Passphrase for key: ' >&2"), asks, &["Passphrase for key"]),
        (
            "took_a_message",
            briefly(shell("printf 'Continue? [y/N] ' >&2; read a; exit 1")),
            asks,
            &["Continue?"],
        ),
        ("sign_in", then_waits(sign_in), asks, &["login.example.test"]),
        ("indented", briefly(quirky("indented")), framing, &["several lines"]),
        ("repr", briefly(quirky("python_repr")), "failed handshake invalid_response", &["valid JSON"]),
        ("echo", briefly(json!({"command": "cat"})), "failed handshake not_mcp", &["repeats its input"]),
        ("no_newline", briefly(quirky("no_newline")), framing, &["no newline"]),
        ("on_stderr", briefly(quirky("answers_on_stderr")), framing, &["to stderr"]),
        ("header_reader", then_waits("echo 'no Content-Length in header' >&2"), framing, &["Content-Length"]),
        ("mute_http", briefly(json!({"url": mute.url("/mcp")})), timeout, &["within 6s"]),
        (
            "mute_tls",
            briefly(json!({"url": mute.url("/mcp").replace("http", "https")})),
            "failed connect timeout",
            &["6s"],
        ),
        (
            "prompts",
            with(quirky("prompts_hang"), json!({"listTimeout": "5s"})),
            "degraded prompts/list timeout",
            &["5s", "listTimeout"],
        ),
    ];
    if cfg!(target_os = "linux") {
        cases.extend::<[Case; 3]>([
            ("port", then_waits(&grandchild), "failed handshake wrong_transport", &["listens on port"]),
            ("not_reading", then_waits("true"), timeout, &["has not read the request"]),
            (
                "swallows",
                briefly(shell("cat >/dev/null; true")),
                timeout,
                &["has read the request", "no headers"],
            ),
        ]);
    }
    expect(&World::new(), &cases);
}
