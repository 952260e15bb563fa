//! What a caller says, against what comes out as spans and metrics.

use std::collections::BTreeSet;

use opentelemetry::trace::{SpanKind, Status};
use opentelemetry_sdk::trace::SpanData;
use strum::IntoEnumIterator;

use super::*;
use crate::report::{Cause, Evidence, Failure, Finding, ServerReport, Stage, redact::register_secret};

const AGENT: &str = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";
const PROXY: &str = "00-11111111111111111111111111111111-2222222222222222-01";
const PIPE: Peer<'_> = Peer { transport: Transport::Stdio, protocol: "2025-11-25", address: None };

fn carrying(traceparent: &str) -> Carrier<'_> {
    Carrier { traceparent: Some(traceparent), tracestate: Some("vendor=1") }
}

fn call(telemetry: &Telemetry, method: &'static str, target: &str) -> Call {
    let mut call = telemetry.call(method, Carrier::default(), Carrier::default());
    call.target(target, true);
    call
}

fn failure(stage: Stage, cause: Cause) -> Failure {
    Failure::new(stage, cause, "it broke")
}

fn attribute(span: &SpanData, key: &str) -> Option<String> {
    span.attributes.iter().find(|pair| pair.key.as_str() == key).map(|pair| pair.value.to_string())
}

#[test]
fn the_context_in_meta_is_the_parent_and_that_in_the_header_a_link() {
    let telemetry = Telemetry::default();
    let mut call = telemetry.call("ping", carrying(AGENT), carrying(PROXY));
    assert_eq!((call.upstream_start(PIPE), call.upstream_tracestate()), (None, None));
    call.finish(Outcome::Ok);

    let [server, client] = &telemetry.spans()[..] else { panic!("a SERVER and a CLIENT span") };
    assert_eq!((&server.span_kind, &client.span_kind), (&SpanKind::Server, &SpanKind::Client));
    assert_eq!(server.parent_span_id.to_string(), "00f067aa0ba902b7");
    assert_eq!(server.links[0].span_context.span_id().to_string(), "2222222222222222");
    assert_eq!(client.parent_span_id, server.span_context.span_id());
    assert_eq!(client.span_context.trace_state().header(), "vendor=1");
}

#[test]
fn with_no_export_a_context_from_the_header_is_passed_on_as_it_came() {
    let mut call = Telemetry::default().call("ping", carrying("nonsense"), carrying(PROXY));
    assert_eq!(call.upstream_start(PIPE).unwrap().as_str(), PROXY);
    assert_eq!(call.upstream_tracestate(), Some("vendor=1"));
}

#[test]
fn a_callers_mistake_is_an_error_on_the_client_span_alone() {
    for (code, served) in [(-32602, None), (-32603, Some("-32603".to_owned()))] {
        let telemetry = Telemetry::default();
        let mut call = call(&telemetry, "tools/call", "a__echo");
        call.upstream_start(PIPE);
        call.finish(Outcome::Rpc(code, "no"));
        let spans = telemetry.spans();
        assert_eq!(attribute(&spans[0], names::STATUS_CODE), Some(code.to_string()));
        assert_eq!(attribute(&spans[0], names::ERROR_TYPE), served);
        assert_eq!(spans[1].status, Status::error("no"));
    }
}

#[test]
fn floods_push_out_neither_discovery_nor_failed_calls() {
    let telemetry = Telemetry::default();
    let (discovery, down) =
        (telemetry.discovery(), Arc::new(failure(Stage::Connect, Cause::ConnectionRefused)));
    discovery.attempt("steady").finish(None);
    discovery.attempt("flapping").finish(None);
    call(&telemetry, "tools/call", "lost").finish(Outcome::Failed(&down));
    for _ in 0..1000 {
        discovery.attempt("flapping").finish(Some(&down));
        call(&telemetry, "tools/call", "fine").finish(Outcome::Ok);
        call(&telemetry, "tools/call", "wrong").finish(Outcome::ToolError);
    }

    let spans = telemetry.spans();
    assert!(spans.len() < 300, "{} spans", spans.len());
    assert!(spans.iter().any(|span| span.name == "tools/call lost"));
    let attempts = |server: &str| -> Vec<_> {
        let of_server = spans.iter().filter(|span| attribute(span, names::SERVER).as_deref() == Some(server));
        of_server.filter_map(|span| attribute(span, names::ATTEMPT_NUMBER)).collect()
    };
    assert_eq!(attempts("steady"), ["1"]);
    // When it was last well, when it began to fail, and how it stands now.
    assert_eq!(attempts("flapping")[..2], ["1", "2"]);
    assert_eq!(attempts("flapping").last().unwrap(), "1001");
}

