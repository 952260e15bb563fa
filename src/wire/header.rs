//! MCP's HTTP headers, and how any text travels in one.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderName, HeaderValue};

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
