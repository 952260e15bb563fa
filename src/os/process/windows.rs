//! Job objects. Windows ends a job when its last handle closes, so no watchdog is needed.

use std::{
    env, io,
    path::{self, PathBuf},
    process::{ExitCode, ExitStatus},
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};
use tokio::process::{ChildStdout, Command};

use super::{Launch, Pipes};

/// A job, from its launch until it is dropped and killed.
#[derive(Debug)]
pub(super) struct Group {
    job: Box<dyn ChildWrapper>,
    id: u32,
}

impl Group {
    pub(super) fn spawn(command: Command) -> io::Result<(Self, Pipes)> {
        let mut job = CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn()?;
        let id = job.id().expect("a child that was not waited for has an id");
        let pipes = Pipes::of(job.stdin().take(), job.stdout().take(), job.stderr().take());
        Ok((Self { job, id }, pipes))
    }

    pub(super) fn id(&self) -> u32 {
        self.id
    }

    pub(super) async fn wait_for_leader(&mut self) -> io::Result<ExitStatus> {
        self.job.inner_mut().wait().await
    }

    pub(super) async fn wait_for_all(&mut self) {
        let _ = self.job.wait().await;
    }

    /// Windows has no gentler way to end a process that has no window.
    pub(super) fn terminate(&mut self) {
        self.kill();
    }

    pub(super) fn kill(&mut self) {
        if let Err(error) = self.job.start_kill() {
            tracing::debug!(pid = self.id, %error, "a job was not ended");
        }
    }
}

/// The file that `launch` would run: its command, looked up in its own `PATH` and working directory.
///
/// This finds `npx.cmd` for `npx`, which the standard library then runs through `cmd.exe`, quoted.
pub fn resolve(launch: &Launch) -> io::Result<PathBuf> {
    let folders =
        launch.env.iter().find_map(|(name, value)| name.eq_ignore_ascii_case("PATH").then_some(value));
    let cwd = launch.cwd.as_ref().map_or_else(env::current_dir, path::absolute)?;
    which::which_in(&launch.command, folders, cwd)
        .map_err(|error| io::Error::new(io::ErrorKind::NotFound, error))
}

/// Windows has no signal that stops a process.
pub fn is_stopped(_id: u32) -> bool {
    false
}

/// Windows has no such limit on handles.
pub fn raise_descriptor_limit() {}

/// A pipe's size is fixed when it is made.
pub fn widen(_stdout: &ChildStdout) {}

/// Windows has no orphans to reap.
pub fn run_as_init() -> Option<io::Result<ExitCode>> {
    None
}
