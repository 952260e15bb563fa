//! The transport to a launched process: one message per line on its standard streams.

use std::{sync::Arc, time::Duration};

use bytes::{Buf, Bytes, BytesMut};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::oneshot,
    task::yield_now,
    time::timeout,
};

use super::{Fault, output::Output, switchboard::Switchboard};
use crate::{
    config::Launch,
    os::process::{self, Pipes, Process},
    tasks::{Queue, Tasks},
    wire::{BYTE_ORDER_MARK, Id, Line, Lines, Message, PartialEnvelope, Response, Rope},
};

/// How long the pipes may stay open after the exit, held by a grandchild, before the exit is reported.
const LAST_WORDS: Duration = Duration::from_millis(200);
/// How long the exit may follow the end of stdin or stdout.
const EXIT_AFTER_PIPE: Duration = Duration::from_secs(1);
/// How far past the size limit a line may run before it counts as endless.
const ENDLESS: usize = 64 << 20;
const WRITE_BATCH: usize = 64 * 1024;
/// What a pipe holds unless it is widened.
const USUAL_PIPE: usize = 64 * 1024;

/// A running process and the tasks that tend its pipes.
pub(super) struct Stdio {
    pub pid: u32,
    outgoing: Arc<Queue<Rope>>,
    limit: usize,
    stop: Mutex<Option<oneshot::Sender<Duration>>>,
    keeper: Tasks,
}

impl Stdio {
    pub async fn launch(
        launch: &Launch,
        board: &Arc<Switchboard>,
        output: &Arc<Output>,
        limit: usize,
    ) -> Result<Self, Fault> {
        output.begin();
        let (process, Pipes { stdin, stdout, stderr }) =
            Process::launch(launch).await.map_err(|error| Fault::Launch(Arc::new(error)))?;
        let (stop, stopped) = oneshot::channel();
        let outgoing = Arc::new(Queue::new(limit.max(ENDLESS)));
        let stdio = Self {
            pid: process.id(),
            outgoing,
            limit,
            stop: Mutex::new(Some(stop)),
            keeper: Tasks::default(),
        };

        let pipes = Tasks::default();
        let (stdout_open, stdout_ended) = oneshot::channel::<()>();
        let (stderr_open, stderr_ended) = oneshot::channel::<()>();
        pipes.spawn(write(stdin, stdio.outgoing.clone(), board.clone()));
        pipes.spawn(read(stdout, board.clone(), output.clone(), limit, stdout_open));
        pipes.spawn(drain(stderr, output.clone(), stderr_open));
        let board = board.clone();
        stdio.keeper.spawn(async move {
            let mut process = process;
            let grace = tokio::select! {
                fault = watch(&mut process, stdout_ended, stderr_ended) => {
                    board.close(fault);
                    Duration::ZERO
                }
                grace = stopped => grace.unwrap_or_default(),
            };
            process.end(grace).await;
            pipes.end().await;
        });
        Ok(stdio)
    }

    /// Queues a message. One writer takes them in turn, so no line is ever left half written.
    pub fn send(&self, message: Rope) -> Result<(), Fault> {
        let size = message.remaining();
        let refused = Fault::Limit { setting: "limits.messageBytes", limit: self.limit };
        self.outgoing.offer(message.into_line(), size).map_err(|_| refused)
    }

    /// Closes stdin, and ends the process and its group if they outstay `grace`.
    pub async fn close(&self, grace: Duration) {
        self.outgoing.close();
        if let Some(stop) = self.stop.lock().take() {
            // The keeper no longer listens if the process has already gone.
            _ = stop.send(grace);
        }
        self.keeper.join().await;
    }

    pub fn abort(&self) {
        self.keeper.abort();
    }
}

/// Waits for the process to become useless, and for its last output to be read.
async fn watch(
    process: &mut Process,
    mut stdout: oneshot::Receiver<()>,
    stderr: oneshot::Receiver<()>,
) -> Fault {
    let (exit, stdout) = tokio::select! {
        exit = process.wait() => (Ok(exit), Some(stdout)),
        _ = &mut stdout => (timeout(EXIT_AFTER_PIPE, process.wait()).await, None),
    };
    let pipes_ended = async {
        if let Some(stdout) = stdout {
            drop(stdout.await);
        }
        stderr.await
    };
    drop(timeout(LAST_WORDS, pipes_ended).await);
    match exit {
        Ok(Ok(status)) => Fault::Exited(status),
        Ok(Err(error)) => Fault::closed(&error),
        Err(_) => Fault::Closed("the process closed its stdout and went on running".into()),
    }
}

