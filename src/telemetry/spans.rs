//! Builds spans from records, after the OpenTelemetry conventions for MCP.

use std::{
    borrow::Cow,
    sync::{Arc, LazyLock},
    time::Duration,
};

use foldhash::HashMap;
use opentelemetry::{
    Array, InstrumentationScope, KeyValue, Value,
    trace::{Event, Link, SpanId, SpanKind, Status, TraceState},
};
use opentelemetry_sdk::{Resource, trace::SpanData};
use serde::Serialize;
use serde_json::Value as Json;

use super::{
    SpanRef, Transport, names,
    record::{CallRecord, Clock, Decision, DiscoveryRecord, Ending, Record, Side, Text},
};
use crate::report::{Failure, Stage, redact::clean};

pub static SCOPE: LazyLock<InstrumentationScope> = LazyLock::new(|| {
    InstrumentationScope::builder("rollcall").with_version(env!("CARGO_PKG_VERSION")).build()
});

/// The service is named rollcall, unless `OTEL_SERVICE_NAME` or `OTEL_RESOURCE_ATTRIBUTES` say otherwise.
pub static RESOURCE: LazyLock<Resource> = LazyLock::new(|| {
    let detected = Resource::builder().build();
    let given = detected.iter().filter(|(_, value)| !value.as_str().starts_with("unknown_service"));
    Resource::builder_empty()
        .with_service_name("rollcall")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        // Several gateways on one machine would otherwise write to the same time series.
        .with_attribute(KeyValue::new("service.instance.id", format!("{:032x}", rand::random::<u128>())))
        .with_attributes(given.map(|(key, value)| KeyValue::new(key.clone(), value.clone())))
        .build()
});

pub fn build(records: &[Record]) -> Vec<SpanData> {
    let mut spans = Vec::with_capacity(records.iter().map(Record::spans).sum());
    let mut cleaned = Cleaned::default();
    for record in records {
        match record {
            Record::Discovery(record) => discovery(record, &mut cleaned, &mut spans),
            Record::Call(record) => call(record, &mut cleaned, &mut spans),
        }
    }
    spans
}

/// Text from outside, cleaned once for a whole batch: calls repeat the same few names, and looking for
/// secrets in each would cost more than relaying them did.
#[derive(Default)]
struct Cleaned<'a>(HashMap<&'a str, Arc<str>>);

impl<'a> Cleaned<'a> {
    fn of(&mut self, text: &'a str) -> Option<Arc<str>> {
        match text {
            "" => None,
            id if id.bytes().all(|byte| byte.is_ascii_digit()) => Some(id.into()),
            _ => Some(self.0.entry(text).or_insert_with(|| clean(text).into()).clone()),
        }
    }
}

fn discovery<'a>(record: &'a DiscoveryRecord, cleaned: &mut Cleaned<'a>, spans: &mut Vec<SpanData>) {
    let now = record.clock.elapsed();
    let times = (Duration::ZERO, record.end.unwrap_or(now));
    let mut span = Span::new(record.name, record.span, record.parent, &record.clock, times);
    span.0.parent_span_is_remote = record.name == names::DISCOVERY && record.parent.is_some();
    span.maybe(names::SERVER, cleaned.of(&record.server));
    span.unfinished(record.end.is_none(), record.cancelled);
    if let Some(number) = record.number {
        span.set(names::ATTEMPT_NUMBER, i64::from(number));
    }
    if let Some(failure) = &record.failure {
        span.failure(failure);
    } else if record.name == names::ATTEMPT {
        let reached = match record.end {
            Some(_) if !record.cancelled => Stage::Ready,
            _ => record.stages.last().map_or(Stage::Config, |last| last.stage),
        };
        span.set(names::STAGE, <&str>::from(reached));
    }
    spans.push(span.0);

    for stage in &record.stages {
        let (name, times) = (<&str>::from(stage.stage), (stage.start, stage.end.unwrap_or(now)));
        let mut span = Span::new(name, stage.span, Some(record.span), &record.clock, times);
        span.maybe(names::SERVER, cleaned.of(&record.server));
        span.unfinished(stage.end.is_none(), stage.cancelled);
        match &stage.failure {
            Some(failure) => span.failure(failure),
            None => span.set(names::STAGE, name),
        }
        spans.push(span.0);
    }
}

