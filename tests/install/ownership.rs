//! A user's file is theirs: its owner, its links, and what its client saves meanwhile.
#![cfg(unix)]

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use crate::*;

const SERVERS: &str = r#"{"mcpServers": {"a": {"command": "x"}}}"#;

#[test]
fn links_and_permissions_stay() {
    let world = World::new();
    let target = world.write("dotfiles/cursor.json", SERVERS);
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(world.path("home/.cursor")).unwrap();
    symlink(&target, world.path(CURSOR)).unwrap();
    fs::hard_link(world.write("dotfiles/claude.json", SERVERS), world.path(CLAUDE)).unwrap();
    fs::create_dir(world.path("home/.claude")).unwrap();
    symlink("../../dotfiles/settings.json", world.path("home/.claude/settings.json")).unwrap();

    world.run(&["install", "cursor", "claude-code"]).ok();
    assert!(
        ["cursor", "claude"].iter().all(|it| read(&world, &format!("dotfiles/{it}.json")).contains("wrap"))
    );
    assert!(read(&world, "dotfiles/settings.json").contains("hook claude-code"));
    assert_eq!(target.metadata().unwrap().mode() & 0o777, 0o640);

    world.run(&["uninstall", "cursor", "claude-code"]).ok();
    assert!(world.path(CURSOR).is_symlink() && world.path("home/.claude/settings.json").is_symlink());
    assert!(!world.path("dotfiles/settings.json").exists());
    assert_eq!((&*read(&world, CLAUDE), world.path(CLAUDE).metadata().unwrap().nlink()), (SERVERS, 2));
}

#[test]
fn what_root_writes_in_a_users_home_is_that_users() {
    let world = World::new();
    let world = {
        let state = world.path("home/.local/state");
        world.env("XDG_STATE_HOME", state)
    };
    let file = world.write(CLAUDE, r#"{"mcpServers": {"a": {"command": "x", "args": []}}}"#);
    if let Err(error) = [world.path("home"), file].iter().try_for_each(|it| chown(it, Some(4321), Some(4321)))
    {
        return assert!(std::env::var_os("CI").is_none(), "this test needs root: {error}");
    }
    world.run(&["install", "claude-code"]).ok();
    for path in
        [CLAUDE, "home/.claude", "home/.claude/settings.json", "home/.local", "home/.local/state/rollcall"]
    {
        let metadata = world.path(path).metadata().unwrap();
        assert_eq!((metadata.uid(), metadata.gid()), (4321, 4321), "{path}");
    }
}

/// The client saves once, as soon as a draft shows that `install` has read the file and is about to replace it.
#[test]
fn a_save_by_the_client_is_not_lost() {
    let state = |saves: u32| {
        json!({"saves": saves, "cache": "x".repeat(4 << 20), "mcpServers": {"a": {"command": "x"}}})
            .to_string()
    };
    let world = World::new();
    let (file, save) = (world.write(CLAUDE, state(0)), world.write("saved", state(1)));
    let (events, changes) = std::sync::mpsc::channel();
    let mut watcher = notify::recommended_watcher(events).unwrap();
    notify::Watcher::watch(&mut watcher, &world.path("home"), notify::RecursiveMode::NonRecursive).unwrap();
    let install = world.spawn(&["install", "claude-code", "--no-hooks"]);
    while !changes.recv_timeout(PATIENCE).unwrap().unwrap().kind.is_create() {}
    fs::rename(save, file).unwrap();
    install.finish().ok();
    assert_eq!(parsed(&world, CLAUDE)["saves"], 1);
}
