//! What lies between the gateway and a server: proxies, certificates, balancers, sessions and pipes.

#![cfg(unix)]

mod balancers;
#[path = "../faults/cases.rs"]
#[allow(dead_code, reason = "shared with the tests of faults")]
mod cases;
mod certificates;
mod floods;
mod idle;
mod proxies;
mod sessions;
#[path = "../support/mod.rs"]
mod support;
#[path = "../faults/web.rs"]
#[allow(dead_code, reason = "shared with the tests of faults")]
mod web;

use support::*;

/// A gateway on stdio with `entry` as its server `a`, and its client.
fn serve(entry: Value) -> (World, Running, Client) {
    let world = World::new();
    world.config(json!({"mcpServers": {"a": entry}, "rollcall": {"startupWait": "50s"}}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    client.tools();
    (world, gateway, client)
}
