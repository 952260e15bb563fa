//! The `OTEL_*` variables, and collectors that are dead, slow or unwilling.

use std::net::TcpListener;

use crate::{
    collector::{Collector, PARTIAL},
    support::*,
};

fn with_a_missing_server(world: World) -> World {
    world.servers(json!({"gone": {"command": "no-such-command-anywhere"}}));
    world
}

#[track_caller]
fn the_one_complaint(stderr: &str) -> &str {
    let complaints: Vec<_> = stderr.lines().filter(|line| line.contains("export")).collect();
    assert_eq!(complaints.len(), 1, "{stderr}");
    complaints[0]
}

#[test]
fn every_protocol_carries_spans_and_metrics() {
    for protocol in ["http/protobuf", "http/json", "grpc"] {
        let collector = Collector::speaking(protocol, 200);
        let world = with_a_missing_server(collector.world())
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=open%20sesame")
            .env("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "gzip")
            .env("OTEL_SERVICE_NAME", "mine")
            .env("OTEL_RESOURCE_ATTRIBUTES", "team=tools");
        assert_eq!(world.run(&["open", CONFIG]).stderr, "", "{protocol}");

        let attempt = collector.span("mcp.server.discovery", |_| true);
        assert_eq!([&attempt.attributes["service.name"], &attempt.attributes["team"]], ["mine", "tools"]);
        collector.received.metrics.wait("failures", |metric| metric.name == "rollcall.discovery.failures");
        assert!(collector.received.headers.all().iter().all(|headers| headers["x-key"] == "open sesame"));
    }
}

#[test]
fn the_export_can_be_switched_off_whole_or_by_signal() {
    for (name, value, sent) in [
        ("OTEL_SDK_DISABLED", "true", (false, false)),
        ("OTEL_TRACES_EXPORTER", "none", (false, true)),
        ("OTEL_METRICS_EXPORTER", "none", (true, false)),
    ] {
        let collector = Collector::start();
        with_a_missing_server(collector.world()).env(name, value).run(&["open", CONFIG]);
        let received = &collector.received;
        assert_eq!((!received.spans.all().is_empty(), !received.metrics.all().is_empty()), sent, "{name}");
    }
}

#[test]
fn a_dead_collector_is_reported_once_with_its_reason() {
    let stopped = Mock::http(json!({}));
    let url = stopped.url();
    stopped.stop();
    for protocol in ["http/protobuf", "grpc"] {
        let world = with_a_missing_server(World::new())
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", url.trim_end_matches("/mcp"))
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        let output = world.run(&["open", CONFIG, "--json"]);
        assert_eq!((output.code, &output.json()["servers"][0]["state"]), (3, &json!("failed")));
        assert!(the_one_complaint(&output.stderr).contains("refused"), "{}", output.stderr);
    }
}

#[test]
fn a_collector_that_refuses_is_reported_once_with_its_status() {
    let collector = Collector::speaking("http/protobuf", 401);
    let output = with_a_missing_server(collector.world()).run(&["open", CONFIG]);
    assert!(the_one_complaint(&output.stderr).ends_with("answered 401 Unauthorized"), "{}", output.stderr);
}

#[test]
fn a_collector_that_takes_only_a_part_is_reported_with_its_reason() {
    for protocol in ["http/protobuf", "http/json", "grpc"] {
        let collector = Collector::speaking(protocol, PARTIAL);
        let stderr = with_a_missing_server(collector.world()).run(&["open", CONFIG]).stderr;
        assert!(stderr.contains("too old"), "{protocol}: {stderr}");
        assert!(protocol == "grpc" || the_one_complaint(&stderr).contains("rejected 2"), "{stderr}");
    }
}

#[test]
fn a_setting_that_cannot_work_stops_only_the_export() {
    for (name, value) in [("PROTOCOL", "pigeon"), ("CERTIFICATE", "no-such.pem"), ("ENDPOINT", "not a url")] {
        let collector = Collector::start();
        let world = collector.world().env(&format!("OTEL_EXPORTER_OTLP_{name}"), value);
        world.servers(json!({}));
        let output = world.run(&["open", CONFIG]).ok();
        assert!(the_one_complaint(&output.stderr).contains(value), "{}", output.stderr);
    }
}

#[test]
fn an_unknown_sampler_is_named_and_everything_is_exported() {
    let collector = Collector::start();
    let world = with_a_missing_server(collector.world()).env("OTEL_TRACES_SAMPLER", "coin_toss");
    assert!(world.run(&["open", CONFIG]).stderr.contains("coin_toss"));
    collector.span("mcp.discovery", |_| true);
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_calls_nor_the_exit() {
    let (silent, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), Mock::stdio(json!({})));
    let world = World::new()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", silent.local_addr().unwrap()))
        // Longer than any test waits.
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
        .env("OTEL_BSP_MAX_QUEUE_SIZE", "16");
    world.servers(json!({"a": server.entry()}));
    let gateway = world.serve();
    let client = gateway.client(Era::New);
    for n in 0..40 {
        assert!(text_of(&client.call("a__echo", json!({"text": n.to_string()}))).contains(&n.to_string()));
    }
    assert!(gateway.get("/metrics").body.contains("\nrollcall_export_dropped_spans_total "));

    gateway.signal("TERM");
    assert!(the_one_complaint(&gateway.finish().stderr).contains("16 spans behind"));
}
