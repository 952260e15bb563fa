//! What one span says of itself: its label, its status, and why it failed. All text is cleaned here.

use std::time::{Duration, UNIX_EPOCH};

use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValue, any_value::Value},
    trace::v1::{Span, span::SpanKind, status::StatusCode},
};
use serde_json::Value as Json;

use super::tree::Tree;
use crate::{
    report::{
        Evidence, Stage,
        api::{SpanNote, SpanRow},
        redact::clean,
    },
    telemetry::names,
};

/// The row of span `at`, in a group that began at `origin`.
pub fn row(tree: &Tree<'_>, at: usize, depth: u32, origin: u64) -> SpanRow {
    let span = tree.spans[at];
    let said_below = |reason: &String| {
        tree.children[at].iter().any(|child| self::reason(tree.spans[*child]).as_ref() == Some(reason))
    };
    let reason = reason(span).filter(|reason| !said_below(reason));
    let mut notes = if reason.is_some() { evidence(span) } else { Vec::new() };
    notes.extend(tool_list(span));
    notes.extend(remarks(span));
    notes.extend(links(tree, span));
    SpanRow {
        span_id: hex(&span.span_id),
        depth,
        label: label(span),
        role: role(span).into(),
        status: status(span).into(),
        start_ms: millis(span.start_time_unix_nano.saturating_sub(origin)),
        duration_ms: millis(span.end_time_unix_nano.saturating_sub(span.start_time_unix_nano)),
        reason,
        notes,
    }
}

pub fn has_failed(span: &Span) -> bool {
    span.status.as_ref().is_some_and(|status| status.code() == StatusCode::Error)
        || text(&span.attributes, names::STATUS_CODE).is_some()
}

pub fn role(span: &Span) -> &'static str {
    let has = |key| span.attributes.iter().any(|attribute| attribute.key == key);
    match (span.name.as_str(), span.kind()) {
        (names::DISCOVERY, _) => "discovery",
        (names::ATTEMPT | names::INCIDENT, _) => "attempt",
        (_, SpanKind::Server) if has(names::METHOD) => "request",
        (_, SpanKind::Client) if has(names::METHOD) => "upstream",
        ("backoff", _) if has(names::STAGE) => "backoff",
        _ if has(names::STAGE) => "stage",
        _ => "other",
    }
}

fn label(span: &Span) -> String {
    let text = |key| text(&span.attributes, key);
    let name = clean(&span.name);
    match (role(span), text(names::SERVER)) {
        ("attempt", Some(server)) => match text(names::ATTEMPT_NUMBER).filter(|number| number != "1") {
            Some(number) => format!("{server}, attempt {number}"),
            None => server,
        },
        ("upstream", Some(server)) => format!("{server}: {name}"),
        // Here, unlike in a backend's index, a name that nobody lists does no harm.
        _ => match name.strip_suffix(names::OTHER).zip(text(names::TOOL).or(text(names::PROMPT))) {
            Some((method, target)) => format!("{method}{target}"),
            None => name,
        },
    }
}

fn status(span: &Span) -> &'static str {
    let text = |key| text(&span.attributes, key);
    let stage = text(names::STAGE).and_then(|stage| stage.parse().ok());
    let is_optional = matches!(stage, Some(Stage::ResourcesList | Stage::TemplatesList | Stage::PromptsList));
    match text(names::UNFINISHED).as_deref() {
        _ if has_failed(span) && is_optional && matches!(role(span), "attempt" | "stage") => "degraded",
        _ if has_failed(span) => "failed",
        Some("running") => "running",
        Some(_) => "cancelled",
        None => "ok",
    }
}

fn message(span: &Span) -> String {
    let status = span.status.as_ref().map(|status| clean(&status.message)).filter(|text| !text.is_empty());
    status.or(text(&span.attributes, names::MESSAGE)).unwrap_or_else(|| "failed".into())
}

