//! Work that may block, kept off the serving thread.

use std::{io, thread};

use tokio::{
    runtime::Handle,
    sync::{Semaphore, oneshot},
};

/// Past this many threads, work waits its turn.
static THREADS: Semaphore = Semaphore::const_new(256);

/// Runs `work` on a thread of its own, inside the caller's runtime and `tracing` span.
///
/// Tokio's `spawn_blocking`, and so `tokio::fs` and `lookup_host`, panic when the system has no thread to
/// give; this returns the error. Dropping the future leaves the work running, and the process does not
/// wait for it at exit.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let turn = THREADS.acquire().await.map_err(io::Error::other)?;
    let (runtime, span) = (Handle::current(), tracing::Span::current());
    let (done, outcome) = oneshot::channel();
    start_thread(thread::Builder::new(), move || {
        let _held = (turn, runtime.enter());
        drop(done.send(span.in_scope(work)));
    })?;
    outcome.await.map_err(panicked)
}

/// Starts a thread that nobody joins, or says why none can be started.
pub fn start_thread(builder: thread::Builder, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let started = builder.spawn(work).map(drop);
    started.map_err(|error| io::Error::new(error.kind(), format!("no thread can be started: {error}")))
}

/// Why work that was begun has sent no outcome.
pub(super) fn panicked(_: oneshot::error::RecvError) -> io::Error {
    io::Error::other("a background thread panicked")
}
