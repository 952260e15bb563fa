//! Spans as OTLP JSON, the form in which they are served, saved and read back.

use opentelemetry_proto::{
    tonic::trace::v1::TracesData, transform::trace::tonic::group_spans_by_resource_and_scope,
};
use opentelemetry_sdk::trace::SpanData;

use super::spans::RESOURCE;

pub(super) fn write(spans: Vec<SpanData>) -> String {
    line(&TracesData { resource_spans: group_spans_by_resource_and_scope(spans, &(&*RESOURCE).into()) })
}

/// `traces` on one line, as a collector's file exporter writes it and its file receiver reads it.
pub fn line(traces: &TracesData) -> String {
    serde_json::to_string(traces).expect("OTLP messages have only string keys") + "\n"
}
