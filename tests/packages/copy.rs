//! The lasting copy. These tests need no launcher: they put the binary where one would.

use std::{io::Write, path::Path};

use crate::*;

const IN_NPX: &str = "cache/_npx/1/node_modules/mcp-rollcall/rollcall";

/// A link takes no time, and leaves no file open for writing in a process that another test is starting.
fn fetch(world: &World, path: &str) -> PathBuf {
    let (own, path) = (rollcall_binary(), world.path(path).with_extension(EXE_EXTENSION));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::hard_link(&own, &path).or_else(|_| fs::copy(&own, &path).map(drop)).unwrap();
    path
}

#[track_caller]
fn run(world: &World, program: &Path, args: &[&str]) -> String {
    Running::spawn(world.program(program).args(args)).finish().ok().stdout
}

/// With more bytes at its end a program is another version, and still runs. On Unix a child writes them: a process
/// that another test is starting would inherit the open file, and a program that is open for writing cannot be run.
fn make_old(world: &World, program: &Path) {
    if cfg!(unix) {
        run(world, "sh".as_ref(), &["-c", r#"printf old >> "$0""#, program.to_str().unwrap()]);
    } else {
        fs::File::options().append(true).open(program).unwrap().write_all(b"old").unwrap();
    }
}

fn world_with(notes: &Mock) -> World {
    let world = World::new();
    world.write(CLAUDE, json!({"mcpServers": {"notes": notes.entry()}}).to_string());
    world
}

#[test]
fn a_dry_run_names_the_copy_and_makes_none() {
    let world = world_with(&Mock::stdio(json!({})));
    let shown = run(&world, &fetch(&world, IN_NPX), &["install", "claude-code", "--dry-run"]);
    assert_mentions(&shown, &[&format!("{}\n  rollcall is copied here", lasting_copy(&world).display())]);
    assert!(!world.path("home/.local").exists());
}

#[test]
fn a_rollcall_that_will_stay_is_not_copied() {
    let world = world_with(&Mock::stdio(json!({})));
    world.run(&["install", "claude-code"]).ok();
    assert!(!lasting_copy(&world).exists());
}

#[test]
fn the_copy_is_replaced_while_a_wrapper_runs_from_it() {
    let notes = Mock::stdio(json!({}));
    let world = world_with(&notes);
    let (fetched, copy) = (fetch(&world, IN_NPX), lasting_copy(&world));
    let install = || run(&world, &fetched, &["install", "claude-code"]);
    let is_current = || fs::read(&copy).unwrap() == fs::read(&fetched).unwrap();
    install();
    assert_eq!(install().trim(), "Nothing to change for Claude Code.");

    make_old(&world, &copy);
    let (wrapper, client) = launch(&world);
    assert_mentions(&install(), &["is replaced with it"]);
    assert!(is_current());
    assert_echoes(&client);
    wrapper.finish().ok();

    // A rollcall from elsewhere keeps it up to date too, and what Windows could not remove is gone by then.
    make_old(&world, &copy);
    world.run(&["install", "claude-code"]).ok();
    assert!(is_current());
    assert_eq!(fs::read_dir(copy.parent().unwrap()).unwrap().count(), 1);
    assert_echoes(&launch(&world).1);
}

#[test]
fn a_copy_that_was_deleted_is_made_again() {
    let notes = Mock::stdio(json!({}));
    let world = world_with(&notes);
    world.write("venv/pyvenv.cfg", "");
    let fetched = fetch(&world, "venv/bin/rollcall");
    run(&world, &fetched, &["install", "claude-code"]);
    fs::remove_file(lasting_copy(&world)).unwrap();
    run(&world, &fetched, &["install", "claude-code"]);
    assert_echoes(&launch(&world).1);
}

#[test]
fn a_client_is_left_as_it_was_if_the_copy_cannot_be_made() {
    let world = world_with(&Mock::stdio(json!({})));
    world.write("home/.local/share/rollcall", "a file");
    let before = read(&world, CLAUDE);
    let failed =
        Running::spawn(world.program(fetch(&world, IN_NPX)).args(["install", "claude-code"])).finish();
    assert_eq!((failed.code, read(&world, CLAUDE)), (1, before));
    assert_mentions(&failed.stderr.replace('\\', "/"), &[".local/share/rollcall/bin"]);
}

#[test]
fn entries_and_hooks_that_point_into_a_cache_are_moved_to_the_copy() {
    let world = World::new();
    let fetched = fetch(&world, IN_NPX);
    let entry = json!({"command": fetched, "args": ["wrap", "--name", "notes", "--config", "c", "--", "x"]});
    world.write(CLAUDE, json!({"mcpServers": {"notes": entry}}).to_string());
    let hook = json!({"type": "command", "command": format!("'{}' hook claude-code", fetched.display())});
    world.write(HOOKS, json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string());
    run(&world, &fetched, &["install", "claude-code"]);
    for file in [CLAUDE, HOOKS].map(|file| read(&world, file).to_string()) {
        assert!(file.contains(".local") && !file.contains("_npx"), "{file}");
    }
}

#[test]
fn the_hints_of_a_copy_that_is_not_on_the_path_name_its_file() {
    let world = world_with(&Mock::stdio(json!({}))).env("PATH", "");
    run(&world, &fetch(&world, IN_NPX), &["install", "claude-code"]);
    let hint =
        |world: &World| Running::spawn(world.program(lasting_copy(world)).arg("status")).finish().stderr;
    assert_mentions(&hint(&world), &[".local/share/rollcall/bin/rollcall"]);
    let folder = lasting_copy(&world).parent().unwrap().to_owned();
    assert_mentions(&hint(&world.env("PATH", folder)), &["`rollcall serve`"]);
}
