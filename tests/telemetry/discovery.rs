//! For each branch of the readiness machine, the failure and its spans name the same stage and cause.

use crate::{
    collector::{Collector, Span},
    support::*,
};

/// Opens `entry`, and returns the span of the attempt.
#[track_caller]
fn assert_fails(entry: Value, state: &str, stage: &str, cause: &str) -> Span {
    let collector = Collector::start();
    // So only the flush at the exit can have sent the spans.
    let world = collector.world().env("OTEL_BSP_SCHEDULE_DELAY", "3600000");
    world.servers(json!({"broken": entry}));
    let server = world.run(&["open", CONFIG, "--json"]).json()["servers"][0].take();
    let failure = &server["failure"];
    assert_eq!([&server["state"], &failure["stage"], &failure["cause"]], [state, stage, cause], "{server}");

    let root = collector.span("mcp.discovery", |_| true);
    let attempt = collector.span("mcp.server.discovery", |span| span.parent == root.id);
    let of_stage = collector.span(stage, |span| span.parent == attempt.id && span.error.is_some());
    for span in [&attempt, &of_stage] {
        let named = ["mcp.server.name", "mcp.discovery.stage", "error.type"].map(|key| &span.attributes[key]);
        assert_eq!(named, ["broken", stage, cause]);
        assert_eq!(span.error.as_deref(), failure["message"].as_str());
        for (name, fact) in failure["evidence"].as_object().unwrap() {
            assert_eq!(&span.attributes[format!("rollcall.evidence.{name}")], fact);
        }
    }
    attempt
}

#[test]
fn config() {
    assert_fails(json!({"command": "${NOT_SET}"}), "failed", "config", "variable_unset");
}

#[test]
fn connect() {
    assert_fails(json!({"command": "no-such-command-anywhere"}), "failed", "connect", "command_not_found");
    let stopped = Mock::http(json!({}));
    let entry = stopped.entry();
    stopped.stop();
    assert_fails(entry, "failed", "connect", "connection_refused");
}

#[test]
fn handshake() {
    let server = Mock::stdio(json!({"exit": 1, "stderr": "bad key hunter2-hunter2"}));
    let entry = server.entry_with(json!({"env": {"API_KEY": "hunter2-hunter2"}}));
    let attempt = assert_fails(entry, "failed", "handshake", "process_exited");
    assert_eq!(attempt.attributes["rollcall.evidence.stderr"], json!(["bad key ***"]));
}

#[test]
fn each_list() {
    for (list, state) in [
        ("tools/list", "failed"),
        ("resources/list", "degraded"),
        ("resources/templates/list", "degraded"),
        ("prompts/list", "degraded"),
    ] {
        let server = Mock::stdio(json!({"resources": 1, "prompts": 1, "fail": [list]}));
        assert_fails(server.entry(), state, list, "rpc_error");
    }
}

#[test]
fn backoff() {
    let (collector, server) =
        (Collector::start(), Mock::http(json!({"status": 429, "headers": {"retry-after": "60"}})));
    let world = collector.world();
    world.servers(json!({"busy": server.entry()}));
    let gateway = world.serve();
    let attempt =
        collector.span("mcp.server.discovery", |span| span.attributes["error.type"] == "rate_limited");
    world.run(&["wait", "busy", "--state", "failed"]).ok();

    let answer = text_of(&gateway.client(Era::New).call("busy__echo", json!({})));
    assert!(answer.contains("backoff") && answer.contains("backing_off"), "{answer}");
    let call = collector.received.spans.wait("the call", |span| span.name.starts_with("tools/call"));
    let named = ["mcp.server.name", "mcp.discovery.stage", "error.type"].map(|key| &call.attributes[key]);
    assert_eq!(named, ["busy", "backoff", "backing_off"]);
    assert_eq!(call.links, [attempt.id]);

    // The wait is the first stage of the next attempt.
    server.set(json!({"status": null}));
    world.run(&["refresh"]).ok();
    world.run(&["wait", "busy"]).ok();
    let retry = collector.span("mcp.server.discovery", |span| span.error.is_none());
    collector.span("backoff", |span| span.parent == retry.id);
}

#[test]
fn a_healthy_server_has_a_span_for_each_stage_in_the_trace_of_its_launcher() {
    let (collector, server) = (Collector::start(), Mock::stdio(json!({"resources": 1, "prompts": 1})));
    let world =
        collector.world().env("TRACEPARENT", "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01");
    world.servers(json!({"well": server.entry()}));
    world.run(&["open", CONFIG]).ok();

    let attempt = collector.span("mcp.server.discovery", |_| true);
    assert_eq!(attempt.attributes["mcp.discovery.stage"], "ready");
    for stage in
        ["connect", "handshake", "tools/list", "resources/list", "resources/templates/list", "prompts/list"]
    {
        collector.span(stage, |span| span.parent == attempt.id);
    }
    for span in collector.received.spans.all() {
        assert_eq!((&*span.trace, &span.error), ("0af7651916cd43dd8448eb211c80319c", &None));
    }
}

#[test]
fn a_crash_after_the_opening_is_in_the_trace() {
    let (collector, server) = (Collector::start(), Mock::stdio(json!({})));
    let world = collector.world();
    world.servers(json!({"frail": server.entry()}));
    let gateway = world.serve();
    gateway.client(Era::New).call("frail__exit", json!({"code": 7}));
    let crash = collector.span("mcp.server.failure", |_| true);
    assert_eq!(crash.attributes["error.type"], "process_exited");
    assert_eq!(crash.attributes["rollcall.evidence.exit_code"], 7);
}
