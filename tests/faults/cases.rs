//! Opens many servers in one run, and holds each one's report against what is expected of it.

use std::path::PathBuf;

use crate::support::*;

/// A server's name, its entry, `STATE [STAGE CAUSE]`, and phrases that its report must have.
pub type Case<'a> = (&'a str, Value, &'a str, &'a [&'a str]);

/// Opens `cases`, and fails with every report that is not as expected.
#[track_caller]
pub fn expect(world: &World, cases: &[Case]) -> Output {
    expect_with(world, json!({}), cases)
}

/// [`expect`], with settings for the gateway.
#[track_caller]
pub fn expect_with(world: &World, settings: Value, cases: &[Case]) -> Output {
    let servers: serde_json::Map<_, _> =
        cases.iter().map(|(name, entry, ..)| (name.to_string(), entry.clone())).collect();
    world.config(json!({"mcpServers": servers, "rollcall": settings}));
    let output = world.run(&["open", CONFIG, "--json"]);
    let report = output.json();
    let mut wrong = Vec::new();
    for (name, _, verdict, phrases) in cases {
        let server =
            report["servers"].as_array().unwrap().iter().find(|server| server["name"] == *name).unwrap();
        let failure = &server["failure"];
        let found: Vec<_> = [&server["state"], &failure["stage"], &failure["cause"]]
            .into_iter()
            .filter_map(Value::as_str)
            .collect();
        let text = server.to_string().replace("\\\"", "\"");
        let missing: Vec<_> = phrases.iter().filter(|phrase| !text.contains(**phrase)).collect();
        let is_placed = failure["hint"].as_str().is_none_or(|hint| hint.contains("mcp.json:"));
        if found.join(" ") != *verdict || !missing.is_empty() || !is_placed {
            wrong.push(format!("{name}: expected {verdict}, lacks {missing:?}\n{text}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    output
}

/// An entry that runs `script` in a shell.
#[cfg(unix)]
pub fn shell(script: &str) -> Value {
    json!({"command": "/bin/sh", "args": ["-c", script]})
}

/// An entry for `fixtures/faults/quirky.py`.
#[cfg(unix)]
pub fn quirky(quirk: &str) -> Value {
    json!({"command": fixture(".venv/bin/python"), "args": ["-S", fixture("faults/quirky.py"), quirk]})
}

#[cfg(unix)]
pub fn fixture(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "fixtures", path].iter().collect()
}

/// `entry` with more keys.
pub fn with(mut entry: Value, more: Value) -> Value {
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    entry
}

/// Writes a file that may be run.
#[cfg(unix)]
pub fn program(world: &World, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    use std::{fs, os::unix::fs::PermissionsExt};

    // A process forked by another test while a file is open for writing makes it "busy" to run, so
    // the file that is run is one that this process never opened.
    let (draft, path) = (world.write(format!("{name}.draft"), contents), world.path(name));
    assert!(world.program("cp").arg(&draft).arg(&path).status().unwrap().success());
    fs::remove_file(draft).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// Writes a command called `name` that prints `said` to stderr and exits with 1.
pub fn stand_in(world: &World, name: &str, said: &str) -> PathBuf {
    cfg_select! {
        unix => program(world, name, format!("#!/bin/sh\ncat >&2 <<'END'\n{said}\nEND\nexit 1\n")),
        _ => {
            // `cmd` would change what it prints, so the mock prints it.
            let bytes = json!(format!("{said}\n").replace('\n', "\r\n").as_bytes());
            let script = format!("@\"{}\" exit=1 stderr_bytes={bytes}\r\n", mock_binary().display());
            world.write(format!("{name}.cmd"), script)
        }
    }
}
