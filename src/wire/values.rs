//! Cuts a stream of JSON values apart as they end, for bodies of unknown length.

use bytes::{Bytes, BytesMut};

/// A buffer that gives out the objects and arrays in it. It matches brackets and checks nothing.
#[derive(Debug, Default)]
pub struct Values {
    buffer: BytesMut,
    searched: usize,
    depth: usize,
    in_string: bool,
}

impl Values {
    /// Adds a chunk of the stream.
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// What stands after the last complete value.
    pub fn unfinished(&self) -> &[u8] {
        &self.buffer
    }

    /// [`unfinished`](Self::unfinished), once the stream has ended.
    pub fn into_rest(self) -> Bytes {
        self.buffer.freeze()
    }

    /// The next value, if one is complete.
    pub fn next_value(&mut self) -> Option<Bytes> {
        loop {
            let rest = self.buffer.get(self.searched..)?;
            let found = match self.in_string {
                true => memchr::memchr2(b'"', b'\\', rest),
                false => rest.iter().position(|byte| matches!(byte, b'"' | b'{' | b'[' | b'}' | b']')),
            };
            let Some(found) = found else {
                self.searched = self.buffer.len();
                return None;
            };
            self.searched += found + 1;
            match rest[found] {
                b'\\' => self.searched += 1,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' => self.depth += 1,
                _ if self.depth > 1 => self.depth -= 1,
                _ => {
                    self.depth = 0;
                    let value = self.buffer.split_to(std::mem::take(&mut self.searched)).freeze();
                    if value.len() > self.buffer.len() {
                        // Otherwise the value's memory would stay for as long as the stream does.
                        self.buffer = BytesMut::from(&self.buffer[..]);
                    }
                    return Some(value);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_end_at_their_own_bracket() {
        let mut values = Values::default();
        let mut found = Vec::new();
        for byte in br#"{"a":"}\"}\\"}[{}]{"#.chunks(1) {
            values.push(byte);
            found.extend(values.next_value());
        }
        assert_eq!(found, [r#"{"a":"}\"}\\"}"#, "[{}]"]);
        assert_eq!(values.unfinished(), b"{");
    }
}
