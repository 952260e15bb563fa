//! A collector's answer that it took only a part of an export.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use serde_json::Value;

use super::{settings::Signal, trouble::Trouble};

/// Counts and logs what the `partialSuccess` in `body` rejects, if it has one.
pub fn report(body: &[u8], signal: Signal, trouble: &Trouble) {
    let (rejected, message) = in_json(body).or_else(|| in_protobuf(body)).unwrap_or_default();
    if rejected == 0 && message.is_empty() {
        return;
    }
    let items = match signal {
        Signal::Traces => {
            trouble.metrics.dropped(rejected);
            "spans"
        }
        Signal::Metrics => "data points",
    };
    let why = if message.is_empty() { "it gave no reason" } else { &message };
    trouble.report(format_args!("the collector rejected {rejected} {items}: {why}"));
}

/// Protobuf's JSON allows both spellings of a name, and writes a 64-bit count as a string or a number.
fn in_json(body: &[u8]) -> Option<(usize, String)> {
    fn member<'a>(object: &'a Value, start: &str) -> Option<&'a Value> {
        object.as_object()?.iter().find(|(name, _)| name.starts_with(start)).map(|(_, value)| value)
    }
    let answer = serde_json::from_slice(body).ok()?;
    let partial = member(&answer, "partial")?;
    let rejected =
        member(partial, "rejected").and_then(|count| count.to_string().trim_matches('"').parse().ok());
    let message = member(partial, "error").and_then(Value::as_str);
    Some((rejected.unwrap_or_default(), message.unwrap_or_default().to_owned()))
}

/// The answer for metrics has the same field numbers as that for spans.
fn in_protobuf(body: &[u8]) -> Option<(usize, String)> {
    let partial = ExportTraceServiceResponse::decode(body).ok()?.partial_success?;
    Some((partial.rejected_spans.try_into().unwrap_or_default(), partial.error_message))
}
