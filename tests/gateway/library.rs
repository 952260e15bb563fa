//! The gateway as a library.

use std::time::Duration;

use rollcall::{
    Gateway, Goal, Options, StateDir,
    config::{self, Roster},
    report::{Cause, Stage},
};
use serde_json::value::to_raw_value;

use crate::support::{Mock, PATIENCE, Value, World, assert_mentions, json};

fn roster(servers: Value) -> Roster {
    let world = World::new();
    config::load(&[world.write("mcp.json", json!({"mcpServers": servers}).to_string())]).unwrap()
}

#[tokio::test]
async fn open_returns_the_usable_servers_with_the_failures_of_the_rest() {
    let [good, bad] = [json!({}), json!({"exit": 1})].map(Mock::stdio);
    let opened = Gateway::open(roster(json!({"good": good.entry(), "bad": bad.entry()})), Options::default())
        .await
        .unwrap();
    assert_eq!(opened.usable, ["good"]);
    let [(name, failure)] = &opened.failures[..] else { panic!("{opened:?}") };
    assert_eq!(
        (name.as_str(), failure.stage, failure.cause),
        ("bad", Stage::Handshake, Cause::ProcessExited)
    );

    let result =
        opened.gateway.call_tool("good__echo", &to_raw_value(&json!({"n": 1})).unwrap()).await.unwrap();
    assert_mentions(result.get(), &[r#""structuredContent":{"n":1}"#]);

    let goal = Goal { servers: vec!["bad".into()], ..Goal::default() };
    let unmet = opened.gateway.wait(&goal, Duration::ZERO).await.unwrap_err();
    assert_mentions(&unmet.to_string(), &["bad", "exited with code 1"]);
    bad.set(json!({"exit": null}));
    opened.gateway.wait(&goal, PATIENCE).await.unwrap();
}

#[tokio::test]
async fn with_none_usable_the_error_names_each_server_with_its_stage_and_reason() {
    let bad = Mock::stdio(json!({"exit": 1}));
    let servers = json!({"bad": bad.entry(), "typo": {"command": "no-such-command"}});
    let error = Gateway::open(roster(servers), Options::default()).await.unwrap_err();
    // `unwrap` prints the second.
    for text in [format!("{error}"), format!("{error:?}")] {
        assert_mentions(
            &text,
            &["bad", "handshake", "exited with code 1", "typo", "connect", "no-such-command"],
        );
    }
}

#[tokio::test]
async fn an_empty_roster_is_valid() {
    assert!(Gateway::open(Roster::default(), Options::default()).await.unwrap().gateway.is_ready());
}

/// Timers belong to tasks, so none is left either.
#[tokio::test]
async fn after_shutdown_no_task_or_process_is_alive() {
    let world = World::new();
    let launched =
        [json!({"children": 1}), json!({"era": "new"}), json!({"exit": 1}), json!({"gated": true})]
            .map(Mock::stdio);
    let remote = [json!({}), json!({"era": "new", "sse": true}), json!({"status": 503})].map(Mock::http);
    let entries = launched.iter().chain(&remote).enumerate().map(|(n, mock)| (format!("s{n}"), mock.entry()));
    let mut servers: Value = entries.collect();
    servers["sse"] = json!({"url": remote[0].url().replace("/mcp", "/sse")});
    let options = Options { state: Some(StateDir::at(world.path("state"))), ..Options::default() };
    let gateway = Gateway::start(roster(servers.clone()), options);
    gateway.wait(&Goal { min: Some(5), ..Goal::default() }, PATIENCE).await.unwrap();
    for tool in ["s0__echo", "s4__echo", "s5__echo", "sse__echo"] {
        gateway.call_tool(tool, &to_raw_value(&json!({})).unwrap()).await.unwrap();
    }
    servers["s3"].take();
    servers["s0"]["env"] = json!({"MODE": "new"});
    gateway.reload(roster(servers)).await;

    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    assert!(tasks() > 0);
    gateway.shutdown(Duration::ZERO).await;
    assert_eq!(tasks(), 0);
    for mock in &launched {
        mock.wait_all_exited();
    }
}

#[tokio::test]
async fn dropping_the_gateway_ends_its_processes() {
    let mock = Mock::stdio(json!({"stubborn": true, "children": 1}));
    let opened = Gateway::open(roster(json!({"a": mock.entry()})), Options::default()).await.unwrap();
    mock.event("child");
    drop(opened);
    tokio::task::spawn_blocking(move || mock.wait_all_exited()).await.unwrap();
}