#[test]
fn an_attempt_shows_where_it_hangs_and_one_that_only_waited_leaves_nothing() {
    let telemetry = Telemetry::default();
    let discovery = telemetry.discovery();
    discovery.attempt("waits").enter(Stage::Backoff);
    let mut hung = discovery.attempt("hangs");
    hung.enter(Stage::Connect);
    hung.enter(Stage::Handshake);
    discovery.finish();

    let unfinished = || -> Vec<_> {
        let spans = telemetry.spans().into_iter();
        spans
            .filter_map(|span| Some(format!("{} {}", span.name, attribute(&span, names::UNFINISHED)?)))
            .collect()
    };
    assert_eq!(unfinished(), ["mcp.server.discovery running", "handshake running"]);
    drop(hung);
    assert_eq!(unfinished(), ["mcp.server.discovery cancelled", "handshake cancelled"]);
}

#[test]
fn a_call_that_hangs_is_shown_until_it_ends() {
    let telemetry = Telemetry::default();
    let mut hung = call(&telemetry, "tools/call", "hangs");
    hung.upstream_start(PIPE);
    let unfinished =
        || Vec::from_iter(telemetry.spans().iter().map(|span| attribute(span, names::UNFINISHED)));
    assert_eq!(unfinished(), [Some("running".into()), Some("running".into())]);
    hung.finish(Outcome::Ok);
    assert_eq!(unfinished(), [None, None]);
}

#[test]
fn a_handshake_that_is_begun_anew_does_not_count_as_done() {
    let telemetry = Telemetry::default();
    let mut attempt = telemetry.discovery().attempt("a");
    for stage in [Stage::Connect, Stage::Handshake, Stage::Connect, Stage::Handshake] {
        attempt.enter(stage);
    }
    attempt.finish(None);
    let handshakes = telemetry.spans().into_iter().filter(|span| span.name == "handshake");
    let unfinished: Vec<_> = handshakes.map(|span| attribute(&span, names::UNFINISHED)).collect();
    assert_eq!(unfinished, [Some("cancelled".into()), None]);
}

