//! A gateway that is left running: faults, reloads, limits, doors, and no orphans.

#[path = "../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod chaos;
mod doors;
#[cfg(target_os = "linux")]
mod floods;
mod limits;
#[cfg(target_os = "linux")]
mod memory;
mod orphans;
mod reload;
mod supervision;
#[cfg(target_os = "linux")]
mod usage;

use support::*;

/// A world whose config has `mock` as server `a`, and these gateway settings.
fn world_with(mock: &Mock, settings: Value) -> World {
    let world = World::new();
    world.config(json!({"mcpServers": {"a": mock.entry()}, "rollcall": settings}));
    world
}

/// Starts a call to server `a` that returns once `mock` is released, and waits until it has arrived.
fn hold(client: &Client, mock: &Mock) -> u64 {
    let before = mock.received("tools/call").len();
    let id = client.start_call("a__hold", json!({"held": before}));
    mock.wait_for_nth(before + 1, "tools/call");
    id
}

/// Asserts that `response` is the server's own answer, and not an error.
#[track_caller]
fn assert_answered(response: &Value) {
    assert!(
        response["result"]["structuredContent"].is_object() && response["result"]["isError"] != true,
        "{response}"
    );
}
