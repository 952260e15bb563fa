//! `/metrics`, the same over OTLP, and what Prometheus's own tool says of them.

use opentelemetry_proto::tonic::metrics::v1::metric::Data;

use crate::{
    collector::{Collector, attributes},
    support::*,
};

/// A gateway with one good server and one missing, after a loop of five calls.
fn busy_gateway(world: &World, server: &Mock) -> Gateway {
    world.servers(json!({"a": server.entry(), "gone": {"command": "no-such-command-anywhere"}}));
    let gateway = world.serve();
    let client = gateway.client(Era::Old);
    for _ in 0..5 {
        client.call("a__echo", json!({}));
    }
    gateway
}

#[test]
fn metrics_tell_of_servers_calls_and_the_guard() {
    let (world, server) = (World::new(), Mock::stdio(json!({})));
    let gateway = busy_gateway(&world, &server);
    assert_eq!(http("GET", &gateway.url("/metrics"), &[], "").status, 401);
    let text = gateway.get("/metrics").body;
    for (start, end) in [
        (r#"rollcall_server_state{mcp_server_name="a",rollcall_state="ready"}"#, " 1"),
        (r#"rollcall_server_state{mcp_server_name="a",rollcall_state="starting"}"#, " 0"),
        (r#"rollcall_server_state{mcp_server_name="gone",rollcall_state="failed"}"#, " 1"),
        (r#"rollcall_discovery_attempts_total{mcp_server_name="a"}"#, " 1"),
        (
            r#"rollcall_discovery_failures_total{mcp_server_name="gone",mcp_discovery_stage="connect",error_type="command_not_found",rollcall_finding="dependency_missing"}"#,
            "",
        ),
        ("rollcall_tasks ", ""),
        (r#"rollcall_guard_events_total{rollcall_event_kind="no_progress"}"#, " 1"),
        (r#"mcp_server_operation_duration_seconds_count{mcp_method_name="tools/call""#, " 5"),
        (r#"mcp_client_operation_duration_seconds_bucket{mcp_method_name="tools/call""#, r#"le="300"} 5"#),
    ] {
        assert!(
            text.lines().any(|line| line.starts_with(start) && line.ends_with(end)),
            "{start}{end} in\n{text}"
        );
    }
}

#[test]
fn the_same_go_out_over_otlp() {
    let (collector, server) = (Collector::start(), Mock::stdio(json!({})));
    let world = collector.world();
    let gateway = busy_gateway(&world, &server);
    gateway.signal("TERM");
    gateway.wait();

    let metric = |name: &str| collector.received.metrics.wait(name, |metric| metric.name == name);
    let calls = metric("mcp.server.operation.duration");
    let Some(Data::Histogram(histogram)) = calls.data else { panic!("{calls:?}") };
    let mut points = histogram.data_points.iter();
    let echo = points.find(|point| attributes(&point.attributes)["gen_ai.tool.name"] == "a__echo").unwrap();
    assert_eq!((echo.count, echo.explicit_bounds.len(), &*calls.unit), (5, 14, "s"));
    assert!(matches!(metric("rollcall.server.state").data, Some(Data::Gauge(_))));
    assert!(matches!(metric("rollcall.guard.events").data, Some(Data::Sum(sum)) if sum.is_monotonic));
    metric("mcp.server.session.duration");
    metric("mcp.client.session.duration");
}

#[test]
fn promtool_accepts_the_metrics_and_the_rules() {
    let (world, server) = (World::new(), Mock::stdio(json!({})));
    if !crate::is_installed("promtool") {
        return;
    }
    let check = Running::spawn(world.program("promtool").args(["check", "metrics"]));
    check.write(busy_gateway(&world, &server).get("/metrics").body + "\n");
    check.close_stdin();
    check.finish().ok();

    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/otel/alerts.test.yaml");
    Running::spawn(world.program("promtool").args(["test", "rules", tests])).finish().ok();
}
