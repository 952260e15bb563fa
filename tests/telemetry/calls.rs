//! A call is traced from the client to the server.

use opentelemetry_proto::tonic::trace::v1::span::SpanKind;

use crate::{collector::Collector, support::*};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const AGENT: &str = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";

fn echo(meta: Value) -> Value {
    json!({"name": "a__echo", "arguments": {"text": "private words"}, "_meta": meta})
}

fn meta_at(server: &Mock, nth: usize) -> Value {
    server.received("tools/call")[nth].message["params"]["_meta"].clone()
}

#[test]
fn a_call_joins_the_agents_trace_and_passes_it_on() {
    for (era, server) in [(Era::Old, Mock::http(json!({"era": "new"}))), (Era::New, Mock::stdio(json!({})))] {
        let collector = Collector::start();
        let world = collector.world();
        world.servers(json!({"a": server.entry()}));
        let gateway = world.serve();
        let meta =
            json!({"traceparent": AGENT, "tracestate": "v=1", "baggage": "k=v", "rollcall/session": "s"});
        gateway.client(era).request("tools/call", echo(meta));

        let served = collector.span("tools/call a__echo", |span| span.kind == SpanKind::Server);
        let relayed = collector.span("tools/call echo", |span| span.kind == SpanKind::Client);
        assert_eq!([&served.trace, &served.parent], [TRACE, "00f067aa0ba902b7"]);
        assert_eq!([&relayed.trace, &relayed.parent], [TRACE, &served.id]);
        server.wait_for("tools/call");
        let meta = meta_at(&server, 0);
        assert_eq!(meta["traceparent"], format!("00-{TRACE}-{}-01", relayed.id));
        assert_eq!([&meta["tracestate"], &meta["baggage"]], ["v=1", "k=v"]);

        for (key, value) in [
            ("service.name", "rollcall"),
            ("mcp.method.name", "tools/call"),
            ("gen_ai.operation.name", "execute_tool"),
            ("gen_ai.tool.name", "a__echo"),
            ("mcp.server.name", "a"),
            ("mcp.protocol.version", era.revision()),
            ("network.transport", "tcp"),
            ("client.address", "127.0.0.1"),
            ("rollcall.session", "s"),
        ] {
            assert_eq!(served.attributes[key], value, "{key}");
        }
        assert!(served.attributes["jsonrpc.request.id"].is_string());
        let is_remote = era == Era::Old;
        assert_eq!(served.attributes["mcp.session.id"].is_string(), era == Era::Old);
        assert_eq!(relayed.attributes["network.transport"], if is_remote { "tcp" } else { "pipe" });
        assert_eq!(relayed.attributes["server.port"].is_number(), is_remote);
        assert!(!format!("{:?}", collector.received.spans.all()).contains("private words"));
    }
}

#[test]
fn the_header_is_the_parent_unless_meta_names_one() {
    let (collector, server) = (Collector::start(), Mock::stdio(json!({})));
    let world = collector.world();
    world.servers(json!({"a": server.entry()}));
    let gateway = world.serve();
    let mut client = gateway.client(Era::New);
    client.headers.push(("traceparent".into(), format!("00-{}-{}-01", "1".repeat(32), "2".repeat(16))));

    client.request("tools/call", echo(json!({})));
    collector.span("tools/call a__echo", |span| span.parent == "2".repeat(16));
    client.request("tools/call", echo(json!({"traceparent": AGENT})));
    assert_eq!(collector.span("tools/call a__echo", |span| span.trace == TRACE).links, ["2".repeat(16)]);
}

