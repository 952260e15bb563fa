//! Cuts a byte stream into lines of bounded length.

use bytes::{Buf, Bytes, BytesMut};

use super::buffer;

const READ_SIZE: usize = 16 * 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// A line, without its end.
#[derive(Debug, PartialEq)]
pub enum Line {
    /// All of it.
    Whole(Bytes),
    /// The start of one past the limit, given as soon as that is known. The rest is skipped.
    TooLong(Bytes),
}

/// A buffer that gives out the lines in it.
#[derive(Debug)]
pub struct Lines {
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    limit: usize,
    skipping: bool,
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
            skipping: false,
            lone_returns: false,
            after_return: false,
        }
    }

    /// Lines that may also end in CR.
    pub(super) fn of_events(limit: usize) -> Self {
        Self { lone_returns: true, ..Self::new(limit) }
    }

    /// Where to read more bytes into.
    pub fn buffer(&mut self) -> &mut BytesMut {
        if self.buffer.capacity() - self.buffer.len() < READ_SIZE / 8 {
            buffer::reserve(&mut self.buffer, READ_SIZE);
        }
        &mut self.buffer
    }

    /// Adds bytes that were read elsewhere.
    pub fn push(&mut self, bytes: &[u8]) {
        buffer::append(&mut self.buffer, bytes);
    }

    /// What stands after the last line end.
    pub fn unfinished(&self) -> &[u8] {
        &self.buffer
    }

    /// The next line, if the buffer holds one.
    pub fn next_line(&mut self) -> Option<Line> {
        loop {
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
            if line.len() > 16 * READ_SIZE {
                // Otherwise the long line's memory would stay for as long as the stream does.
                self.buffer = BytesMut::from(&self.buffer[..]);
            }
            if !std::mem::take(&mut self.skipping) {
                return Some(if end > self.limit { Line::TooLong(line) } else { Line::Whole(trim(line)) });
            }
        }
    }

    fn without_end(&mut self) -> Option<Line> {
        self.searched = self.buffer.len();
        if !self.skipping && self.buffer.len() <= self.limit {
            return None;
        }
        self.searched = 0;
        let start = std::mem::take(&mut self.buffer).freeze();
        (!std::mem::replace(&mut self.skipping, true)).then_some(Line::TooLong(start))
    }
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
    fn an_endless_line_is_reported_once_and_not_kept() {
        let mut lines = Lines::new(4);
        lines.push(b"\xEF\xBB\xBF\nab\r\nabcde");
        assert_eq!(lines.next_line(), Some(Line::Whole("".into())));
        assert_eq!(lines.next_line(), Some(Line::Whole("ab".into())));
        assert_eq!(lines.next_line(), Some(Line::TooLong("abcde".into())));
        lines.push(b"fghijk");
        assert_eq!((lines.next_line(), lines.unfinished()), (None, &b""[..]));
        lines.push(b"l\nok\n");
        assert_eq!(lines.next_line(), Some(Line::Whole("ok".into())));
    }
}
