//! What only Windows has: batch files as launchers, its exit codes and code pages, and the Store's aliases.

use std::{fs, path::PathBuf};

use crate::{cases::*, support::*};

const MISSING: &str = "failed connect command_not_found";
const EXITED: &str = "failed handshake process_exited";

/// A batch file that passes its arguments on to the mock, as npm's do to Node.js.
fn launcher(world: &World, name: &str) -> PathBuf {
    world.write(name, format!("@echo off\r\n\"{}\" %*\r\n", mock_binary().display()))
}

/// A program that is the mock under another name.
fn copy_of_the_mock(world: &World, name: &str) -> PathBuf {
    let path = world.write(name, "");
    fs::copy(mock_binary(), &path).unwrap();
    path
}

fn on_path(folder: PathBuf, command: &str, args: &[&str]) -> Value {
    json!({"command": command, "args": args, "env": {"Path": folder}})
}

fn mock(args: &[&str]) -> Value {
    json!({"command": mock_binary(), "args": args})
}

/// The world has no `PATHEXT`, as under Claude Desktop.
#[test]
fn a_launcher_is_found_without_pathext() {
    let world = World::new();
    launcher(&world, "Program Files/npx.cmd");
    world.write("Program Files/npx", "#!/bin/sh\n");
    copy_of_the_mock(&world, "Program Files/uvx.exe");
    copy_of_the_mock(&world, "Program Files/node.exe");
    let script = world.write("Program Files/orrery", "#!/usr/bin/env node\n");
    launcher(&world, "home/AppData/Roaming/npm/sextant.cmd");
    let entry = |command, args| on_path(world.path("Program Files"), command, args);
    expect(
        &world,
        &[
            ("batch", entry("npx", &[]), "ready", &[]),
            ("program", entry("uvx", &[]), "ready", &[]),
            ("with_ending", entry("NPX.CMD", &[]), "ready", &[]),
            ("by_path", json!({"command": world.path("Program Files/npx")}), "ready", &[]),
            ("through_cmd", entry("cmd", &["/c", "npx"]), "ready", &[]),
            // The mock takes the script's path for a setting, which shows that it ran as the interpreter.
            ("script", entry(script.to_str().unwrap(), &[]), EXITED, &["unknown field"]),
            ("typo", entry("uvz", &[]), MISSING, &["did you mean uvx?"]),
            ("elsewhere", entry("sextant", &[]), MISSING, &["command_off_path", "sextant.cmd"]),
        ],
    );
}

