//! The signals that a gateway obeys. Each is caught from the moment that its listener is made.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

/// SIGTERM and SIGINT; on Windows, Ctrl-Break, the closing of the console, and Ctrl-C.
pub struct Stop {
    #[cfg(unix)]
    terminate: Signal,
    #[cfg(unix)]
    interrupt: Signal,
    #[cfg(windows)]
    terminate: (CtrlBreak, CtrlClose),
    #[cfg(windows)]
    interrupt: CtrlC,
}

/// SIGHUP, which asks for a reload. Windows has none.
pub struct Hangups(#[cfg(unix)] Signal);

#[cfg(unix)]
impl Stop {
    pub fn new() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

#[cfg(windows)]
impl Stop {
    pub fn new() -> io::Result<Self> {
        Ok(Self { terminate: (ctrl_break()?, ctrl_close()?), interrupt: ctrl_c()? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.0.recv() => {}
            _ = self.terminate.1.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

impl Stop {
    /// Waits for a signal, and gives the wait for a Ctrl-C after it. A second SIGTERM is no sign of
    /// impatience: a wrapper may pass on one that the whole group has had.
    pub async fn then_interrupt(mut self) -> impl Future {
        self.next().await;
        async move { self.interrupt.recv().await }
    }
}

impl Hangups {
    pub fn new() -> io::Result<Self> {
        Ok(Self(
            #[cfg(unix)]
            signal(SignalKind::hangup())?,
        ))
    }

    pub async fn next(&mut self) {
        #[cfg(unix)]
        self.0.recv().await;
        #[cfg(windows)]
        std::future::pending::<()>().await;
    }
}
