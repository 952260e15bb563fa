//! What can still be told of a message that is broken, or too long to be read.

use bytes::Bytes;
use memchr::memmem;

use super::{
    Id, Method,
    json::{self, Scanner},
};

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

    /// [`of`](Self::of), if the text was meant as a server's message. A line of a log that quotes a
    /// message has members of its own, or is a request that only a client would send.
    pub fn from_server(start: &[u8], end: Option<&[u8]>) -> Option<Self> {
        let (mut has_members, mut is_foreign) = (false, false);
        // The members before the fault are all that there is to go by.
        _ = Scanner::of_checked(start).object(|scanner, key| {
            let key = json::text(&start[key]).unwrap_or_default();
            has_members = true;
            is_foreign |= !matches!(&*key, "jsonrpc" | "id" | "method" | "params" | "result" | "error");
            let value = &start[scanner.value()?];
            is_foreign |= key == "method"
                && json::text(value).is_some_and(|name| Method::from(&*name).is_for_servers());
            Ok(())
        });
        (has_members && !is_foreign).then(|| Self::of(start, end))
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