fn call<'a>(call: &'a CallRecord, cleaned: &mut Cleaned<'a>, spans: &mut Vec<SpanData>) {
    let upstream_target = cleaned.of(call.upstream_target());
    let mut text = |text| cleaned.of(call.texts.get(text));
    let state: TraceState = text(Text::TraceState).and_then(|state| state.parse().ok()).unwrap_or_default();
    let (uri, server, tool_error) = (text(Text::Uri), text(Text::Server), text(Text::ToolError));
    let operation = |kind, id: SpanRef, parent, times, target| {
        let mut span = Span::new(call.method, id, parent, &call.clock, times);
        span.0.span_context = id.context(state.clone());
        span.0.span_kind = kind;
        span.operation(call, target);
        span.maybe(names::URI, uri.clone());
        span.maybe(names::SERVER, server.clone());
        span
    };

    let times = (Duration::ZERO, call.end);
    let mut span = operation(SpanKind::Server, call.span, call.parent, times, text(Text::Target));
    span.0.parent_span_is_remote = call.parent.is_some();
    span.side(call.client);
    span.unfinished(call.is_running, false);
    span.ending(&call.ending, call.ending.served_error_type(), tool_error.as_deref());
    span.maybe(names::REQUEST_ID, text(Text::RequestId));
    span.maybe(names::MCP_SESSION, text(Text::McpSession));
    span.maybe(names::SESSION, text(Text::Session));
    span.maybe(names::USER, text(Text::User));
    span.maybe(names::REFUSAL, text(Text::Refusal));
    span.maybe(names::ARGUMENTS, text(Text::Arguments));
    span.maybe(names::RESULT, text(Text::Result));
    if let Some(address) = call.client_address {
        span.set(names::CLIENT_ADDRESS, address.ip().to_string());
        span.set(names::CLIENT_PORT, i64::from(address.port()));
    }
    if let Some(list) = &call.tool_list {
        span.set(names::TOOL_COUNT, list.count as i64);
        span.list(names::MISSING, &list.missing);
        span.list(names::TOOLS_ADDED, &list.changes.added);
        span.list(names::TOOLS_REMOVED, &list.changes.removed);
        span.list(names::TOOLS_CHANGED, &list.changes.changed);
    }
    let links = call.links.iter().map(|link| Link::with_context(link.context(TraceState::NONE)));
    span.0.links.links.extend(links);
    span.0.events.events.extend(call.decisions.iter().map(|decision| guard_event(decision, &call.clock)));
    spans.push(span.0);

    for round in &call.rounds {
        let times = (round.start, round.end.unwrap_or(call.end));
        let mut span =
            operation(SpanKind::Client, round.span, Some(call.span), times, upstream_target.clone());
        span.side(call.upstream);
        span.unfinished(round.end.is_none(), false);
        span.ending(&round.ending, round.ending.error_type(), tool_error.as_deref());
        if let Some(host) = text(Text::Host) {
            span.set(names::SERVER_ADDRESS, host);
            span.set(names::SERVER_PORT, i64::from(call.upstream_port));
        }
        spans.push(span.0);
    }
}

fn guard_event(Decision { at, event }: &Decision, clock: &Clock) -> Event {
    let mut details = flattened(names::GUARD, &**event);
    let said_by_the_span = ["seq", "time", "kind", "server", "session", "trace_id"];
    details.retain(|detail| !said_by_the_span.contains(&&detail.key.as_str()[names::GUARD.len()..]));
    Event::new([names::GUARD, &event.kind].concat(), clock.began + *at, details, 0)
}

/// The fields of `message` as attributes, so that a new field needs no code here.
fn flattened(prefix: &str, message: &impl Serialize) -> Vec<KeyValue> {
    let text = |json: Json| if let Json::String(text) = json { text } else { json.to_string() };
    let Ok(Json::Object(fields)) = serde_json::to_value(message) else { return Vec::new() };
    let attributes = fields.into_iter().map(|(name, json)| {
        let value = match json {
            Json::Bool(flag) => flag.into(),
            Json::Number(number) => number.as_i64().map_or_else(|| number.to_string().into(), Value::from),
            Json::Array(items) => {
                Value::Array(Array::String(items.into_iter().map(|i| text(i).into()).collect()))
            }
            json => text(json).into(),
        };
        KeyValue::new([prefix, &name].concat(), value)
    });
    attributes.collect()
}

