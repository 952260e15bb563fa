//! Span identities, and the W3C `traceparent` that carries one between processes.

use std::str;

use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The trace context as it arrived, in `_meta` or in HTTP headers. A malformed one is ignored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Carrier<'a> {
    /// The value of `traceparent`, without JSON's quotes.
    pub traceparent: Option<&'a str>,
    /// The value of `tracestate`, likewise.
    pub tracestate: Option<&'a str>,
}

/// Names one span, so that another can link to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpanRef {
    pub(super) trace: TraceId,
    pub(super) span: SpanId,
    pub(super) sampled: bool,
}

impl SpanRef {
    /// A new span under `parent`, or the root of a new trace.
    pub(super) fn under(parent: Option<Self>) -> Self {
        let span = SpanId::from(rand::random::<u64>().max(1));
        match parent {
            Some(parent) => Self { span, ..parent },
            None => Self { trace: TraceId::from(rand::random::<u128>().max(1)), span, sampled: true },
        }
    }

    /// Reads a `traceparent`. The SDK's propagator allocates, which every call would pay for.
    pub(super) fn parse(traceparent: &str) -> Option<Self> {
        let mut parts = traceparent.trim().split('-');
        let mut hex = |digits: usize| {
            let part = parts.next().filter(|part| part.len() == digits)?;
            part.bytes().try_fold(0, |value: u128, digit| match digit {
                b'0'..=b'9' => Some(value << 4 | u128::from(digit - b'0')),
                b'a'..=b'f' => Some(value << 4 | u128::from(digit - b'a' + 10)),
                _ => None,
            })
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        // Only a later version may have more parts.
        let valid = version != 0xff && trace != 0 && span != 0 && (version > 0 || parts.next().is_none());
        valid.then(|| Self { trace: trace.into(), span: (span as u64).into(), sampled: flags & 1 == 1 })
    }

    /// The current `tracing` span, in a program that uses `tracing-opentelemetry`.
    pub(super) fn current() -> Option<Self> {
        let context = tracing::Span::current().context().span().span_context().clone();
        let (trace, span) = (context.trace_id(), context.span_id());
        context.is_valid().then_some(Self { trace, span, sampled: context.is_sampled() })
    }

    pub(super) fn context(self, state: TraceState) -> SpanContext {
        SpanContext::new(
            self.trace,
            self.span,
            TraceFlags::default().with_sampled(self.sampled),
            false,
            state,
        )
    }
}

/// A `traceparent` to send on. It holds nothing that JSON or a header would have to escape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceParent([u8; 55]);

impl TraceParent {
    /// That of the current `tracing` span, in a program that uses `tracing-opentelemetry`.
    pub fn current() -> Option<Self> {
        SpanRef::current().map(Self::from)
    }

    /// The value as text.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("hex digits and dashes")
    }
}

impl From<SpanRef> for TraceParent {
    fn from(span: SpanRef) -> Self {
        let mut text = [b'-'; 55];
        let mut hex = |at: usize, bytes: &[u8]| {
            for (pair, byte) in text[at..].chunks_exact_mut(2).zip(bytes) {
                pair.copy_from_slice(&[byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[half as usize]));
            }
        };
        hex(0, &[0]);
        hex(3, &span.trace.to_bytes());
        hex(36, &span.span.to_bytes());
        hex(53, &[span.sampled.into()]);
        Self(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: &str = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";

    #[test]
    fn a_traceparent_comes_back_as_it_went_in() {
        for text in [VALID, &VALID.replace("-01", "-00")] {
            assert_eq!(TraceParent::from(SpanRef::parse(text).unwrap()).as_str(), text);
        }
    }

    #[test]
    fn a_later_version_may_say_more() {
        assert_eq!(SpanRef::parse(&format!("01{}-more", &VALID[2..])), SpanRef::parse(VALID));
    }

    #[test]
    fn malformed_ones_are_ignored() {
        for text in [
            "",
            &VALID[..54],
            &VALID.to_uppercase(),
            &format!("{VALID}-more"),
            &format!("ff{}", &VALID[2..]),
            &VALID.replace("0af7", "+af7"),
            &VALID.replace("0af7", "éé"),
            &VALID.replace("00f067aa0ba902b7", "0000000000000000"),
            &VALID.replace("0af7651916cd43dd8448eb211c80319c", &"0".repeat(32)),
        ] {
            assert_eq!(SpanRef::parse(text), None, "{text}");
        }
    }
}
