//! An outgoing message, made of our own short pieces and shared long ones.

use std::{collections::VecDeque, io::IoSlice, ops::Range};

use bytes::{Buf, BufMut, Bytes, BytesMut};

/// Shorter pieces are cheaper to copy than to share.
const SHARE_FROM: usize = 2048;
const USUAL_LENGTH: usize = 512;

/// Bytes to send. A long payload stays in the buffer that it was read into.
#[derive(Clone, Debug, Default)]
pub struct Rope {
    pieces: VecDeque<Bytes>,
    tail: BytesMut,
}

impl Rope {
    /// Appends a copy.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        if self.tail.capacity() == 0 {
            self.tail.reserve(USUAL_LENGTH.max(bytes.len()));
        }
        self.tail.extend_from_slice(bytes);
    }

    /// Appends `text` as a JSON string.
    pub fn push_string(&mut self, text: &str) {
        serde_json::to_writer((&mut self.tail).writer(), text).expect("memory can be written");
    }

    /// Appends a part of `bytes`, without copying it if it is long.
    #[inline]
    pub fn share(&mut self, bytes: &Bytes, part: Range<usize>) {
        if part.len() < SHARE_FROM {
            return self.push(&bytes[part]);
        }
        if !self.tail.is_empty() {
            self.pieces.push_back(self.tail.split().freeze());
        }
        self.pieces.push_back(bytes.slice(part));
    }

    /// Appends another rope.
    pub fn append(&mut self, other: &Self) {
        other.pieces.iter().for_each(|piece| self.share(piece, 0..piece.len()));
        self.push(&other.tail);
    }

    /// The JSON text as one line with its newline. JSON has line breaks only between tokens.
    pub fn into_line(mut self) -> Self {
        for piece in self.pieces.iter_mut().filter(|piece| has_line_break(piece)) {
            let mut copy = BytesMut::from(&piece[..]);
            blank_line_breaks(&mut copy);
            *piece = copy.freeze();
        }
        if has_line_break(&self.tail) {
            blank_line_breaks(&mut self.tail);
        }
        self.push(b"\n");
        self
    }

    /// The whole in one piece.
    pub fn into_bytes(mut self) -> Bytes {
        if self.pieces.is_empty() { self.tail.freeze() } else { self.copy_to_bytes(self.remaining()) }
    }
}

fn has_line_break(bytes: &[u8]) -> bool {
    memchr::memchr2(b'\n', b'\r', bytes).is_some()
}

fn blank_line_breaks(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
}

impl From<Bytes> for Rope {
    fn from(bytes: Bytes) -> Self {
        Self { pieces: (!bytes.is_empty()).then_some(bytes).into_iter().collect(), tail: BytesMut::new() }
    }
}

impl Buf for Rope {
    fn remaining(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum::<usize>() + self.tail.len()
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&self.tail, |piece| piece)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let chunks = self
            .pieces
            .iter()
            .map(|piece| &piece[..])
            .chain([&self.tail[..]])
            .filter(|chunk| !chunk.is_empty());
        slices.iter_mut().zip(chunks).map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count()
    }

    fn advance(&mut self, mut count: usize) {
        while let Some(piece) = self.pieces.front_mut() {
            if count < piece.len() {
                return piece.advance(count);
            }
            count -= piece.len();
            self.pieces.pop_front();
        }
        self.tail.advance(count);
    }
}
