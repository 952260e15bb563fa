//! Cuts a byte stream into lines of bounded length.

use bytes::{Buf, Bytes, BytesMut};

const READ_SIZE: usize = 16 * 1024;
/// How much of each end of an overlong line is kept.
const KEPT: usize = 1024;
/// What some programs put before UTF-8 text.
pub const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// A line, without its end.
#[derive(Debug, PartialEq)]
pub enum Line {
    /// All of it.
    Whole(Bytes),
    /// One past the limit, whose middle is skipped. If its end has yet to come, it is given again then,
    /// unless [`Lines::dismiss`] is called.
    TooLong { start: Bytes, end: Option<Bytes> },
}

/// A buffer that gives out the lines in it.
#[derive(Debug)]
pub struct Lines {
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    limit: usize,
    /// The next line is often as long, and is cheapest to read in one piece.
    last_length: usize,
    /// The start of the line that is being skipped.
    skipping: Option<Bytes>,
    is_dismissed: bool,
    /// Event streams may end a line with a carriage return alone.
    lone_returns: bool,
    after_return: bool,
}

impl Lines {
    /// Lines of at most `limit` bytes that end in LF or CRLF.
    pub fn new(limit: usize) -> Self {
        Self {
            buffer: BytesMut::new(),
            searched: 0,
            limit,
            last_length: 0,
            skipping: None,
            is_dismissed: false,
            lone_returns: false,
            after_return: false,
        }
    }

    /// Lines that may also end in CR.
    pub(super) fn of_events(limit: usize) -> Self {
        Self { lone_returns: true, ..Self::new(limit) }
    }

    /// Changes the limit, also for the line that is being read.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// Where to read more bytes into.
    pub fn buffer(&mut self) -> &mut BytesMut {
        if self.buffer.capacity() - self.buffer.len()
            < READ_SIZE / 8 + self.last_length.saturating_sub(self.buffer.len())
        {
            self.buffer.reserve(READ_SIZE + self.last_length);
        }
        &mut self.buffer
    }

    /// Adds bytes that were read elsewhere.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// What stands after the last line end.
    pub fn unfinished(&self) -> &[u8] {
        &self.buffer
    }

    /// Says that the overlong line just given has been dealt with, so its end is of no interest.
    pub fn dismiss(&mut self) {
        self.is_dismissed = self.skipping.is_some();
    }

    /// The next line, if the buffer holds one.
    pub fn next_line(&mut self) -> Option<Line> {
        if !self.buffer.is_empty() && std::mem::take(&mut self.after_return) && self.buffer[0] == b'\n' {
            self.buffer.advance(1);
        }
        let other_end = if self.lone_returns { b'\r' } else { b'\n' };
        let Some(found) = memchr::memchr2(b'\n', other_end, &self.buffer[self.searched..]) else {
            return self.without_end();
        };
        let end = std::mem::take(&mut self.searched) + found;
        self.after_return = self.buffer[end] == b'\r';
        let line = self.buffer.split_to(end + 1).freeze();
        self.last_length = line.len();
        if line.len() > 16 * READ_SIZE {
            self.last_length = 0;
            // Otherwise the long line's memory would stay for as long as the stream does.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        let start = self.skipping.take().or_else(|| (end > self.limit).then(|| head(&line)));
        if std::mem::take(&mut self.is_dismissed) {
            return self.next_line();
        }
        Some(match start {
            Some(start) => Line::TooLong { start, end: Some(Bytes::copy_from_slice(tail(&line))) },
            None => Line::Whole(trim(line)),
        })
    }

    /// Gives up the unfinished line as if it were too long. None if it has been given up before.
    /// It is for when [`next_line`](Self::next_line) has given all that there is.
    pub fn skip(&mut self) -> Option<Line> {
        let start = self.skipping.is_none().then(|| self.skipping.insert(head(&self.buffer)).clone());
        self.buffer = BytesMut::from(tail(&self.buffer));
        self.searched = self.buffer.len();
        start.map(|start| Line::TooLong { start, end: None })
    }

    fn without_end(&mut self) -> Option<Line> {
        self.searched = self.buffer.len();
        if self.skipping.is_some() || self.buffer.len() > self.limit { self.skip() } else { None }
    }
}

fn head(line: &[u8]) -> Bytes {
    Bytes::copy_from_slice(&line[..line.len().min(KEPT)])
}

fn tail(line: &[u8]) -> &[u8] {
    &line[line.len().saturating_sub(KEPT)..]
}

fn trim(mut line: Bytes) -> Bytes {
    line.truncate(line.len() - if line.ends_with(b"\r\n") { 2 } else { 1 });
    if line.starts_with(BYTE_ORDER_MARK) {
        line.advance(BYTE_ORDER_MARK.len());
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_line_is_reported_at_once_and_not_kept() {
        let mut lines = Lines::new(4);
        lines.push(b"\xEF\xBB\xBF\nab\r\nabcde");
        assert_eq!(lines.next_line(), Some(Line::Whole("".into())));
        assert_eq!(lines.next_line(), Some(Line::Whole("ab".into())));
        assert_eq!(lines.next_line(), Some(Line::TooLong { start: "abcde".into(), end: None }));
        lines.push(&[b'x'; 10 * KEPT]);
        assert_eq!((lines.next_line(), lines.unfinished().len()), (None, KEPT));
        lines.push(b"z\nok\n");
        assert!(
            matches!(lines.next_line(), Some(Line::TooLong { end: Some(end), .. }) if end.ends_with(b"xz\n"))
        );
        assert_eq!(lines.next_line(), Some(Line::Whole("ok".into())));
    }

    #[test]
    fn a_dismissed_line_is_not_given_again() {
        let mut lines = Lines::new(4);
        lines.push(b"abcde");
        assert!(matches!(lines.next_line(), Some(Line::TooLong { end: None, .. })));
        lines.dismiss();
        lines.push(b"f\nok\n");
        assert_eq!(lines.next_line(), Some(Line::Whole("ok".into())));
    }
}
