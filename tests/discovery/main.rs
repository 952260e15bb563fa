//! How servers are opened and kept open, through the real binary.
#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod deadlocks;
#[cfg(target_os = "linux")]
mod exhaustion;
#[cfg(target_os = "linux")]
mod pacing;
mod restarts;
mod stored_lists;
mod troubles;
mod twins;

use support::*;

/// A world whose config has `entry` as server `a`, and these gateway settings.
fn world_with(entry: Value, settings: Value) -> World {
    let world = World::new();
    world.config(json!({"mcpServers": {"a": entry}, "rollcall": settings}));
    world
}
