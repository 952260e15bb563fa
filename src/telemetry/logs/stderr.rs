//! Standard error behind a queue and a thread, so that a full pipe stops no call.
//!
//! `tracing-appender` will not do: it panics if its thread cannot start, and at exit complains of a full
//! queue on standard output, which is the client's.

use std::{
    collections::VecDeque,
    io::{self, Write},
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

const QUEUED_LINES: usize = 1024;
/// A pipe that nobody reads must not hold up the exit, but on a busy machine the thread needs time to get a core.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { lines: VecDeque::new(), lost: 0, has_writer: false });
static CHANGED: Condvar = Condvar::new();

struct Queue {
    /// The first stays here while it is being written.
    lines: VecDeque<Vec<u8>>,
    lost: u64,
    has_writer: bool,
}

/// Takes one whole line with each write.
pub struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = QUEUE.lock();
        // If no thread can be started, the lines wait and the next one tries again.
        queue.has_writer = queue.has_writer || thread::Builder::new().spawn(write_lines).is_ok();
        if queue.lines.len() < QUEUED_LINES {
            queue.lines.push_back(line.to_vec());
            CHANGED.notify_all();
        } else {
            queue.lost += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_lines() {
    loop {
        let mut queue = QUEUE.lock();
        CHANGED.wait_while(&mut queue, |queue| queue.lines.is_empty());
        let line = std::mem::take(&mut queue.lines[0]);
        let lost = if queue.lines.len() == 1 { std::mem::take(&mut queue.lost) } else { 0 };
        drop(queue);
        // With stderr closed there is nowhere left to complain.
        io::stderr().write_all(&line).ok();
        if lost > 0 {
            tracing::warn!("{lost} lines of the log were lost, because stderr was not being read");
        }
        QUEUE.lock().lines.pop_front();
        CHANGED.notify_all();
    }
}

/// Waits a moment for queued lines when it is dropped. Hold it until the program ends.
#[must_use = "the last lines may be lost unless this is held until the end"]
pub struct Flush(pub(super) ());

impl Drop for Flush {
    fn drop(&mut self) {
        CHANGED.wait_while_for(&mut QUEUE.lock(), |queue| !queue.lines.is_empty(), FLUSH_LIMIT);
    }
}
