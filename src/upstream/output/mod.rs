//! What a server's process writes beside its messages, kept for evidence, warnings and `logs`.
//!
//! Lines are stored as they came and cleaned when they are read, so a flood costs little.

#[cfg(test)]
mod tests;
mod transcript;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast, futures::Notified};

pub use self::transcript::Stream;
use self::transcript::{LINE_BYTES, Ring, Transcript};
use crate::report::redact::{clean_lines, excerpt, shorten};

/// How far a follower may fall behind before it misses lines.
const FOLLOWER_LAG: usize = 1024;
/// The longest line in the log. It is well under [`LINE_BYTES`], where a secret may have been cut.
const LOG_CHARS: usize = 2000;

/// One server's stderr and stray stdout, across its processes. Its memory is bounded.
#[derive(Debug, Default)]
pub struct Output {
    streams: Mutex<Streams>,
    written: Notify,
}

#[derive(Debug, Default)]
struct Streams {
    stderr: Transcript,
    stdout: Transcript,
    /// Both streams, earlier processes included.
    log: Ring,
    followers: Option<broadcast::Sender<String>>,
    /// Kept until more is written, since a thousand calls may ask after one crash.
    cleaned: Option<Arc<ProcessOutput>>,
}

/// What one process wrote beside its messages, cleaned.
#[derive(Debug, Default, PartialEq)]
pub struct ProcessOutput {
    pub stderr: Stream,
    pub stdout: Stream,
}

impl ProcessOutput {
    /// The lines of stdout, then those of stderr.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.stdout.lines.iter().chain(&self.stderr.lines).map(String::as_str)
    }
}

impl Output {
    /// Marks the start of a new process. Evidence and warnings forget the last one; the log does not.
    pub fn begin(&self) {
        let streams = &mut *self.streams.lock();
        let open_lines = [&mut streams.stdout, &mut streams.stderr].map(Transcript::end_line);
        streams.record(open_lines.into_iter().flatten().collect());
        streams.stderr = Transcript::default();
        streams.stdout = Transcript::default();
        streams.cleaned = None;
    }

    /// Takes a chunk of stderr, cut anywhere.
    pub fn stderr(&self, mut chunk: &[u8]) {
        let mut streams = self.streams.lock();
        let mut lines = Vec::new();
        while let Some(end) = memchr::memchr2(b'\n', b'\r', chunk) {
            streams.stderr.extend_line(&chunk[..end]);
            lines.extend(streams.stderr.end_line());
            chunk = &chunk[end + 1..];
        }
        streams.stderr.extend_line(chunk);
        streams.record(lines);
        self.changed(&mut streams);
    }

    /// Takes a line of stdout that is not an MCP message.
    pub fn stray(&self, line: &[u8]) {
        let mut streams = self.streams.lock();
        streams.stdout.replace_line(line.trim_ascii_end());
        let line = streams.stdout.end_line();
        streams.record(line.into_iter().collect());
        self.changed(&mut streams);
    }

    /// Takes what stdout holds after its last line end, which may be nothing. If no more comes, that
    /// is a prompt or a message without its line end.
    pub fn unfinished(&self, rest: &[u8]) {
        let mut streams = self.streams.lock();
        if !streams.stdout.is_open_line(rest) {
            streams.stdout.replace_line(rest);
            self.changed(&mut streams);
        }
    }

    fn changed(&self, streams: &mut Streams) {
        streams.cleaned = None;
        self.written.notify_waiters();
    }

    /// What the current process has written so far.
    pub fn of_process(&self) -> Arc<ProcessOutput> {
        let Streams { stderr, stdout, cleaned, .. } = &mut *self.streams.lock();
        let clean = || Arc::new(ProcessOutput { stderr: stderr.cleaned(), stdout: stdout.cleaned() });
        cleaned.get_or_insert_with(clean).clone()
    }

    /// Resolves when the process writes anything after this call.
    pub fn next_write(&self) -> Notified<'_> {
        self.written.notified()
    }

    /// A warning if the current process wrote anything but messages on stdout.
    pub fn warnings(&self) -> Vec<String> {
        let Some((first, count)) = self.streams.lock().stdout.first_and_count() else { return Vec::new() };
        let more = if count > 1 { format!(" (and {} more)", count - 1) } else { String::new() };
        let first = match excerpt(&first, 200) {
            text if text.is_empty() => "control characters".into(),
            text => format!("\"{text}\""),
        };
        vec![format!("ignored a line on stdout that is not MCP: {first}{more}")]
    }

    /// The log so far and the lines to come, cleaned, with none lost or repeated between the two.
    /// A line that is still unfinished is shown now, and again once it is whole.
    pub fn follow(&self) -> (Vec<String>, broadcast::Receiver<String>) {
        let mut streams = self.streams.lock();
        let coming =
            streams.followers.get_or_insert_with(|| broadcast::Sender::new(FOLLOWER_LAG)).subscribe();
        let past: Vec<_> = streams.log.iter().cloned().chain(streams.stderr.open_line()).collect();
        drop(streams);
        (for_the_log(&past).collect(), coming)
    }
}

impl Streams {
    fn record(&mut self, lines: Vec<Arc<str>>) {
        self.followers.take_if(|followers| followers.receiver_count() == 0);
        if let Some(followers) = &self.followers {
            // The line before may hold the start of a secret that these complete.
            let before = self.log.iter().next_back();
            let with_context: Vec<_> = before.into_iter().chain(&lines).cloned().collect();
            for line in for_the_log(&with_context).skip(usize::from(before.is_some())) {
                // An error means that the last follower has just left.
                let _ = followers.send(line);
            }
        }
        for line in lines {
            self.log.push(line);
        }
    }
}

fn for_the_log(lines: &[Arc<str>]) -> impl Iterator<Item = String> {
    const { assert!(LOG_CHARS < LINE_BYTES) };
    clean_lines(lines).into_iter().map(|line| shorten(line, LOG_CHARS))
}