#[test]
fn with_no_export_the_context_passes_untouched() {
    let (world, server) = (World::new(), Mock::stdio(json!({})));
    world.servers(json!({"a": server.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    client.request("tools/call", echo(json!({"traceparent": AGENT})));
    client.request("tools/call", echo(json!({"marker": 1})));
    server.wait_for_nth(2, "tools/call");
    assert_eq!(meta_at(&server, 0)["traceparent"], AGENT);
    assert_eq!(meta_at(&server, 1), json!({"marker": 1}));
}

#[test]
fn each_way_to_end_has_its_error_type() {
    let (collector, server) = (Collector::start(), Mock::stdio(json!({})));
    let world = collector.world();
    world.servers(json!({"a": server.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);

    client.call("a__reply", json!({"result": {"content": [], "isError": true}}));
    collector.span("tools/call a__reply", |span| span.attributes["error.type"] == "tool_error");
    client.call("a__reply", json!({"error": {"code": -32603, "message": "out of ink"}}));
    let failed = collector.span("tools/call a__reply", |span| span.attributes["error.type"] == "-32603");
    assert_eq!(failed.error.as_deref(), Some("out of ink"));

    client.call("made_up", json!({}));
    let mistake =
        collector.span("tools/call _OTHER", |span| span.attributes["gen_ai.tool.name"] == "made_up");
    assert_eq!((&mistake.attributes["rpc.response.status_code"], mistake.error), (&json!("-32602"), None));

    client.request("made/up", json!({}));
    collector.span("_OTHER", |span| span.attributes["mcp.method.name"] == "_OTHER");

    let held = client.start_call("a__hold", json!({}));
    server.wait_for_nth(3, "tools/call");
    client.cancel(held);
    collector.span("tools/call a__hold", |span| span.attributes["rollcall.unfinished"] == "cancelled");
}

#[test]
fn a_decision_of_the_guard_is_a_span_event() {
    let (collector, server) = (Collector::start(), Mock::stdio(json!({})));
    let world = collector.world();
    world.servers(json!({"a": server.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::New);
    for _ in 0..5 {
        client.request("tools/call", echo(json!({"rollcall/session": "stuck"})));
    }
    collector.span("tools/call a__echo", |span| span.events == ["rollcall.guard.no_progress"]);
}

#[test]
fn payloads_are_recorded_on_request() {
    let (collector, server) = (Collector::start(), Mock::stdio(json!({})));
    let world = collector.world().env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    world.servers(json!({"a": server.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::New);
    client.request("tools/call", echo(json!({})));
    let span = collector.span("tools/call a__echo", |_| true);
    assert_eq!(span.attributes["gen_ai.tool.call.arguments"], r#"{"text":"private words"}"#);
    assert!(span.attributes["gen_ai.tool.call.result"].as_str().unwrap().contains("private words"));
}

#[test]
fn the_sampler_chooses_what_is_exported_and_the_recorder_keeps_it_all() {
    let (collector, server) = (Collector::start(), Mock::stdio(json!({})));
    let world = collector
        .world()
        .env("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
        .env("OTEL_TRACES_SAMPLER_ARG", "0");
    world.servers(json!({"a": server.entry()}));
    let (gateway, client) = world.serve_stdio(Era::New);
    client.call("a__about", json!({}));
    client.request("tools/call", echo(json!({"traceparent": AGENT})));
    server.wait_for_nth(2, "tools/call");
    gateway.close_stdin();
    gateway.wait();

    let exported: Vec<_> = collector.received.spans.all().into_iter().map(|span| span.name).collect();
    assert_eq!(exported, ["tools/call a__echo", "tools/call echo"]);
    assert!(meta_at(&server, 0)["traceparent"].as_str().unwrap().ends_with("-00"));
    assert!(world.run(&["trace"]).ok().stdout.contains("a__about"));
}

#[test]
fn a_list_of_tools_says_what_was_missing_and_an_event_what_changed() {
    let (collector, mock) = (Collector::start(), Mock::stdio(json!({})));
    let world = collector.world();
    world.servers(json!({"a": mock.entry(), "gone": {"command": "no-such-command-anywhere"}}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    let offered = client.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().len();
    let list = collector.span("tools/list", |span| span.attributes.get("rollcall.tools.count").is_some());
    assert_eq!(list.attributes["rollcall.tools.count"], offered);
    assert_eq!(list.attributes["rollcall.servers.missing"], json!(["gone: command_not_found"]));
    // The link is to the latest attempt, which is a retry if the other server was slow to start.
    let attempt = collector.span("mcp.server.discovery", |span| list.links == [&*span.id]);
    let named = ["mcp.server.name", "rollcall.finding"].map(|key| &attempt.attributes[key]);
    assert_eq!(named, ["gone", "dependency_missing"]);

    let events = world.events();
    mock.change_tools(9);
    client.notification("notifications/tools/list_changed");
    client.tools();
    let event: Value = serde_json::from_str(&events.stdout.wait_for("tool_8")).unwrap();
    assert_eq!((&event["kind"], event["changes"]["added"].as_array().unwrap().len()), (&json!("catalog"), 1));
    gateway.stderr.wait_for("tool_8");
}
