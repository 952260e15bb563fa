//! When the lists of an earlier run are used.

use std::{fs, process::Command};

use crate::{support::*, world_with};

/// A lazy server is launched only for want of stored lists.
fn lazy_world(mock: &Mock) -> World {
    world_with(mock.entry_with(json!({"start": "lazy"})), json!({"startupWait": "1h"}))
}

/// Lists the tools in a session that inherits `variable`, and says whether stored lists served.
fn is_served_from_disk(world: &World, mock: &Mock, variable: &str, value: &str) -> bool {
    let launches = mock.events("started").len();
    let gateway = Running::spawn(world.command(&["serve", CONFIG]).env(variable, value));
    assert!(!Client::stdio(&gateway, Era::Old).open().tools().is_empty());
    gateway.finish().ok();
    mock.events("started").len() == launches
}

const KEYS: [&str; 4] =
    ["k1-5f1c2a9e0b7d4c3a", "k2-0a9b8c7d1e2f4a3b", "k3-7e6d5c4b3a291807", "k4-91a2b3c4d5e6f708"];

#[test]
fn a_token_that_is_named_for_an_agents_session_does_not_count() {
    for variable in ["CLAUDE_CODE_MESSAGING_TOKEN", "GEMINI_CLI_IDE_AUTH_TOKEN", "VSCODE_GIT_IPC_AUTH_TOKEN"]
    {
        let mock = Mock::stdio(json!({}));
        let world = lazy_world(&mock);
        assert_eq!(
            KEYS.map(|key| is_served_from_disk(&world, &mock, variable, key)),
            [false, true, true, true]
        );
    }
}

#[test]
fn any_other_counts_until_it_has_changed_and_the_lists_have_not() {
    let mock = Mock::stdio(json!({}));
    let world = lazy_world(&mock);
    assert_eq!(
        KEYS.map(|key| is_served_from_disk(&world, &mock, "NOVEL_TOKEN", key)),
        [false, false, true, true]
    );
}

#[test]
fn an_inherited_credential_that_changes_the_lists_goes_on_counting_and_is_not_stored() {
    let mock = Mock::stdio(json!({}));
    let world = lazy_world(&mock);
    for (tools, key) in (1..).zip(KEYS) {
        mock.set(json!({"tools": tools, "instructions": format!("Signed in with {key}.")}));
        assert!(!is_served_from_disk(&world, &mock, "CRM_TOKEN", key));
        assert!(is_served_from_disk(&world, &mock, "CRM_TOKEN", key));
        assert!(
            world
                .state_files()
                .iter()
                .all(|file| !fs::read_to_string(file).unwrap_or_default().contains(key))
        );
    }
}

#[test]
fn a_disk_that_hangs_stops_neither_the_gateway_nor_the_server() {
    let mock = Mock::stdio(json!({}));
    let world = lazy_world(&mock);
    is_served_from_disk(&world, &mock, "ANY", "value");
    // Nobody writes to the pipe, so a read of it never returns.
    let file = fs::read_dir(world.path("state/rollcall/catalogs")).unwrap().next().unwrap().unwrap().path();
    fs::remove_file(&file).unwrap();
    assert!(Command::new("mkfifo").arg(&file).status().unwrap().success());

    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_eq!(client.tools().len(), 8);
}

#[test]
fn stored_lists_are_served_to_a_client_that_waits_for_no_server() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(mock.entry(), json!({"startupWait": "0s"}));
    let (gateway, _client) = world.serve_stdio(Era::Old);
    world.wait_state("a", "ready");
    gateway.finish().ok();

    mock.set(json!({"gated": true}));
    let gateway = world.spawn(&["serve", CONFIG]);
    assert_eq!(Client::stdio(&gateway, Era::New).tools().len(), 8);
}
