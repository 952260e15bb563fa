//! The duties of process 1 in a container: reaping orphans, and passing signals on.

use std::{io, process::ExitCode};

use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};

/// As process 1, runs this program again as a child, reaps until that exits, and returns its exit
/// code. As any other process, returns `None` at once. Call it first in `main`, outside a runtime.
///
/// Reaping in the gateway's own process would take exit statuses away from those who wait for them.
pub fn run_as_init() -> Option<io::Result<ExitCode>> {
    process::getpid()
        .is_init()
        .then(|| tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(supervise()))
}

async fn supervise() -> io::Result<ExitCode> {
    let mut exited = signal(SignalKind::child())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let gateway = Pid::from_child(&super::this_again()?.spawn()?);
    loop {
        tokio::select! {
            _ = terminate.recv() => process::kill_process(gateway, Signal::TERM)?,
            _ = interrupt.recv() => process::kill_process(gateway, Signal::INT)?,
            _ = hangup.recv() => process::kill_process(gateway, Signal::HUP)?,
            _ = exited.recv() => if let Some(code) = reap(gateway)? {
                return Ok(code);
            },
        }
    }
}

/// Reaps every child that has exited, and returns the gateway's exit code if it is one of them.
fn reap(gateway: Pid) -> io::Result<Option<ExitCode>> {
    while let Some((child, status)) = process::wait(WaitOptions::NOHANG)? {
        if child == gateway {
            let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
            return Ok(Some(
                code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from),
            ));
        }
    }
    Ok(None)
}
