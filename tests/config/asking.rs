//! Commands that ask the running gateways.

use crate::support::*;

#[test]
fn a_gateway_that_is_named_must_exist() {
    let world = World::new();
    for command in [&["status"][..], &["sessions"], &["steer", "--list"], &["steer", "s", "text"]] {
        let Output { code, stderr, .. } = world.run(&[command, &["--gateway", "1"]].concat());
        assert!(code == 1 && stderr.contains("no running gateway has the id 1"), "{command:?}: {stderr}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_suspended_gateway_is_named_and_the_others_answer() {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.servers(json!({"a": mock.entry()}));
    let (_awake, suspended) = (world.serve(), world.serve());
    suspended.signal("STOP");
    let pid = Pid::from_raw(suspended.pid().try_into().unwrap()).unwrap();
    waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED).unwrap();
    for command in [&["wait"][..], &["status"], &["events"], &["logs", "a"], &["trace"], &["sessions"]] {
        assert_mentions(&world.run(command).ok().stderr, &["is suspended"]);
    }
}

#[test]
fn status_does_not_take_a_broken_file_for_a_server_to_wrap() {
    let world = World::new();
    world.servers(json!({}));
    world.write("home/.cursor/mcp.json", "{,");
    let _gateway = world.serve();
    let shown = world.run(&["status"]).ok().stdout;
    assert!(!shown.contains("not wrapped"), "{shown}");
}