#[test]
fn a_batch_file_passes_each_argument_on_as_it_is_written() {
    let (world, server) = (World::new(), Mock::stdio(json!({})));
    let control = server.argument();
    let args =
        [&control, "--", "a b", "", "a&b", "x & echo ran>ran", r#"{"a": "b c"}"#, r"C:\a b\", "a|b^(c)", "é"];
    world.servers(json!({"a": {"command": launcher(&world, "R and D (x86)/npx.cmd"), "args": args}}));
    world.run(&["open", CONFIG]).ok();
    assert_eq!(server.event("started")["args"], json!(args));
    assert!(!world.path("ran").exists());
}

#[test]
fn what_cannot_be_launched_says_why() {
    let world = World::new();
    let file = |name: &str, contents: &[u8]| json!({"command": world.write(name, contents)});
    let two_lines = json!({"command": launcher(&world, "npx.cmd"), "args": ["a\nb"]});
    let format = "failed connect exec_format";
    expect(
        &world,
        &[
            ("python", file("server.py", b"import sys\n"), format, &[r#""command": "python","#]),
            ("node", file("index.js", b"main()\n"), format, &[r#""command": "node""#]),
            (
                "folder",
                json!({"command": world.path("home")}),
                "failed connect command_not_executable",
                &["a folder"],
            ),
            ("two_lines", two_lines, "failed connect config_invalid", &["batch file arguments"]),
        ],
    );
}

#[test]
fn windows_own_exit_codes_are_named() {
    let exits = |status: u32| mock(&[&format!("exit={}", status.cast_signed())]);
    let killed = "failed handshake process_killed";
    expect(
        &World::new(),
        &[
            (
                "crash",
                exits(0xC000_0005),
                killed,
                &["STATUS_ACCESS_VIOLATION, 0xC0000005", "install it again"],
            ),
            ("ctrl_c", exits(0xC000_013A), killed, &["Ctrl-C"]),
            ("memory", exits(0xC000_012D), killed, &["resource_exhausted"]),
            ("dll", exits(0xC000_0135), "failed handshake interpreter_not_found", &["Visual C++"]),
            ("processor", exits(0xC000_007B), "failed handshake exec_format", &["another processor"]),
            ("no_command", exits(9009), "failed handshake command_not_found", &["code 9009"]),
        ],
    );
}

/// The bytes are those of a Western system's code pages: 437 or 850 in the console, and 1252 elsewhere.
#[test]
fn text_in_a_code_page_is_read() {
    let prints = |bytes: &[u8]| mock(&[&format!("stderr_bytes={}", json!(bytes)), "exit=1"]);
    let wide: Vec<u8> = "Error: clé refusée\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    expect(
        &World::new(),
        &[
            ("console", prints(b"Error: cl\x82 refus\x82e\r\n"), EXITED, &["Error: clé refusée"]),
            ("system", prints(b"Error: cl\xe9 refus\xe9e\r\n"), EXITED, &["Error: clé refusée"]),
            ("utf8", prints("Error: clé refusée\r\n".as_bytes()), EXITED, &["Error: clé refusée"]),
            ("utf16", prints(&wide), EXITED, &["Error: clé refusée"]),
        ],
    );
}

#[test]
fn the_stores_alias_for_python_is_told_from_python_and_fixed() {
    let world = World::new();
    let aliases = "home/AppData/Local/Microsoft/WindowsApps";
    for name in ["python", "python3"] {
        world.write(
            format!("{aliases}/{name}.cmd"),
            "@echo Python wurde nicht gefunden 1>&2\r\n@exit 9009\r\n",
        );
    }
    // Without the machine's own PATH, on which there may be a Python.
    let path = world.path(aliases);
    let world = world.env("PATH", path);
    let (entry, missing) =
        (json!({"command": "python3", "args": ["era=old"]}), "failed handshake command_not_found");
    expect(&world, &[("a", entry.clone(), missing, &["runtime_missing", "alias for the Microsoft Store"])]);

    let python = copy_of_the_mock(&world, "home/AppData/Local/Programs/Python/Python313/python.exe");
    expect(&world, &[("a", entry, missing, &["command_off_path", "Python313"])]);
    assert_eq!(fixed(&world)["command"], json!(python));
}

#[test]
fn the_command_behind_cmd_is_diagnosed_and_fixed() {
    let world = World::new();
    launcher(&world, "bin/npx.cmd");
    let entry = on_path(world.path("bin"), "cmd", &["/d", "/c", "npz", "era=old"]);
    let phrases = ["no command named npz", "did you mean npx? Use that after \"/c\""];
    expect(&world, &[("a", entry, "failed handshake command_not_found", &phrases)]);
    assert_eq!(fixed(&world)["args"], json!(["/d", "/c", "npx", "era=old"]));
}

#[test]
fn an_entry_from_macos_or_wsl_is_translated() {
    let world = World::new();
    launcher(&world, "bin/npx.cmd");
    let python = copy_of_the_mock(&world, "app/.venv/Scripts/python.exe");
    let in_wsl = world.path("app/.venv/bin/python3").display().to_string().replace('\\', "/");
    let in_wsl = format!("/mnt/{}{}", in_wsl[..1].to_lowercase(), &in_wsl[2..]);
    let entry = |command, args| on_path(world.path("bin"), command, args);
    for (entry, command) in [
        (entry("/opt/homebrew/bin/npx", &[]), json!("npx")),
        (entry("zsh", &["-lc", "npx era=old"]), json!("npx")),
        (entry("env", &["MODE=new", "npx"]), json!("npx")),
        (entry(&in_wsl, &[]), json!(python)),
    ] {
        expect(&world, &[("a", entry, MISSING, &["other_system"])]);
        assert_eq!(fixed(&world)["command"], command);
    }
}

/// Server `a`'s entry after `rollcall fix` has made it work.
#[track_caller]
fn fixed(world: &World) -> Value {
    world.run(&["fix", CONFIG, "--yes"]).ok();
    serde_json::from_slice::<Value>(&fs::read(world.path(CONFIG)).unwrap()).unwrap()["mcpServers"]["a"].take()
}
