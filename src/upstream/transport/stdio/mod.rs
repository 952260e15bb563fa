//! The transport to a launched process: one message per line on its standard streams.

mod input;
mod reader;

use std::{io, sync::Arc, time::Duration};

use bytes::BytesMut;
use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, ChildStdin},
    sync::oneshot,
    time::{sleep, timeout},
};

pub(super) use self::{
    input::InputQueue,
    reader::{StdoutReader, USUAL_PIPE},
};
use crate::{
    config::Launch,
    os::process::{Pipes, Process},
    tasks::Tasks,
    upstream::{Fault, limits::ReadLimits, output::Output, pending::PendingRequests},
    wire::Pace,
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
        let reader = StdoutReader::new(pending.clone(), output.clone(), limits);
        let (pending, output, long_line) = (pending.clone(), output.clone(), reader.long_line.clone());
        Ok(Self::kept_by(process.id(), |input, stopped| async move {
            let (stdout_open, stdout_ended) = oneshot::channel();
            let (stderr_open, stderr_ended) = oneshot::channel();
            let pipes = Tasks::default();
            pipes.spawn(write(stdin, input, pending.clone()));
            pipes.spawn(reader.read(stdout, stdout_open));
            pipes.spawn(drain(stderr, stderr_open, move |chunk| output.stderr(chunk)));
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
        }))
    }

    /// The process `pid`, which `keep` tends. That is given the input, and later the grace for the end.
    pub(super) fn kept_by<F: Future<Output = ()> + Send + 'static>(
        pid: u32,
        keep: impl FnOnce(Arc<InputQueue>, oneshot::Receiver<Duration>) -> F,
    ) -> Self {
        let ((stop, stopped), input, keeper) =
            (oneshot::channel(), Arc::<InputQueue>::default(), Tasks::default());
        keeper.spawn(keep(input.clone(), stopped));
        Self { pid, input, stop: Mutex::new(Some(stop)), keeper }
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
pub(super) async fn watch(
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

async fn write(mut stdin: ChildStdin, input: Arc<InputQueue>, pending: Arc<PendingRequests>) {
    if let Err(error) = input.write_to(&mut stdin).await {
        pending.close(unless_it_exits(error).await);
    }
}

/// The fault of a failed write to stdin, after the time in which an exit would give the better reason.
pub(super) async fn unless_it_exits(error: io::Error) -> Fault {
    sleep(EXIT_AFTER_PIPE + 2 * PIPES_AFTER_EXIT).await;
    Fault::Closed(format!("the process closed its stdin and went on running: {error}"))
}

/// Gives all of `stderr` to `take`, and then drops `_open`.
pub(super) async fn drain(mut stderr: ChildStderr, _open: oneshot::Sender<()>, take: impl Fn(&[u8])) {
    let (mut chunk, mut pace) = (BytesMut::with_capacity(8 * 1024), Pace::default());
    while let Ok(count @ 1..) = stderr.read_buf(&mut chunk).await {
        take(&chunk);
        chunk.clear();
        pace.after(count).await;
    }
}
