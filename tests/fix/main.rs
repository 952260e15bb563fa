//! `rollcall fix`, on servers that complain as real ones do.
#![cfg(target_os = "linux")]

mod secrets;
#[path = "../support/mod.rs"]
mod support;
mod terminal;

use std::{fs, os::unix::fs::PermissionsExt};

use support::*;
use terminal::at_terminal;

/// It refuses unknown flags, then wants `NOTES_API_KEY`, and notes each start in `starts`.
const SERVER: &str = r#"#!/bin/sh
echo "$*" >>"$HOME/starts"
for word; do
    case $word in
    --read-only | --verbose) ;;
    *)
        printf 'usage: notes [--read-only] [--verbose]\nnotes: error: unrecognized arguments: %s\n' "$word" >&2
        exit 2
        ;;
    esac
done
[ -n "$NOTES_API_KEY" ] || { echo "Error: NOTES_API_KEY environment variable is required" >&2; exit 1; }
[ "$NOTES_API_KEY" = walrus-4-marzipan ] || { echo "Error: the moon is not full" >&2; exit 1; }
exec MOCK
"#;
const KEY: &str = "walrus-4-marzipan";

/// A world with the program `notes` on `PATH`.
fn world() -> World {
    let world = World::new();
    let server = world.write("bin/notes", SERVER.replace("MOCK", mock_binary().to_str().unwrap()));
    fs::set_permissions(server, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", world.path("bin").display());
    world.env("PATH", path)
}

fn read(world: &World, path: &str) -> String {
    fs::read_to_string(world.path(path)).unwrap()
}

fn misspelt() -> String {
    json!({"mcpServers": {"a": {"command": "notes", "args": ["--read-onl"], "env": {"NOTES_API_KEY": KEY}}}})
        .to_string()
}

#[test]
fn two_faults_are_mended_in_each_syntax_and_every_other_byte_stays() {
    let files = [
        (
            "mcp.json",
            "{\"mcpServers\": {\r\n  \"a\": { // mine\r\n    \"command\": \"notes\", \"args\": [/* safe */ \"--read-onl\"],\r\n    \"env\": {\"NOTES_APIKEY\": \"KEY!\"}}}}",
        ),
        (
            "home/.codex/config.toml",
            "[mcp_servers.a]\ncommand = 'notes'\nargs = ['--read-onl'] # safe\n\n[mcp_servers.a.env]\nNOTES_APIKEY = 'KEY!'\n",
        ),
        (
            "home/.config/goose/config.yaml",
            "extensions:\n  a:\n    cmd: notes\n    args:\n      - \"--read-onl\" # safe\n    envs:\n      NOTES_APIKEY: KEY!\n",
        ),
        (
            "opencode.json",
            r#"{"mcp": {"a": {"type": "local", "command": ["notes", "--read-onl"], "environment": {"NOTES_APIKEY": "KEY!"}}}}"#,
        ),
    ];
    for (path, text) in files {
        let (world, text) = (world(), text.replace("KEY!", KEY));
        world.write(path, &text);
        let shown = world.run(&["fix", path, "--yes"]).ok().stdout;
        assert_eq!(
            read(&world, path),
            text.replace("--read-onl", "--read-only").replace("APIKEY", "API_KEY")
        );
        assert_mentions(&shown, &["+ ", "--read-only", "8 tools; written to", "1 of 1 server usable"]);
        assert!(!shown.contains(KEY), "{shown}");
    }
}

#[test]
fn a_wrapped_entry_is_mended_behind_its_wrapper() {
    let world = world();
    world.write("home/.cursor/mcp.json", misspelt());
    world.run(&["install", "cursor"]).ok();
    assert_mentions(&world.run(&["fix", "--yes"]).ok().stdout, &["rollcall restart a"]);
    world.run(&["uninstall", "cursor"]).ok();
    assert_eq!(read(&world, "home/.cursor/mcp.json"), misspelt().replace("--read-onl", "--read-only"));
}

#[test]
fn nothing_changed_runs_without_a_yes() {
    let world = world();
    world.write(CONFIG, misspelt());
    for flags in [&[][..], &["--dry-run"], &["--dry-run", "--yes"]] {
        let Output { code, stdout, .. } = world.run(&[&["fix", CONFIG], flags].concat());
        assert_eq!(code, 1);
        assert_mentions(&stdout, &["a   - \"args\": [\"--read-onl\"]\n    + \"args\": [\"--read-only\"]\n"]);
    }
    let terminal = at_terminal(&world, "fix mcp.json", "Try it?");
    terminal.type_line("n");
    assert_eq!(terminal.finish().0, 1);
    assert!(!read(&world, "home/starts").contains("--read-only"));
    assert_eq!(read(&world, CONFIG), misspelt());
}

#[test]
fn an_edit_after_which_the_server_still_fails_is_not_written() {
    let (world, text) = (world(), misspelt().replace(KEY, "another-4-key"));
    world.write(CONFIG, &text);
    let Output { code, stdout, .. } = world.run(&["fix", CONFIG, "--yes"]);
    assert_mentions(&stdout, &["the moon is not full", "0 of 1 server usable"]);
    assert_eq!((code, read(&world, CONFIG)), (1, text));
}

#[test]
fn what_is_saved_while_the_question_stands_is_kept() {
    let other_key = misspelt().replacen('{', "{\"theme\": \"dark\", ", 1);
    let same_entry = misspelt().replace("\"args\":[", "\"args\":[\"--verbose\",");
    for (saved, expected) in [
        (&other_key, (0, other_key.replace("--read-onl", "--read-only"))),
        (&same_entry, (1, same_entry.clone())),
    ] {
        let world = world();
        world.write(CONFIG, misspelt());
        let terminal = at_terminal(&world, "fix mcp.json", "Try it?");
        world.write(CONFIG, saved);
        terminal.type_line("");
        assert_eq!((terminal.finish().0, read(&world, CONFIG)), expected);
    }
}

#[test]
fn the_exit_code_counts_the_enabled_servers_that_are_chosen() {
    let world = world();
    let (well, lost) = (json!({"command": mock_binary()}), json!({"command": "false"}));
    world.servers(json!({"well": well, "lost": lost, "off": {"command": "false", "disabled": true}}));
    let code = |args: &[&str]| world.run(&[&["fix", CONFIG, "--yes"], args].concat()).code;
    assert_eq!(
        [code(&[]), code(&["--server", "well", "--server", "off"]), code(&["--server", "wel"])],
        [1, 0, 2]
    );
}