#[test]
fn made_up_names_make_no_new_span_names_and_series_are_bounded() {
    let telemetry = Telemetry::default();
    for n in 0..50 {
        let mut call = call(&telemetry, "tools/call", "");
        call.target(&format!("made_up_{n}"), false);
        call.finish(Outcome::Ok);
    }
    let names: BTreeSet<_> = telemetry.spans().into_iter().map(|span| span.name).collect();
    assert_eq!(Vec::from_iter(names), ["tools/call _OTHER"]);
    let series = || telemetry.metrics_text().matches("mcp_server_operation_duration_seconds_count").count();
    assert_eq!(series(), 1);

    for code in 0..3000 {
        call(&telemetry, "ping", "").finish(Outcome::Rpc(code, ""));
    }
    assert_eq!(series(), 2000);
    assert!(telemetry.metrics_text().contains(r#"_count{otel_metric_overflow="true"} 1002"#));
}

#[test]
fn secrets_reach_no_span_even_where_a_long_text_is_cut() {
    let secret = "a-rather-long-password-for-telemetry";
    register_secret(secret);
    let telemetry = Telemetry(Arc::new(Shared { captures_payloads: true, ..Shared::default() }));
    let mut call = call(&telemetry, "tools/call", secret);
    call.uri(&format!("db://{secret}"));
    call.arguments(format!("{}{secret}{}", " ".repeat(4090), "x".repeat(1 << 20)).as_bytes());
    call.finish(Outcome::Rpc(1, secret));
    let said = telemetry.trace_json() + &telemetry.metrics_text();
    assert!(said.contains(names::ARGUMENTS) && !said.contains(&secret[..6]) && said.len() < 20_000, "{said}");
}

#[test]
fn gauges_follow_the_state_events_until_the_server_is_removed() {
    let telemetry = Telemetry::default();
    for state in ["starting", "ready"] {
        let server = ServerReport { name: r#"a"\"#.into(), state: state.into(), ..ServerReport::default() };
        telemetry.emit(Event::state_of(&server));
    }
    let text = telemetry.metrics_text();
    let ones: Vec<_> = text.lines().filter(|line| line.ends_with(" 1")).collect();
    assert_eq!(ones, [r#"rollcall_server_state{mcp_server_name="a\"\\",rollcall_state="ready"} 1"#]);
    telemetry.forget(r#"a"\"#);
    assert!(telemetry.metrics_text().lines().all(|line| line.starts_with('#')));
}

/// Says everything that can be said.
fn everything() -> Telemetry {
    let telemetry = Telemetry(Arc::new(Shared { captures_payloads: true, ..Shared::default() }));
    let evidence = Evidence { exit_code: Some(1), ..Evidence::default() };
    let down = failure(Stage::Config, Cause::ProcessExited).with_hint("mend it").with_evidence(evidence);
    let down = Arc::new(down.with_finding(Finding::CredentialMissing).with_why("it says so"));
    let discovery = telemetry.discovery();
    let mut attempt = discovery.attempt("a");
    for stage in Stage::iter().filter(|stage| *stage != Stage::Ready) {
        attempt.enter(stage);
    }
    attempt.finish(Some(&down));
    discovery.incident("a", &down);

    for method in ["tools/call", "prompts/get"] {
        for outcome in [Outcome::Rpc(-32602, "no"), Outcome::Failed(&down), Outcome::Cancelled] {
            let mut call = call(&telemetry, method, "NAME");
            call.client(Transport::Http, "2026-07-28", Some(([127, 0, 0, 1], 1).into()));
            for set in [Call::request_id, Call::session, Call::mcp_session, Call::uri, Call::server] {
                set(&mut call, "a");
            }
            let names = ["b".to_owned()];
            call.missing("a", "timeout", None);
            call.tools_changed(crate::report::api::ToolChanges::new(&names, &names, &names).unwrap());
            call.arguments(b"{}");
            call.result(b"{}");
            call.emit(Event { count: Some(5), ..Event::of(EventKind::NoProgress) });
            call.upstream_start(Peer { transport: Transport::Http, address: Some(("host", 1)), ..PIPE });
            call.finish(outcome);
        }
    }
    telemetry.emit(Event::state_of(&ServerReport::default()));
    telemetry.emit(Event::state_of(&ServerReport { name: "a".into(), ..ServerReport::default() }));
    telemetry.session_ended(Transport::Http, "2025-11-25", Instant::now());
    telemetry.upstream_session_ended("a", Transport::Http, "2025-11-25", Duration::ZERO, Some(down.cause));
    telemetry
}

#[test]
fn the_list_in_otel_is_what_is_emitted() {
    let telemetry = everything();
    let mut emitted = BTreeSet::new();
    let family =
        |key: &str| match [names::EVIDENCE, names::GUARD].iter().find(|start| key.starts_with(**start)) {
            Some(start) => format!("{start}*"),
            None => key.to_owned(),
        };
    for span in telemetry.spans() {
        let name = match span.span_kind {
            SpanKind::Internal => span.name.to_string(),
            kind => format!("{kind:?}").to_uppercase(),
        };
        let events = span.events.iter().flat_map(|event| &event.attributes);
        emitted.extend(
            span.attributes
                .iter()
                .chain(events)
                .map(|pair| format!("attribute {}", family(pair.key.as_str()))),
        );
        emitted.insert(format!("span {name}"));
    }
    for family in telemetry.0.metrics.families() {
        emitted.insert(format!("metric {}", family.name));
        let labels = family.snapshot().into_iter().flat_map(|series| series.labels);
        emitted.extend(labels.map(|label| format!("metric {} by {}", family.name, label.key)));
    }

    let (mut listed, mut kind) = (BTreeSet::new(), "");
    let quoted = |cell: &'static str| cell.split('`').skip(1).step_by(2);
    for line in include_str!("../../otel/README.md").lines() {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        match cells[..] {
            ["", heading @ ("span" | "attribute" | "metric" | "file"), ..] => kind = heading,
            ["", name, _, labels, ..] if kind != "file" => {
                for name in quoted(name) {
                    listed.insert(format!("{kind} {name}"));
                    let labels = quoted(labels).filter(|_| kind == "metric");
                    listed.extend(labels.map(|label| format!("metric {name} by {label}")));
                }
            }
            _ => {}
        }
    }
    assert_eq!(Vec::from_iter(emitted.symmetric_difference(&listed)), Vec::<&String>::new());
}
