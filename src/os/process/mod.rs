//! A launched server's process, and everything that it launches in turn.
//!
//! Launchers such as `npx` and `uvx` leave the real server as a grandchild, so the unit that is
//! started and ended here is a process group, or a job object on Windows.

#[cfg(unix)]
mod init;
mod launch;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod native;
#[cfg(target_os = "linux")]
mod stat;
#[cfg(unix)]
mod watchdog;

use std::{
    env, io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
    sync::Mutex,
    time::timeout,
};

#[cfg(unix)]
pub use self::init::run_as_init;
use self::native::Group;
#[cfg(windows)]
pub use self::native::run_as_init;
#[cfg(target_os = "linux")]
pub use self::stat::{Stat, ids_in};
pub use self::{
    launch::Launch,
    native::{
        command_in, detach, exit_from_raw, exit_to_raw, is_stopped, raise_descriptor_limit, resolve, widen,
    },
};
use crate::tasks::blocking;

/// How long a group has between being told to end and being killed, and again to be gone.
const LAST_CHANCE: Duration = Duration::from_secs(1);

/// Launches take turns, so that they need one thread, and no child can inherit another's pipes.
static LAUNCHING: Mutex<()> = Mutex::const_new(());

/// A running server. Dropping it kills the server and its descendants.
#[derive(Debug)]
pub struct Process {
    group: Group,
}

/// Our ends of a process's standard streams.
#[derive(Debug)]
pub struct Pipes {
    /// Closing it asks the server to exit.
    pub stdin: ChildStdin,
    /// Messages, and whatever else the server prints.
    pub stdout: ChildStdout,
    /// Must be drained, or the server blocks.
    pub stderr: ChildStderr,
}

impl Process {
    /// Starts the process. An error is the operating system's own, with its number.
    pub async fn launch(launch: &Launch) -> io::Result<(Self, Pipes)> {
        in_turn(launch, Self::spawn).await
    }

    fn spawn(launch: &Launch) -> io::Result<(Self, Pipes)> {
        let (group, pipes) = Group::spawn(piped(launch)?)?;
        Ok((Self { group }, pipes))
    }

    /// The id of the process that was launched, which leads the group.
    pub fn id(&self) -> u32 {
        self.group.id()
    }

    /// Waits for the leader to exit. Cancel-safe, and may be called again.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.group.wait_for_leader().await
    }

    /// Ends the whole group, after the caller has closed its stdin: gives the leader `grace` to
    /// exit, tells whatever is left to end, and kills what ignores that.
    pub async fn end(mut self, grace: Duration) {
        // However the leader fares, its descendants may remain.
        let _ = timeout(grace, self.wait()).await;
        self.group.terminate();
        if timeout(LAST_CHANCE, self.group.wait_for_all()).await.is_err() {
            self.group.kill();
            if timeout(LAST_CHANCE, self.wait()).await.is_err() {
                tracing::warn!(pid = self.id(), "a killed process has not exited yet");
            }
        }
    }
}

/// Starts a program that is to outlive this one, with no watchdog or job. It must call [`detach`] first.
pub async fn launch_detached(launch: &Launch) -> io::Result<Pipes> {
    in_turn(launch, native::spawn_detached).await
}

async fn in_turn<T: Send + 'static>(launch: &Launch, spawn: fn(&Launch) -> io::Result<T>) -> io::Result<T> {
    let (turn, launch) = (LAUNCHING.lock().await, launch.clone());
    // The launching thread stands still until the program is loaded, which a slow disk can drag out.
    let launched = blocking(move || {
        let _turn = turn;
        spawn(&launch)
    });
    launched.await?
}

fn piped(launch: &Launch) -> io::Result<Command> {
    let mut command = command(launch)?;
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

/// This program with the arguments that it was started with.
fn this_again() -> io::Result<std::process::Command> {
    let mut command = std::process::Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1));
    Ok(command)
}

/// The command that `launch` stands for. It looks for the program's file, and so blocks.
pub fn command(launch: &Launch) -> io::Result<Command> {
    let mut command = native::invoke(&resolve(launch)?, launch);
    command.env_clear().envs(&launch.env);
    if let Some(cwd) = &launch.cwd {
        command.current_dir(cwd);
    }
    Ok(command)
}

/// Waits for a launch that was given up halfway, so that an exit does not leave its process unwatched.
pub async fn launches_finished() {
    if timeout(LAST_CHANCE, LAUNCHING.lock()).await.is_err() {
        tracing::warn!("a process is still being launched, and may outlive rollcall");
    }
}

/// Holds launches back. A child has copies of all open files until its program is loaded, so a test of what closing
/// a file does must not meet one.
#[cfg(test)]
pub fn hold_launches() -> impl Sized {
    LAUNCHING.blocking_lock()
}

impl Pipes {
    fn of(stdin: Option<ChildStdin>, stdout: Option<ChildStdout>, stderr: Option<ChildStderr>) -> Self {
        let ((stdin, stdout), stderr) = stdin.zip(stdout).zip(stderr).expect("all three streams are piped");
        Self { stdin, stdout, stderr }
    }
}

#[cfg(all(test, unix))]
mod tests;
