//! The start and the end of one stream of one process, and the choice of lines worth showing.

use std::{collections::VecDeque, sync::Arc};

use crate::{
    os::text::decode_line,
    report::{
        lines::{self, Line, Role},
        redact::{clean_lines, shorten},
    },
};

/// The rest of a longer line is dropped.
pub(super) const LINE_BYTES: usize = 4096;
const RING_LINES: usize = 1000;
const RING_BYTES: usize = 128 << 10;

/// Evidence shows this many lines from the start, from between, and from the end.
const HEAD: usize = 20;
const ERRORS: usize = 6;
const TAIL: usize = 50;
const EVIDENCE_CHARS: usize = 500;

/// What a process wrote on one stream, cleaned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stream {
    /// The first lines, the last, and those between that state errors; gaps are marked.
    pub lines: Vec<String>,
    /// The last of `lines` has no line end yet, as a prompt has none.
    pub unfinished: bool,
}

/// The latest lines, bounded in number and in bytes.
#[derive(Clone, Debug, Default)]
pub(super) struct Ring {
    lines: VecDeque<Arc<str>>,
    bytes: usize,
}

impl Ring {
    pub fn push(&mut self, line: Arc<str>) {
        self.bytes += line.len();
        self.lines.push_back(line);
        while self.lines.len() > RING_LINES || self.bytes > RING_BYTES {
            self.bytes -= self.lines.pop_front().map_or(0, |oldest| oldest.len());
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<str>> {
        self.lines.iter()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Transcript {
    head: Vec<Arc<str>>,
    rest: Ring,
    /// All finished lines, kept or not.
    count: usize,
    open: Vec<u8>,
}

impl Transcript {
    pub fn extend_line(&mut self, bytes: &[u8]) {
        let room = LINE_BYTES - self.open.len();
        self.open.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    pub fn is_open_line(&self, bytes: &[u8]) -> bool {
        self.open == bytes[..bytes.len().min(LINE_BYTES)]
    }

    pub fn replace_line(&mut self, bytes: &[u8]) {
        self.open.clear();
        self.extend_line(bytes);
    }

    /// The unfinished line, unless it is blank.
    pub fn open_line(&self) -> Option<Arc<str>> {
        let line = decode_line(&self.open);
        (!line.trim_ascii().is_empty()).then(|| line.into())
    }

    /// Finishes the open line and returns it, unless it is blank.
    pub fn end_line(&mut self) -> Option<Arc<str>> {
        let line = self.open_line();
        self.open.clear();
        let line = line?;
        self.count += 1;
        if self.head.len() < HEAD {
            self.head.push(line.clone());
        } else {
            self.rest.push(line.clone());
        }
        Some(line)
    }

    pub fn first_and_count(&self) -> Option<(Arc<str>, usize)> {
        Some((self.head.first()?.clone(), self.count))
    }

    pub fn cleaned(&self) -> Stream {
        let open = self.open_line();
        let kept = clean_lines(self.head.iter().chain(self.rest.iter()).chain(&open));
        let between = HEAD..kept.len().saturating_sub(TAIL);
        let read: Vec<Line> = if between.is_empty() { Vec::new() } else { lines::read(&kept) };
        let errors: Vec<usize> = between.clone().filter(|&at| read[at].role >= Role::Complaint).collect();
        // The first errors tend to be the cause, and the last what ended the process.
        let is_shown = |at: usize| match errors.binary_search(&at) {
            Ok(nth) => nth < ERRORS / 2 || nth + ERRORS / 2 >= errors.len(),
            Err(_) => !between.contains(&at) || between.len() == 1,
        };

        let forgotten = self.count - self.head.len() - self.rest.lines.len();
        let mut lines = Vec::new();
        let mut skipped = 0;
        for (at, line) in kept.into_iter().enumerate() {
            if at == HEAD {
                skipped += forgotten;
            }
            if !is_shown(at) {
                skipped += 1;
                continue;
            }
            match std::mem::take(&mut skipped) {
                0 => {}
                1 => lines.push("… 1 line …".to_owned()),
                skipped => lines.push(format!("… {skipped} lines …")),
            }
            lines.push(shorten(line.trim_end().to_owned(), EVIDENCE_CHARS));
        }
        Stream { lines, unfinished: open.is_some() }
    }
}
