//! `rollcall calls`, and the files behind it.

mod recording;
mod storage;
#[path = "../support/mod.rs"]
mod support;

use support::*;

/// A wrapper around `mock`, and its client.
fn wrap(world: &World, name: &str, mock: &Mock) -> (Running, Client) {
    let entry = mock.entry();
    let mut command = world.command(&["wrap", "--name", name, "--", entry["command"].as_str().unwrap()]);
    let wrapper =
        Running::spawn(command.args(entry["args"].as_array().unwrap().iter().flat_map(Value::as_str)));
    let client = Client::stdio(&wrapper, Era::Old).open();
    (wrapper, client)
}

fn quit(wrapper: Running) -> Output {
    wrapper.close_stdin();
    wrapper.finish().ok()
}

fn calls(world: &World, flags: &[&str]) -> Vec<Value> {
    world.run(&[&["calls", "--json"], flags].concat()).ok().json()["calls"].as_array().unwrap().clone()
}
