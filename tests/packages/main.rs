//! The packages that `scripts/package` makes, installed from their files in an empty home.

mod copy;
#[cfg(unix)]
mod launchers;
#[path = "../support/mod.rs"]
mod support;

use std::{env::consts::EXE_EXTENSION, fs, path::PathBuf};

use support::*;

const CLAUDE: &str = "home/.claude.json";
const HOOKS: &str = "home/.claude/settings.json";

fn lasting_copy(world: &World) -> PathBuf {
    world.path("home/.local/share/rollcall/bin/rollcall").with_extension(EXE_EXTENSION).components().collect()
}

fn read(world: &World, path: &str) -> Value {
    serde_json::from_slice(&fs::read(world.path(path)).unwrap()).unwrap()
}

/// Starts the wrapper of `notes` as Claude Code would, and checks that it is the lasting copy.
#[track_caller]
fn launch(world: &World) -> (Running, Client) {
    let entry = &read(world, CLAUDE)["mcpServers"]["notes"];
    assert_eq!(entry["command"], json!(lasting_copy(world)));
    let args = entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let wrapper = Running::spawn(world.program(lasting_copy(world)).args(args));
    let client = Client::stdio(&wrapper, Era::Old).open();
    (wrapper, client)
}

#[track_caller]
fn assert_echoes(client: &Client) {
    assert_eq!(client.call("echo", json!({"n": 1}))["result"]["structuredContent"]["n"], 1);
}
