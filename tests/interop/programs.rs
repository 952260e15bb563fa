//! The programs under `fixtures/`.

use std::path::Path;

use crate::support::*;

pub const ROLLCALL: &str = env!("CARGO_BIN_EXE_rollcall");

/// The path of a file under `fixtures/`.
#[track_caller]
pub fn fixture(path: &str) -> String {
    let path = format!("{}/fixtures/{path}", env!("CARGO_MANIFEST_DIR"));
    assert!(Path::new(&path).exists(), "{path} is missing; scripts/setup installs what the tests need");
    path
}

/// The script of one of the `@modelcontextprotocol` packages.
#[track_caller]
pub fn package(name: &str) -> String {
    fixture(&format!("node_modules/@modelcontextprotocol/{name}/dist/index.js"))
}

/// A server that takes its transport as its last argument.
pub struct Hosted {
    /// Its entry in a config.
    pub entry: Value,
    _process: Option<Running>,
}

impl Hosted {
    pub fn start(world: &World, arguments: &[&str]) -> Self {
        if arguments.last() == Some(&"stdio") {
            return Self { entry: json!({"command": "node", "args": arguments}), _process: None };
        }
        let process = Running::spawn(world.program("node").args(arguments));
        Self { entry: json!({"url": process.stdout.wait_for("http://")}), _process: Some(process) }
    }
}

/// Writes a config whose first lists are whole however loaded the machine is.
pub fn configure(world: &World, servers: Value) {
    world.config(json!({"mcpServers": servers, "rollcall": {"startupWait": "50s"}}));
}
