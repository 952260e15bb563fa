//! `install`, `uninstall`, and the wrappers that they leave in a client's files.

mod files;
mod ownership;
mod platforms;
mod policies;
mod remote;
#[path = "../support/mod.rs"]
mod support;
mod wrappers;

use std::fs;

use support::*;

const CLAUDE: &str = "home/.claude.json";
const CODEX: &str = "home/.codex/config.toml";
const CURSOR: &str = "home/.cursor/mcp.json";

fn read(world: &World, path: &str) -> String {
    fs::read_to_string(world.path(path)).unwrap()
}

fn parsed(world: &World, path: &str) -> Value {
    serde_json::from_str(&read(world, path)).unwrap()
}

/// `text` without this machine's paths, and with Unix's separators.
fn portable(world: &World, text: &str) -> String {
    let [program, root] = [rollcall_binary(), world.path("")].map(|path| slashed(path.to_str().unwrap()));
    slashed(text).replace(&program, "ROLLCALL").replace(&root, "/")
}

/// Where desktop programs keep their settings.
const APPS: &str = cfg_select! {
    windows => "home/AppData/Roaming",
    target_os = "macos" => "home/Library/Application Support",
    _ => "home/.config",
};

/// Starts `entry` as a client would, without the variables that clients keep to themselves.
fn launch(world: &World, entry: &Value) -> (Running, Client) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut command = world.program(text(&entry["command"]));
    command.args(entry["args"].as_array().unwrap().iter().map(text)).env_remove("XDG_STATE_HOME");
    command.envs(entry["env"].as_object().into_iter().flatten().map(|(name, value)| (name, text(value))));
    let wrapper = Running::spawn(&mut command);
    let client = Client::stdio(&wrapper, Era::Old).open();
    (wrapper, client)
}

/// Installs into a file that holds `bytes`, and checks that `uninstall` gives them back.
#[track_caller]
fn assert_round_trip(install: &[&str], path: &str, bytes: &[u8]) {
    let world = World::new();
    let file = world.write(path, bytes);
    let shown = world.run(&[&["install"], install].concat()).ok().stdout;
    assert!(!shown.contains("stays as it is") || shown.contains("line stays"), "{shown}");
    assert_ne!(fs::read(&file).unwrap(), bytes);
    let listing = world.run(&["open", "--dry-run", "--json"]).ok().stdout;
    assert!(!listing.contains("--config"), "{listing}");
    world.run(&["uninstall", install[0]]).ok();
    assert_eq!(fs::read(&file).unwrap().escape_ascii().to_string(), bytes.escape_ascii().to_string());
}
