//! The transport to a launched process: one message per line on its standard streams.

mod input;
mod reader;

use std::{sync::Arc, time::Duration};

use bytes::BytesMut;
use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, ChildStdin},
    sync::oneshot,
    time::timeout,
};

use self::{input::InputQueue, reader::StdoutReader};
use crate::{
    config::Launch,
    os::process::{Pipes, Process},
    tasks::Tasks,
    upstream::{Fault, limits::ReadLimits, output::Output, pending::PendingRequests},
    wire::{self, Pace},
};

/// How long the pipes may stay open after the exit, held by a grandchild, before the exit is reported.
const PIPES_AFTER_EXIT: Duration = Duration::from_millis(200);
/// How long the exit may follow the end of stdin or stdout.
const EXIT_AFTER_PIPE: Duration = Duration::from_secs(1);

/// A running process and the tasks that tend its pipes.
pub struct Stdio {
    pub pid: u32,
    pub input: Arc<InputQueue>,
    stop: Mutex<Option<oneshot::Sender<Duration>>>,
    keeper: Tasks,
}

impl Stdio {
    pub async fn launch(
        launch: &Launch,
        pending: &Arc<PendingRequests>,
        output: &Arc<Output>,
        limits: ReadLimits,
    ) -> Result<Self, Fault> {
        output.begin();
        let (mut process, Pipes { stdin, stdout, stderr }) =
            Process::launch(launch).await.map_err(|error| Fault::Launch(Arc::new(error)))?;
        let (stop, stopped) = oneshot::channel();
        let stdio = Self {
            pid: process.id(),
            input: Arc::default(),
            stop: Mutex::new(Some(stop)),
            keeper: Tasks::default(),
        };

        let reader = StdoutReader::new(pending.clone(), output.clone(), limits);
        let long_line = reader.long_line.clone();
        let (stdout_open, stdout_ended) = oneshot::channel::<()>();
        let (stderr_open, stderr_ended) = oneshot::channel::<()>();
        let pipes = Tasks::default();
        pipes.spawn(write(stdin, stdio.input.clone(), pending.clone()));
        pipes.spawn(reader.read(stdout, stdout_open));
        pipes.spawn(drain(stderr, output.clone(), stderr_open));
        let pending = pending.clone();
        stdio.keeper.spawn(async move {
            let grace = tokio::select! {
                fault = watch(&mut process, stdout_ended, stderr_ended) => {
                    drop(long_line.lock().await);
                    pending.close(fault);
                    Duration::ZERO
                }
                grace = stopped => grace.unwrap_or_default(),
            };
            process.end(grace).await;
            pipes.end().await;
        });
        Ok(stdio)
    }

    /// Closes stdin, and ends the process and its group if they outstay `grace`.
    pub async fn close(&self, grace: Duration) {
        self.input.close();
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
    drop(timeout(PIPES_AFTER_EXIT, pipes_ended).await);
    match exit {
        Ok(Ok(status)) => Fault::Exited(status),
        Ok(Err(error)) => Fault::Closed(format!("the process cannot be waited for: {error}")),
        Err(_) => Fault::Closed("the process closed its stdout and went on running".into()),
    }
}

/// The one writer, so that no line is ever left half written.
async fn write(mut stdin: ChildStdin, input: Arc<InputQueue>, pending: Arc<PendingRequests>) {
    while let Some(first) = input.next().await {
        if let Err(error) = wire::write_lines(&mut stdin, first, || input.try_next()).await {
            // An exit that follows is the better reason to give.
            if timeout(EXIT_AFTER_PIPE + 2 * PIPES_AFTER_EXIT, pending.closed()).await.is_err() {
                pending.close(Fault::Closed(format!(
                    "the process closed its stdin and went on running: {error}"
                )));
            }
            return;
        }
    }
}

async fn drain(mut stderr: ChildStderr, output: Arc<Output>, _open: oneshot::Sender<()>) {
    let (mut chunk, mut pace) = (BytesMut::with_capacity(8 * 1024), Pace::default());
    while let Ok(count @ 1..) = stderr.read_buf(&mut chunk).await {
        output.stderr(&chunk);
        chunk.clear();
        pace.after(count).await;
    }
}
