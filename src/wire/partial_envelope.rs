//! What can still be told of a message that is broken, or too long to be read.

use bytes::Bytes;
use memchr::memmem;

use super::{Id, json::Scanner};

const ID: &[u8] = b"\"id\"";

/// The kind and the id of an unusable message, so that whoever waits on it can be told.
#[derive(Debug, PartialEq)]
pub struct PartialEnvelope {
    /// It is a request or a notification.
    pub has_method: bool,
    /// The envelope's id, where that stands before the payload or last of all.
    pub id: Option<Id>,
}

impl PartialEnvelope {
    /// From a text's start and, unless that has yet to come, its end.
    pub fn of(start: &[u8], end: Option<&[u8]>) -> Self {
        let before_payload = &start[..memchr::memchr2_iter(b'{', b'[', start).nth(1).unwrap_or(start.len())];
        let first = memmem::find(before_payload, ID).and_then(|at| id_at(&start[at..]));
        let last = end.and_then(|end| id_at(&end[memmem::rfind(end, ID)?..])).filter(|(_, rest)| {
            let closers = rest.iter().filter(|byte| matches!(byte, b'}' | b']')).count();
            closers == 1 && rest.trim_ascii_end().ends_with(b"}")
        });
        let names = |key: &str| memmem::find(before_payload, key.as_bytes()).is_some();
        Self { has_method: names("\"method\"") || names("\"params\""), id: first.or(last).map(|(id, _)| id) }
    }
}

/// The value of the member that `text` starts with, and what follows it.
fn id_at(text: &[u8]) -> Option<(Id, &[u8])> {
    let value = text[ID.len()..].trim_ascii_start().strip_prefix(b":")?;
    let span = Scanner::of_checked(value).value().ok().filter(|span| span.end < value.len())?;
    let raw = str::from_utf8(&value[span.clone()]).ok()?;
    Some((Id::new(Bytes::copy_from_slice(raw.as_bytes()))?, &value[span.end..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(start: &str, end: Option<&str>) -> Option<u64> {
        PartialEnvelope::of(start.as_bytes(), end.map(str::as_bytes)).id?.minted()
    }

    #[test]
    fn only_the_envelopes_id_is_taken() {
        let whole = |text| id(text, Some(text));
        assert_eq!(whole(r#"{"jsonrpc":"2.0","id": 7,"result":{"id":1,"x":NaN}}"#), Some(7));
        assert_eq!(whole(r#"{"result":{"id":1,"x":NaN},"id":7,"jsonrpc":"2.0"}"#), Some(7));
        assert_eq!(whole(r#"{"result":{"x":NaN,"id":1}}"#), None);
        assert_eq!(whole(r#"{"result":{"rows":[{"id":5,"tags":[],"text":"cut"#), None);
        assert_eq!(id(r#"{"result":{"rows":[{"id":5}"#, None), None);
    }
}