async fn write(mut stdin: ChildStdin, outgoing: Arc<Queue<Rope>>, board: Arc<Switchboard>) {
    while let Some(mut lines) = outgoing.pop().await {
        while lines.remaining() < WRITE_BATCH
            && let Some(line) = outgoing.try_pop()
        {
            lines.append(&line);
        }
        if let Err(error) = stdin.write_all_buf(&mut lines).await {
            // An exit that follows is the better reason to give.
            if timeout(EXIT_AFTER_PIPE + 2 * LAST_WORDS, board.closed()).await.is_err() {
                board.close(Fault::Closed(format!(
                    "the process closed its stdin and went on running: {error}"
                )));
            }
            return;
        }
    }
}

async fn read(
    mut stdout: ChildStdout,
    board: Arc<Switchboard>,
    output: Arc<Output>,
    limit: usize,
    _open: oneshot::Sender<()>,
) {
    let mut lines = Lines::new(limit);
    let mut since_line = 0;
    let (mut spoke, mut is_widened) = (false, false);
    while let Ok(count @ 1..) = stdout.read_buf(lines.buffer()).await {
        if !spoke && lines.unfinished().starts_with(BYTE_ORDER_MARK) {
            board.warn("starts its output with a byte order mark".into());
        }
        since_line += count;
        if since_line >= USUAL_PIPE && !std::mem::replace(&mut is_widened, true) {
            process::widen(&stdout);
        }
        while let Some(line) = lines.next_line() {
            since_line = 0;
            match line {
                Line::TooLong { start, end } => {
                    let remains = PartialEnvelope::of(&start, end.as_deref());
                    // Where it matters whose the line is, its end may still tell.
                    let can_tell = remains.id.is_some() || end.is_some() || !board.has_several_calls();
                    if can_tell && board.reject(&remains, Fault::TooLarge { limit }) {
                        lines.dismiss();
                    }
                }
                Line::Whole(line) if line.trim_ascii().is_empty() => {}
                Line::Whole(line) => match board.receive(line) {
                    Ok(()) => spoke = true,
                    Err(line) => stray(&line, spoke, &board, &output),
                },
            }
        }
        if since_line > limit.saturating_add(ENDLESS) {
            return board.close(Fault::TooLarge { limit });
        }
        // A prompt has no line end, and may be all that explains a timeout.
        if !spoke {
            output.unfinished(lines.unfinished());
        }
        // A long answer is cheapest to pass on while it is in the processor's cache.
        if count >= USUAL_PIPE {
            yield_now().await;
        }
    }
    // A line that the exit cut short is evidence; the exit is the reason.
    let last = Bytes::copy_from_slice(lines.unfinished());
    match Message::parse(&last) {
        Ok(message) => board.route(message),
        Err(_) => output.unfinished(&last),
    }
}

fn stray(line: &Bytes, spoke: bool, board: &Switchboard, output: &Output) {
    // Text printed without a line end sticks to the front of the next answer.
    if let Some(start @ 1..) = memchr::memchr(b'{', line)
        && let Ok(message) = Message::parse(&line.slice(start..))
        && let Message::Response(Response { id: Some(id), .. }) = &message
        && Id::minted(id).is_some_and(|id| board.awaits(id))
    {
        output.stray(&line[..start]);
        return board.route(message);
    }
    output.stray(line);
    let length = line.split_at_checked(15).filter(|(name, _)| name.eq_ignore_ascii_case(b"content-length:"));
    if !spoke && length.is_some_and(|(_, value)| value.trim_ascii().iter().all(u8::is_ascii_digit)) {
        board.close(Fault::HeaderFraming);
    }
}

async fn drain(mut stderr: ChildStderr, output: Arc<Output>, _open: oneshot::Sender<()>) {
    let mut chunk = BytesMut::with_capacity(8 * 1024);
    while let Ok(1..) = stderr.read_buf(&mut chunk).await {
        output.stderr(&chunk);
        chunk.clear();
    }
}
