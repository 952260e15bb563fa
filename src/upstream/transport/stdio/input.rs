//! The messages that wait to be written to a process.

use std::{collections::VecDeque, io};

use bytes::Buf;
use parking_lot::Mutex;
use tokio::{io::AsyncWrite, sync::Notify};

use crate::wire::{self, Rope};

/// How many bytes of notifications and responses may wait for a process that does not read.
const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// What each of them is charged beside its text.
const OVERHEAD: usize = 1024;

/// The queue before a process's stdin.
///
/// A request is never refused: it shares its bytes with its open call, and is withdrawn when that ends.
/// So the limits on calls bound the requests here too.
#[derive(Default)]
pub struct InputQueue {
    state: Mutex<Unwritten>,
    changed: Notify,
}

#[derive(Default)]
struct Unwritten {
    /// Each with its id if it is a request.
    lines: VecDeque<(Option<u64>, Rope)>,
    /// The cost of those that are no requests.
    message_bytes: usize,
    is_closed: bool,
}

impl InputQueue {
    pub fn add_request(&self, id: u64, text: Rope) {
        self.state.lock().lines.push_back((Some(id), text));
        self.changed.notify_one();
    }

    /// Adds a notification or a response. False if too many wait already.
    pub fn add_message(&self, text: Rope) -> bool {
        let mut state = self.state.lock();
        let has_room = state.message_bytes < MAX_MESSAGE_BYTES;
        if has_room {
            state.message_bytes += text.remaining() + OVERHEAD;
            state.lines.push_back((None, text));
            self.changed.notify_one();
        }
        has_room
    }

    /// Takes request `id` out. False if the writer has taken it.
    pub fn withdraw(&self, id: u64) -> bool {
        let lines = &mut self.state.lock().lines;
        lines.iter().position(|(request, _)| *request == Some(id)).and_then(|at| lines.remove(at)).is_some()
    }

    /// Lets the writer end once it has written what is here.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_one();
    }

    /// Writes until the queue is closed and empty. There is one writer, so no line is left half written.
    pub async fn write_to(&self, output: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        while let Some(first) = self.next().await {
            wire::write_lines(output, first, || self.try_next()).await?;
        }
        Ok(())
    }

    /// The next message, or none once the queue is closed and empty.
    async fn next(&self) -> Option<Rope> {
        loop {
            let is_closed = self.state.lock().is_closed;
            match self.try_next() {
                None if !is_closed => self.changed.notified().await,
                next => return next,
            }
        }
    }

    /// The next message, if there is one now.
    fn try_next(&self) -> Option<Rope> {
        let mut state = self.state.lock();
        let (request, text) = state.lines.pop_front()?;
        if request.is_none() {
            state.message_bytes -= text.remaining() + OVERHEAD;
        }
        Some(text)
    }
}
