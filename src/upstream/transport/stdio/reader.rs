//! Reads a process's stdout, and tells its messages from whatever else it prints.

use std::sync::Arc;

use bytes::Bytes;
use tokio::{
    io::AsyncReadExt,
    process::ChildStdout,
    sync::{Mutex, oneshot},
};

use crate::{
    os::process,
    tasks::Charge,
    upstream::{Fault, limits::ReadLimits, output::Output, pending::PendingRequests},
    wire::{self, BYTE_ORDER_MARK, Id, Line, Lines, Message, Pace, Response},
};

/// How far past the size limit a line may run before it counts as endless.
const ENDLESS: usize = 64 << 20;
/// What a pipe holds unless it is widened.
pub const USUAL_PIPE: usize = 64 * 1024;

pub(in crate::upstream) struct StdoutReader {
    pending: Arc<PendingRequests>,
    output: Arc<Output>,
    limits: ReadLimits,
    lines: Lines,
    charge: Charge,
    /// Set while a line is skipped for want of room, and not for its length.
    over_budget: Option<Fault>,
    /// Whether any line has been a message.
    has_spoken: bool,
    /// Locked while a long line is parsed. An exit waits for it, since it may be the last answer.
    pub long_line: Arc<Mutex<()>>,
}

impl StdoutReader {
    pub fn new(pending: Arc<PendingRequests>, output: Arc<Output>, limits: ReadLimits) -> Self {
        let (lines, charge) = (Lines::new(limits.message_bytes()), limits.budget.for_server());
        Self {
            pending,
            output,
            limits,
            lines,
            charge,
            over_budget: None,
            has_spoken: false,
            long_line: Arc::default(),
        }
    }

    /// Reads to the end, and then drops `_open`.
    pub async fn read(mut self, mut stdout: ChildStdout, _open: oneshot::Sender<()>) {
        let (mut since_line, mut is_widened, mut pace) = (0, false, Pace::default());
        while let Ok(count @ 1..) = stdout.read_buf(self.lines.buffer()).await {
            if !self.has_spoken && self.lines.unfinished().starts_with(BYTE_ORDER_MARK) {
                self.pending.warn("starts its output with a byte order mark".into());
            }
            since_line += count;
            if since_line >= USUAL_PIPE && !std::mem::replace(&mut is_widened, true) {
                process::widen(&stdout);
            }
            let limit = self.limits.message_bytes();
            self.lines.set_limit(limit);
            while let Some(line) = self.lines.next_line() {
                since_line = 0;
                self.take(line).await;
                pace.after(0).await;
            }
            if since_line > limit.saturating_add(ENDLESS) {
                return self.pending.close(Fault::TooLarge { limit });
            }
            if let Err(refusal) = self.charge.cover(self.lines.unfinished().len()).await
                && let Some(line) = self.lines.skip()
            {
                self.over_budget = Some(refusal.into());
                self.take(line).await;
            }
            // A prompt has no line end, and may be all that explains a timeout.
            if !self.has_spoken {
                self.output.unfinished(self.lines.unfinished());
            }
            pace.after(count).await;
        }
        // A line that the exit cut short is evidence; the exit is the reason.
        let last = Bytes::copy_from_slice(self.lines.unfinished());
        match wire::scan(&last, Message::parse).await {
            Ok(message) => self.pending.route(message),
            Err(_) => self.output.unfinished(&last),
        }
    }

    /// Takes one line of stdout.
    pub async fn take(&mut self, line: Line) {
        let line = match line {
            Line::Whole(line) if line.trim_ascii().is_empty() => return,
            Line::Whole(line) => line,
            Line::TooLong { start, end } => {
                self.charge.release();
                let too_large = Fault::TooLarge { limit: self.limits.message_bytes() };
                if self.pending.skipped(
                    &start,
                    end.as_deref(),
                    self.over_budget.as_ref().unwrap_or(&too_large),
                ) {
                    self.over_budget = None;
                    self.lines.dismiss();
                }
                return;
            }
        };
        let _parsing =
            if wire::is_long(&line) { Some(self.long_line.clone().lock_owned().await) } else { None };
        if let Err(refusal) = self.charge.cover(line.len()).await {
            self.pending.skipped(&line, Some(&line), &refusal.into());
            return;
        }
        let line = self.charge.attach(line);
        if self.pending.receive(&line).await {
            self.has_spoken = true;
        } else {
            self.take_stray(&line).await;
        }
    }

    async fn take_stray(&self, line: &Bytes) {
        // Text printed without a line end sticks to the front of the next answer.
        if let Some(start @ 1..) = memchr::memchr(b'{', line)
            && let Ok(message) = wire::scan(&line.slice(start..), Message::parse).await
            && let Message::Response(Response { id: Some(id), .. }) = &message
            && Id::minted(id).is_some_and(|id| self.pending.awaits(id))
        {
            self.output.stray(&line[..start]);
            return self.pending.route(message);
        }
        self.output.stray(line);
        let length =
            line.split_at_checked(15).filter(|(name, _)| name.eq_ignore_ascii_case(b"content-length:"));
        if !self.has_spoken
            && length.is_some_and(|(_, value)| value.trim_ascii().iter().all(u8::is_ascii_digit))
        {
            self.pending.close(Fault::HeaderFraming);
        }
    }
}
