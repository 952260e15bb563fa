//! Real servers from npm and PyPI, set up wrongly as people do it. The first run installs them.

#![cfg(unix)]

mod installed;
#[path = "../support/mod.rs"]
mod support;

use std::net::TcpListener;

use support::*;

const EVERYTHING: &str = "@modelcontextprotocol/server-everything";
const FILESYSTEM: &str = "@modelcontextprotocol/server-filesystem";
const POSTGRES: &str = "@modelcontextprotocol/server-postgres";
const SLACK: &str = "@modelcontextprotocol/server-slack";

/// Asserts the finding of `server`, and phrases of its message and its hint.
#[track_caller]
fn assert_found(report: &Value, server: &str, finding: &str, message: &str, hint: &str) {
    let failure = &server_in(report, server)["failure"];
    assert_eq!(failure["finding"], finding, "{failure:#}");
    assert_mentions(failure["message"].as_str().unwrap(), &[message]);
    assert_mentions(failure["hint"].as_str().unwrap(), &[hint]);
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
fn the_first_line_names_the_cause() {
    // A bound port refuses connections, and no other test can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (world, port) = (installed::world(), socket.local_addr().unwrap().port());
    world.servers(json!({
        "keys": {"command": "npx", "args": ["-y", SLACK]},
        "folder": {"command": "npx", "args": ["-y", FILESYSTEM, "/path/to/notes"]},
        "database": {"command": "npx", "args": ["-y", POSTGRES, format!("postgres://127.0.0.1:{port}/app")]},
        "zone": {"command": "uvx", "args": ["mcp-server-time", "--local-timezone", "Mars/Olympus"]},
    }));
    let report = world.run(&["open", CONFIG, "--json"]).json();
    assert_found(
        &report,
        "keys",
        "credential_missing",
        "SLACK_BOT_TOKEN",
        "SLACK_BOT_TOKEN and SLACK_TEAM_ID",
    );
    assert_found(&report, "folder", "placeholder", "/path/to/notes", "a path that exists");
    assert_found(&report, "database", "backend_unreachable", &format!("{port} refused"), "start the service");
    assert_found(&report, "zone", "argument_invalid", "Mars/Olympus", "--local-timezone");
}

#[test]
fn fix_mends_them_and_then_nothing_is_reported() {
    let world = installed::world();
    let misnamed = json!({"SLACK_TOKEN": "made-up-token", "SLACK_TEAM_ID": "T1"});
    world.servers(json!({
        "misnamed": {"command": "npx", "args": ["-y", SLACK], "env": misnamed},
        "http": {"command": "npx", "args": ["-y", EVERYTHING, "sse"], "env": {"PORT": free_port().to_string()}},
        "windows_and_joined": {"command": "cmd", "args": ["/c", "npx", format!("-y {FILESYSTEM}"), "."]},
        "newer_sdk": {"command": "uvx", "args": ["mcp-server-sqlite", "--db-path", "app.db"]},
    }));
    world.run(&["fix", CONFIG, "--yes"]).ok();
    let report = world.run(&["open", CONFIG, "--json"]).ok().json();
    for server in report["servers"].as_array().unwrap() {
        assert!(server["tools"] != 0 && server["warnings"] == json!([]), "{server:#}");
    }
}
