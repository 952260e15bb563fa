//! MCP's HTTP headers, and how any text travels in one.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};

use strum::VariantArray;

use super::Revision;

/// The revision of a request.
pub static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// A handshake-era session.
pub static SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
/// A stateless request's method.
pub static METHOD: HeaderName = HeaderName::from_static("mcp-method");
/// A stateless request's tool, prompt, URI or task.
pub static NAME: HeaderName = HeaderName::from_static("mcp-name");
/// What the headers that repeat an argument start with.
pub const PARAM_PREFIX: &str = "mcp-param-";
/// The media type of a lone message.
pub const JSON: &str = "application/json";
/// The media type of a stream of messages.
pub const EVENT_STREAM: &str = "text/event-stream";
/// What a client of Streamable HTTP accepts.
pub const JSON_OR_EVENTS: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");

/// The headers of a client's request that bear on MCP, found in one pass.
#[derive(Clone, Debug, Default)]
pub struct Sent<'a> {
    /// [`VERSION`].
    pub version: Option<&'a HeaderValue>,
    /// [`SESSION`].
    pub session: Option<&'a HeaderValue>,
    /// [`METHOD`].
    pub method: Option<&'a HeaderValue>,
    /// [`NAME`].
    pub name: Option<&'a HeaderValue>,
    /// `Rollcall-Session`, which names the guard's session.
    pub named_session: Option<&'a HeaderValue>,
    /// W3C trace context.
    pub traceparent: Option<&'a HeaderValue>,
    /// W3C trace state.
    pub tracestate: Option<&'a HeaderValue>,
    /// Those that start with [`PARAM_PREFIX`].
    pub params: Vec<(&'a HeaderName, &'a HeaderValue)>,
    /// An `Mcp-` header that stands twice, so that two readers could disagree.
    pub repeated: Option<&'a HeaderName>,
}

impl<'a> Sent<'a> {
    /// Picks them out of all of a request's headers.
    pub fn among(headers: &'a HeaderMap) -> Self {
        let mut sent = Self::default();
        for (name, value) in headers {
            let slot = match name.as_str() {
                "mcp-protocol-version" => &mut sent.version,
                "mcp-session-id" => &mut sent.session,
                "mcp-method" => &mut sent.method,
                "mcp-name" => &mut sent.name,
                "rollcall-session" => &mut sent.named_session,
                "traceparent" => &mut sent.traceparent,
                "tracestate" => &mut sent.tracestate,
                other if other.starts_with(PARAM_PREFIX) => {
                    // A header's values follow each other.
                    let is_repeated = sent.params.last().is_some_and(|(last, _)| *last == name);
                    sent.repeated = sent.repeated.or(is_repeated.then_some(name));
                    sent.params.push((name, value));
                    continue;
                }
                _ => continue,
            };
            if slot.replace(value).is_some() && name.as_str().starts_with("mcp-") {
                sent.repeated = Some(name);
            }
        }
        sent
    }

    /// Whether there is a version header, and it is not that of a revision with sessions.
    pub fn names_no_old_revision(&self) -> bool {
        let is_old = |named: &HeaderValue| {
            Revision::VARIANTS.iter().any(|revision| !revision.is_stateless() && named == revision.as_str())
        };
        self.version.is_some_and(|named| !is_old(named))
    }
}

/// `text` as a header value, wrapped in base64 where it would not survive as it is.
pub fn encode(text: &str) -> HeaderValue {
    let printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let value = if printable && text.trim() == text && unwrap(text).is_none() {
        HeaderValue::from_str(text)
    } else {
        HeaderValue::try_from(format!("=?base64?{}?=", STANDARD.encode(text)))
    };
    value.expect("printable ASCII is a header value")
}

/// The text that a header value stands for. None if the value is malformed.
pub fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    match unwrap(text) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(Cow::Borrowed(text)),
    }
}

fn unwrap(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back() {
        for text in ["plain", "", " padded ", "é", "a\r\nb: c", "=?base64?YQ==?="] {
            assert_eq!(decode(&encode(text)).as_deref(), Some(text));
        }
    }
}