/// A start and an end, as offsets on a record's clock.
type Times = (Duration, Duration);

struct Span(SpanData);

impl Span {
    fn new(name: &'static str, id: SpanRef, parent: Option<SpanRef>, clock: &Clock, times: Times) -> Self {
        Self(SpanData {
            span_context: id.context(TraceState::NONE),
            parent_span_id: parent.map_or(SpanId::INVALID, |parent| parent.span),
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: Cow::Borrowed(name),
            start_time: clock.began + times.0,
            end_time: clock.began + times.1,
            attributes: Vec::with_capacity(14),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: SCOPE.clone(),
        })
    }

    fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        self.0.attributes.push(KeyValue::new(key, value));
    }

    fn maybe(&mut self, key: &'static str, value: Option<Arc<str>>) {
        self.0.attributes.extend(value.map(|value| KeyValue::new(key, value)));
    }

    /// Sets text that is clean already, unless there is none.
    fn text(&mut self, key: &'static str, value: &str) {
        self.maybe(key, (!value.is_empty()).then(|| value.into()));
    }

    fn list(&mut self, key: &'static str, texts: &[String]) {
        if !texts.is_empty() {
            self.set(key, Value::Array(Array::String(texts.iter().map(|text| clean(text).into()).collect())));
        }
    }

    /// Says what was asked for, and names the span after it.
    fn operation(&mut self, call: &CallRecord, target: Option<Arc<str>>) {
        self.set(names::METHOD, call.method);
        let key = match call.method {
            names::TOOLS_CALL => {
                self.set(names::OPERATION, "execute_tool");
                names::TOOL
            }
            names::PROMPTS_GET => names::PROMPT,
            _ => return,
        };
        if let Some(target) = target {
            self.0.name = [call.method, if call.listed { &target } else { names::OTHER }].join(" ").into();
            self.set(key, target);
        }
    }

    fn side(&mut self, side: Option<Side>) {
        let Some(Side { transport, protocol }) = side else { return };
        if !protocol.is_empty() {
            self.set(names::PROTOCOL, protocol);
        }
        self.set(names::TRANSPORT, transport.network());
        if transport == Transport::Http {
            self.set(names::NETWORK_PROTOCOL, "http");
            self.set(names::NETWORK_VERSION, "1.1");
        }
    }

    fn unfinished(&mut self, running: bool, cancelled: bool) {
        if running || cancelled {
            self.set(names::UNFINISHED, if running { "running" } else { "cancelled" });
        }
    }

    fn ending(&mut self, ending: &Ending, error_type: &str, tool_error: Option<&str>) {
        self.text(names::STATUS_CODE, ending.code());
        self.unfinished(false, matches!(ending, Ending::Cancelled));
        let message = match ending {
            Ending::Failed(failure) => return self.failure(failure),
            Ending::Ok | Ending::Cancelled => return,
            // Only an error's status can hold a message.
            Ending::Rpc(error) if error_type.is_empty() => return self.text(names::MESSAGE, &error.message),
            Ending::Rpc(error) => &error.message,
            Ending::ToolError => tool_error.unwrap_or("the tool reported an error"),
        };
        self.text(names::ERROR_TYPE, error_type);
        self.0.status = Status::error(message.to_owned());
    }

    fn failure(&mut self, failure: &Failure) {
        self.set(names::STAGE, <&str>::from(failure.stage));
        self.set(names::ERROR_TYPE, <&str>::from(failure.cause));
        self.text(names::FINDING, failure.finding.map_or("", Into::into));
        self.text(names::WHY, failure.why.as_deref().unwrap_or_default());
        self.text(names::HINT, &failure.hint);
        self.0.attributes.extend(flattened(names::EVIDENCE, &*failure.evidence));
        self.0.status = Status::error(failure.message.clone());
    }
}
