//! Server-sent events, in and out.

use std::time::Duration;

use bytes::{Bytes, BytesMut};

use super::{Line, Lines, Rope};

/// A comment that keeps proxies from closing a quiet stream.
pub const KEEP_ALIVE: Bytes = Bytes::from_static(b": keep-alive\n\n");

/// A message as one event.
pub fn event(message: Rope) -> Rope {
    let mut out = Rope::default();
    out.push(b"event: message\ndata: ");
    out.append(&message.into_line());
    out.push(b"\n");
    out
}

/// An event that has data.
#[derive(Debug, PartialEq)]
pub struct Event {
    /// Empty where the stream gave none, which means `message`.
    pub name: Bytes,
    /// Its `data` lines, joined by newlines.
    pub data: Bytes,
}

/// An event was longer than the limit.
#[derive(Debug, PartialEq)]
pub struct TooLong;

/// Reads events from the chunks of a stream.
#[derive(Debug)]
pub struct Parser {
    lines: Lines,
    limit: usize,
    name: Bytes,
    data: Option<Bytes>,
    /// The id of the last event, from which the stream can be resumed.
    pub last_id: Option<Bytes>,
    /// How long the server asks us to wait before resuming.
    pub retry: Option<Duration>,
    pending_id: Option<Bytes>,
}

impl Parser {
    /// A parser for events of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let lines = Lines::of_events(limit.saturating_add("data: ".len()));
        Self { lines, limit, name: Bytes::new(), data: None, last_id: None, retry: None, pending_id: None }
    }

    /// Adds a chunk of the stream.
    pub fn push(&mut self, chunk: &[u8]) {
        self.lines.push(chunk);
    }

    /// The next event, if one is complete. Events with empty data only prime resumption, and are skipped.
    pub fn next_event(&mut self) -> Result<Option<Event>, TooLong> {
        while let Some(line) = self.lines.next_line() {
            let Line::Whole(line) = line else { return Err(TooLong) };
            if !line.is_empty() {
                self.field(&line)?;
                continue;
            }
            if let Some(id) = self.pending_id.take() {
                self.last_id = Some(id).filter(|id| !id.is_empty());
            }
            let name = std::mem::take(&mut self.name);
            if let Some(data) = self.data.take().filter(|data| !data.is_empty()) {
                return Ok(Some(Event { name, data }));
            }
        }
        Ok(None)
    }

    fn field(&mut self, line: &Bytes) -> Result<(), TooLong> {
        let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':').unwrap_or(line.len()));
        let value = value.get(1..).unwrap_or_default();
        let value = line.slice_ref(value.strip_prefix(b" ").unwrap_or(value));
        match name {
            b"data" => {
                let data = match self.data.take() {
                    None => value,
                    Some(earlier) => {
                        let mut joined = BytesMut::from(earlier);
                        joined.extend_from_slice(b"\n");
                        joined.extend_from_slice(&value);
                        joined.freeze()
                    }
                };
                if data.len() > self.limit {
                    return Err(TooLong);
                }
                self.data = Some(data);
            }
            b"event" => self.name = value,
            b"id" => self.pending_id = Some(Bytes::copy_from_slice(&value)),
            b"retry" => {
                let millis = str::from_utf8(&value).ok().and_then(|text| text.parse().ok());
                self.retry = millis.map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_however_the_stream_is_cut() {
        let stream =
            b": hi\r\n\r\nid: 1\rretry: 50\rdata:\r\revent: message\ndata: a\r\ndata:b\n\ndata: unfinished";
        for size in 1..stream.len() {
            let mut parser = Parser::new(100);
            let mut events = Vec::new();
            for chunk in stream.chunks(size) {
                parser.push(chunk);
                events.extend(std::iter::from_fn(|| parser.next_event().unwrap()));
            }
            assert_eq!(events, [Event { name: "message".into(), data: "a\nb".into() }]);
            assert_eq!((parser.last_id, parser.retry), (Some("1".into()), Some(Duration::from_millis(50))));
        }
    }

    #[test]
    fn many_short_lines_count_towards_the_limit() {
        let mut parser = Parser::new(10);
        parser.push(&b"data: abcd\n".repeat(3));
        assert_eq!(parser.next_event(), Err(TooLong));
    }
}
