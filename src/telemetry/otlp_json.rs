//! Spans as OTLP JSON, the form in which they are served, saved and read back.

pub use opentelemetry_proto::tonic::trace::v1::TracesData;
use opentelemetry_proto::{
    tonic::trace::v1::{ResourceSpans, span::SpanKind, status::StatusCode},
    transform::trace::tonic::group_spans_by_resource_and_scope,
};
use opentelemetry_sdk::trace::SpanData;
use serde::Deserialize;
use serde_json::Value;

use super::spans::RESOURCE;

pub(super) fn write(spans: Vec<SpanData>) -> String {
    line(&TracesData { resource_spans: group_spans_by_resource_and_scope(spans, &(&*RESOURCE).into()) })
}

/// `traces` on one line, as a collector's file exporter writes it and its file receiver reads it.
pub fn line(traces: &TracesData) -> String {
    serde_json::to_string(traces).expect("OTLP messages have only string keys") + "\n"
}

/// Adds the spans in `json` to `traces`. It may hold one document or many, with other signals among
/// them. After an error, `traces` has the spans of the documents before it.
pub fn read_into(traces: &mut TracesData, json: &[u8]) -> serde_json::Result<()> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", expecting = "an OTLP JSON object")]
    struct Document {
        #[serde(default)]
        resource_spans: Vec<Value>,
    }
    for document in serde_json::Deserializer::from_slice(json).into_iter::<Document>() {
        for mut spans in document?.resource_spans {
            normalize(&mut spans);
            traces.resource_spans.push(ResourceSpans::deserialize(spans)?);
        }
    }
    Ok(())
}

/// Respells what Protobuf's JSON allows and the generated types refuse: an empty list that is left
/// out, an enum by its name, and a number that is not finite.
fn normalize(json: &mut Value) {
    match json {
        Value::Array(items) => {
            for item in items {
                normalize(item);
            }
        }
        Value::Object(members) => {
            members.retain(|_, value| !value.is_null());
            for (key, value) in members {
                match (key.as_str(), &mut *value) {
                    ("arrayValue" | "kvlistValue", Value::Object(list)) => {
                        list.entry("values").or_insert(Value::Array(Vec::new()));
                    }
                    ("kind", Value::String(name)) => {
                        *value = SpanKind::from_str_name(name).map_or(0, i32::from).into();
                    }
                    ("code", Value::String(name)) => {
                        *value = StatusCode::from_str_name(name).map_or(0, i32::from).into();
                    }
                    ("doubleValue", Value::String(number)) => *value = number.parse::<f64>().ok().into(),
                    _ => {}
                }
                normalize(value);
            }
        }
        _ => {}
    }
}