fn reason(span: &Span) -> Option<String> {
    has_failed(span).then(|| {
        let text = |key| text(&span.attributes, key);
        let stage = text(names::STAGE).map(|stage| format!("{stage}: "));
        let finding = text(names::FINDING).map(|finding| format!(", {finding}")).unwrap_or_default();
        let cause =
            text(names::ERROR_TYPE).or(text(names::STATUS_CODE)).map(|cause| format!(" ({cause}{finding})"));
        format!("{}{}{}", stage.unwrap_or_default(), message(span), cause.unwrap_or_default())
    })
}

fn evidence(span: &Span) -> Vec<SpanNote> {
    let facts = span.attributes.iter().filter_map(|attribute| {
        Some((attribute.key.strip_prefix(names::EVIDENCE)?.to_owned(), json(attribute.value.as_ref()?)))
    });
    let evidence: Evidence = serde_json::from_value(facts.collect()).unwrap_or_default();
    let why = text(&span.attributes, names::WHY).map(|why| ("why", why));
    let fix = text(&span.attributes, names::HINT).map(|hint| ("fix", hint));
    evidence
        .rows(&message(span))
        .into_iter()
        .chain(why)
        .chain(fix)
        .map(|(label, text)| note(label, text))
        .collect()
}

/// What a `tools/list` gave, and what it lacked.
fn tool_list(span: &Span) -> impl Iterator<Item = SpanNote> {
    [
        ("tools", names::TOOL_COUNT),
        ("added", names::TOOLS_ADDED),
        ("removed", names::TOOLS_REMOVED),
        ("changed", names::TOOLS_CHANGED),
        ("missing", names::MISSING),
    ]
    .into_iter()
    .filter_map(|(label, key)| Some(note(label, text(&span.attributes, key)?)))
}

/// The guard's decisions, and payloads if they were recorded.
fn remarks(span: &Span) -> impl Iterator<Item = SpanNote> {
    let decisions = span.events.iter().filter_map(|event| {
        let kind = clean(event.name.strip_prefix(names::GUARD)?);
        let message = text(&event.attributes, &[names::GUARD, "message"].concat());
        Some(note("guard", message.map_or(kind.clone(), |message| format!("{kind}: {message}"))))
    });
    let payloads = [("args", names::ARGUMENTS), ("result", names::RESULT)].into_iter();
    decisions.chain(payloads.filter_map(|(label, key)| Some(note(label, text(&span.attributes, key)?))))
}

fn links(tree: &Tree<'_>, span: &Span) -> Vec<SpanNote> {
    let targets = span.links.iter().filter_map(|link| tree.find(&link.trace_id, &link.span_id));
    let describe = |target: &Span| {
        let text = [Some(label(target)), reason(target)].into_iter().flatten().collect::<Vec<_>>().join(": ");
        SpanNote { span_id: Some(hex(&target.span_id)), ..note("see", text) }
    };
    targets.map(describe).collect()
}

fn note(label: &str, text: String) -> SpanNote {
    SpanNote { label: label.into(), text, span_id: None }
}

/// The attribute `key`, as clean text.
pub fn text(attributes: &[KeyValue], key: &str) -> Option<String> {
    match json(attributes.iter().find(|attribute| attribute.key == key)?.value.as_ref()?) {
        Json::Null => None,
        Json::String(text) => Some(text),
        Json::Array(items) => Some(items.iter().filter_map(Json::as_str).collect::<Vec<_>>().join(", ")),
        other => Some(other.to_string()),
    }
}

fn json(value: &AnyValue) -> Json {
    match &value.value {
        Some(Value::StringValue(text)) => clean(text).into(),
        Some(Value::IntValue(number)) => (*number).into(),
        Some(Value::ArrayValue(array)) => array.values.iter().map(json).collect(),
        _ => Json::Null,
    }
}

pub fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn millis(nanos: u64) -> f64 {
    nanos as f64 / 1e6
}

pub fn time(nanos: u64) -> String {
    humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_nanos(nanos)).to_string()
}
