//! A user who may start no more processes or threads.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::Command,
};

use crate::support::*;

const NOBODY: u32 = 65534;

/// The limit does not hold for root.
fn unprivileged(mut command: Command) -> Command {
    if rustix::process::getuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn limit_processes(world: &World, gateway: &Running, limit: &str) {
    let mut prlimit = unprivileged(world.program("prlimit"));
    prlimit.args(["--pid", &gateway.pid().to_string(), &format!("--nproc={limit}:")]);
    assert!(prlimit.status().unwrap().success());
}

#[test]
fn a_server_that_exits_costs_that_server_alone_and_returns_once_there_is_room() {
    let world = World::new();
    // Another user may be unable to reach the build's folder. `cp` keeps the copies' descriptors out of
    // this process, whose other tests' children would inherit them and make the files busy.
    fs::set_permissions(world.path(""), Permissions::from_mode(0o777)).unwrap();
    for (program, name) in [(Path::new(env!("CARGO_BIN_EXE_rollcall")), "rollcall"), (mock_binary(), "mock")]
    {
        assert!(world.program("cp").arg(program).arg(name).status().unwrap().success());
    }
    let entry = json!({"command": world.path("mock")});
    world.servers(json!({"a": entry, "b": entry}));
    let gateway = Running::spawn(unprivileged(world.program(world.path("rollcall"))).args(["serve", CONFIG]));
    let client = Client::stdio(&gateway, Era::Old).open();
    client.call("b__echo", json!({}));

    limit_processes(&world, &gateway, "0");
    assert_mentions(&text_of(&client.call("a__exit", json!({"code": 7}))), &["code 7"]);
    assert_mentions(&text_of(&client.call("a__echo", json!({}))), &["limit", "did not run"]);
    assert_eq!(client.call("b__echo", json!({"n": 1}))["result"]["structuredContent"]["n"], 1);

    let hard = rustix::process::getrlimit(rustix::process::Resource::Nproc).maximum;
    limit_processes(&world, &gateway, &hard.map_or("unlimited".into(), |hard| hard.to_string()));
    client.call("rollcall__refresh", json!({}));
    gateway.stderr.wait_nth(2, "its return", |line| line.contains("a is ready"));
}
