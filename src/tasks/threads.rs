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
    thread::Builder::new()
        .spawn(move || {
            let _held = (turn, runtime.enter());
            drop(done.send(span.in_scope(work)));
        })
        .map_err(|error| io::Error::new(error.kind(), format!("no thread can be started: {error}")))?;
    outcome.await.map_err(|_| io::Error::other("a background thread panicked"))
}
