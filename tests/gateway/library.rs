//! The gateway as a library.

use std::time::Duration;

use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_sdk::trace::SdkTracerProvider;
use rmcp::{
    ServiceExt,
    model::{CallToolRequestParams, CallToolResult, GetPromptRequestParams, ReadResourceRequestParams},
};
use rollcall::{
    EventKind, Gateway, Goal, Identity, Options, StateDir,
    config::{self, Roster},
    report::{Cause, Stage, State},
};
use serde_json::value::to_raw_value;
use tracing::Instrument;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

use crate::support::{Client, Era, Mock, PATIENCE, TOKEN, Value, World, assert_mentions, http, json};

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

async fn open_one(mock: &Mock, options: Options) -> Gateway {
    Gateway::open(roster(json!({"a": mock.entry()})), options).await.unwrap().gateway
}

fn call(tool: &'static str) -> CallToolRequestParams {
    CallToolRequestParams::new(tool)
}

fn texts(result: &CallToolResult) -> String {
    result.content.iter().filter_map(|block| block.as_text()).map(|block| block.text.as_str()).collect()
}

#[tokio::test]
async fn a_client_lists_and_reads_everything_and_a_dead_server_gives_a_typed_failure() {
    let mock = Mock::stdio(json!({"tools": 1, "resources": 1, "prompts": 1}));
    let gateway = open_one(&mock, Options::default()).await;
    let (all, one) =
        (gateway.client(Identity::default()), gateway.client(Identity::default().only_server("a")));
    assert_eq!(all.list_tools().await.unwrap()[0].name, "a__echo");
    assert_eq!(one.list_tools().await.unwrap()[0].name, "echo");
    assert_eq!(all.list_resource_templates().await.unwrap().len(), 1);
    let prompt = all.list_prompts().await.unwrap().remove(0).name;
    assert!(!all.get_prompt(GetPromptRequestParams::new(prompt)).await.unwrap().messages.is_empty());
    let read = ReadResourceRequestParams::new(all.list_resources().await.unwrap().remove(0).uri);
    assert_eq!(all.read_resource(read.clone()).await.unwrap().contents.len(), 1);
    assert_eq!(all.call_tool(call("nothing")).await.unwrap_err().code, -32602);
    assert_eq!(gateway.servers()[0].state, State::Ready);

    mock.set(json!({"exit_on": ["resources/read"]}));
    assert_eq!(all.read_resource(read).await.unwrap_err().failure.unwrap().cause, Cause::ProcessExited);
}

#[tokio::test]
async fn a_steer_and_a_compaction_reach_the_session_that_they_name_and_no_other() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let options = Options { state: Some(StateDir::at(world.path("state"))), ..Options::default() };
    let gateway = open_one(&mock, options).await;
    let [ann, bob] = ["ann", "bob"].map(|name| gateway.client(Identity::session(name)));
    for client in [&ann, &bob] {
        client.call_tool(call("a__echo")).await.unwrap();
    }
    let mut events = gateway.events();
    gateway.steer("ann", "Use staging.").await.unwrap();
    assert_eq!(texts(&bob.call_tool(call("a__echo")).await.unwrap()), "{}");
    assert_mentions(&texts(&ann.call_tool(call("a__echo")).await.unwrap()), &["Use staging."]);
    while events.next().await.unwrap().kind() != Some(EventKind::SteerDelivered) {}

    gateway.report_compaction("bob");
    assert_mentions(&texts(&bob.call_tool(call("a__about")).await.unwrap()), &["compacted", "a__echo"]);
}

#[tokio::test]
async fn an_rmcp_client_takes_the_gateway_for_its_server() {
    let mock = Mock::stdio(json!({"tools": 1}));
    let gateway = open_one(&mock, Options::default()).await;
    let client = ().serve(gateway.client(Identity::default()).into_transport()).await.unwrap();
    assert_eq!(client.list_all_tools().await.unwrap()[0].name, "a__echo");
    assert_eq!(texts(&client.call_tool(call("a__echo")).await.unwrap()), "{}");
    client.cancel().await.unwrap();
}

#[tokio::test]
async fn a_call_is_a_child_of_the_callers_span() {
    let tracer = SdkTracerProvider::builder().build().tracer("runtime");
    let _default =
        tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(tracer)).set_default();
    let mock = Mock::stdio(json!({}));
    let gateway = open_one(&mock, Options::default()).await;
    let turn = tracing::info_span!("turn");
    let trace = turn.context().span().span_context().trace_id().to_string();
    gateway.client(Identity::default()).call_tool(call("a__echo")).instrument(turn).await.unwrap();
    assert_mentions(&mock.wait_for("tools/call").text, &[&trace]);
}

#[tokio::test]
async fn other_processes_are_served_on_the_programs_own_listener_until_it_says_stop() {
    let mock = Mock::stdio(json!({"tools": 1}));
    let gateway = std::sync::Arc::new(open_one(&mock, Options::default()).await);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let client = tokio::task::spawn_blocking(move || {
        assert_eq!(http("POST", &url, &[], "{}").status, 401);
        assert_eq!(Client::http(&url, Era::New).open().tools(), ["a__echo"]);
    });
    rollcall::serve_http(gateway, listener, Some(TOKEN), async { client.await.unwrap() }).await.unwrap();
    mock.wait_all_exited();
}
