//! Server-sent events, in and out.

use std::time::Duration;

use bytes::{Bytes, BytesMut};

use super::{Line, Lines, Rope};

const DATA: &str = "data: ";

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

impl Event {
    /// Whether it is of the kind that carries a message.
    pub fn is_message(&self) -> bool {
        self.name.is_empty() || self.name == "message"
    }
}

/// An event that is skipped for its length, with its first and last bytes as in [`Line::TooLong`].
#[derive(Debug, PartialEq)]
pub struct TooLong {
    /// The start of its data.
    pub start: Bytes,
    /// Its end, unless that has yet to come.
    pub end: Option<Bytes>,
}

/// Reads events from the chunks of a stream.
#[derive(Debug)]
pub struct Parser {
    lines: Lines,
    limit: usize,
    name: Bytes,
    data: Option<Bytes>,
    /// The event that is being read is too long, and the rest of its data is dropped.
    is_skipping: bool,
    /// The id of the last event, from which the stream can be resumed.
    pub last_id: Option<Bytes>,
    /// How long the server asks us to wait before resuming.
    pub retry: Option<Duration>,
    pending_id: Option<Bytes>,
}

impl Parser {
    /// A parser for events of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let (lines, name) = (Lines::of_events(limit.saturating_add(DATA.len())), Bytes::new());
        Self {
            lines,
            limit,
            name,
            data: None,
            is_skipping: false,
            last_id: None,
            retry: None,
            pending_id: None,
        }
    }

    /// Changes the limit, also for the event that is being read.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        self.lines.set_limit(limit.saturating_add(DATA.len()));
    }

    /// Adds a chunk of the stream.
    pub fn push(&mut self, chunk: &[u8]) {
        self.lines.push(chunk);
    }

    /// How many bytes it holds of an event that has not ended.
    pub fn unfinished(&self) -> usize {
        self.lines.unfinished().len() + self.data.as_ref().map_or(0, Bytes::len)
    }

    /// The next event, if one is complete. Events with empty data only prime resumption, and are skipped.
    /// After an error the parser goes on with the next event.
    pub fn next_event(&mut self) -> Result<Option<Event>, TooLong> {
        while let Some(line) = self.lines.next_line() {
            let line = match line {
                Line::Whole(line) => line,
                Line::TooLong { start, end } => return Err(self.give_up(start, end)),
            };
            if !line.is_empty() {
                self.field(&line)?;
                continue;
            }
            if let Some(id) = self.pending_id.take() {
                self.last_id = Some(id).filter(|id| !id.is_empty());
            }
            self.is_skipping = false;
            let name = std::mem::take(&mut self.name);
            if let Some(data) = self.data.take().filter(|data| !data.is_empty()) {
                return Ok(Some(Event { name, data }));
            }
        }
        Ok(None)
    }

    /// Gives up the unfinished event as if it were too long, as [`Lines::skip`] does with a line.
    pub fn skip(&mut self) -> Option<TooLong> {
        if self.lines.unfinished().is_empty() {
            return Some(self.give_up(Bytes::new(), None));
        }
        let Line::TooLong { start, end } = self.lines.skip()? else { return None };
        Some(self.give_up(start, end))
    }

    /// Says that the event just skipped has been dealt with, so its end is of no interest.
    pub fn dismiss(&mut self) {
        self.lines.dismiss();
    }

    /// The last event of a stream that ended without the blank line after it. It may be cut short, so
    /// a resumed stream must bring it again, and `last_id` stays that of the event before.
    pub fn finish(&mut self) -> Option<Event> {
        let position = (self.last_id.clone(), self.retry);
        self.push(b"\n\n");
        let event = self.next_event().ok().flatten();
        (self.last_id, self.retry) = position;
        event
    }

    fn give_up(&mut self, line: Bytes, end: Option<Bytes>) -> TooLong {
        self.is_skipping = true;
        let Some(start) = self.data.take() else { return TooLong { start: split_field(&line).1, end } };
        // The end of data that spans lines is not looked for.
        self.lines.dismiss();
        TooLong { start, end: Some(end.unwrap_or_default()) }
    }

    fn field(&mut self, line: &Bytes) -> Result<(), TooLong> {
        if line.starts_with(b":") {
            return Ok(());
        }
        let (name, value) = split_field(line);
        match name {
            b"data" if !self.is_skipping => {
                let data = match self.data.take() {
                    None => value.clone(),
                    Some(earlier) => {
                        let mut joined = BytesMut::from(earlier);
                        joined.extend_from_slice(b"\n");
                        joined.extend_from_slice(&value);
                        joined.freeze()
                    }
                };
                if self.data.insert(data).len() > self.limit {
                    return Err(self.give_up(Bytes::new(), Some(value)));
                }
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

/// A line's name and value.
fn split_field(line: &Bytes) -> (&[u8], Bytes) {
    let (name, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
    let value = value.get(1..).unwrap_or_default();
    (name, line.slice_ref(value.strip_prefix(b" ").unwrap_or(value)))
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
        assert!(parser.next_event().is_err());
        parser.push(b"data: rest\n\ndata: next\n\n");
        assert_eq!(parser.next_event().unwrap().unwrap().data, "next");
    }
}
