//! Process groups.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    os::unix::process::ExitStatusExt,
    path::{self, Path, PathBuf},
    process::ExitStatus,
    sync::Once,
    time::Duration,
};

use rustix::{
    fs::{Access, access},
    io::Errno,
    process::{self, Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions},
};
use tokio::process::{Child, ChildStdout, Command};

use super::{Launch, Pipes, watchdog};

/// Searched when the child's environment has no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Enough for the default limits. Children inherit it, and some close every descriptor up to it.
const DESCRIPTORS: u64 = if cfg!(target_os = "macos") { 10_240 } else { 65_536 };

/// A process group, from its launch until it is dropped and killed.
#[derive(Debug)]
pub(super) struct Group {
    leader: Child,
    id: Pid,
}

impl Group {
    pub(super) fn spawn(mut command: Command) -> io::Result<(Self, Pipes)> {
        raise_descriptor_limit();
        // Without a `pre_exec` hook this is `posix_spawn`, which copies no memory. The new group is
        // in the terminal's background, so a child that reads /dev/tty is stopped and takes no keys.
        let mut leader = command.process_group(0).spawn()?;
        let id = leader.id().and_then(pid).expect("a child that was not waited for has an id");
        watchdog::watch(id);
        let pipes = Pipes::of(leader.stdin.take(), leader.stdout.take(), leader.stderr.take());
        Ok((Self { leader, id }, pipes))
    }

    pub(super) fn id(&self) -> u32 {
        self.id.as_raw_pid().unsigned_abs()
    }

    pub(super) async fn wait_for_leader(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    pub(super) async fn wait_for_all(&mut self) {
        let _ = self.leader.wait().await;
        // No event tells that a group has emptied: its other members are not our children.
        while process::test_kill_process_group(self.id).is_ok() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub(super) fn terminate(&mut self) {
        self.signal(Signal::TERM);
        // A stopped process acts on a signal only once it runs again.
        self.signal(Signal::CONT);
    }

    pub(super) fn kill(&mut self) {
        self.signal(Signal::KILL);
        // The leader may have moved to another group. This fails only if it is gone.
        let _ = self.leader.start_kill();
    }

    fn signal(&self, signal: Signal) {
        match process::kill_process_group(self.id, signal) {
            Ok(()) | Err(Errno::SRCH) => {}
            Err(error) => tracing::debug!(group = self.id(), ?signal, %error, "a signal was not delivered"),
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        watchdog::forget(self.id);
    }
}

pub(super) fn spawn_detached(launch: &Launch) -> io::Result<Pipes> {
    // Tokio reaps a child that is dropped.
    let mut child = super::piped(launch)?.process_group(0).spawn()?;
    Ok(Pipes::of(child.stdin.take(), child.stdout.take(), child.stderr.take()))
}

/// Leaves the session and the process tree of whoever started this process. False if a copy of this process goes
/// on in its place, and this one is to exit.
pub fn detach() -> io::Result<bool> {
    // The leader of a group cannot begin a session, and its child can.
    if process::setsid().is_ok() {
        return Ok(true);
    }
    super::this_again()?.spawn().map(|_| false)
}

/// How a process ended, as a number for another process on this machine.
pub fn exit_to_raw(status: ExitStatus) -> i64 {
    status.into_raw().into()
}

/// The reverse of [`exit_to_raw`].
pub fn exit_from_raw(raw: i64) -> ExitStatus {
    ExitStatus::from_raw(raw as i32)
}

/// The file that `launch` would run: its command, looked up in its own `PATH` and working directory.
pub fn resolve(launch: &Launch) -> io::Result<PathBuf> {
    let cwd = launch.cwd.as_deref().unwrap_or(Path::new(""));
    if launch.command.contains('/') {
        return path::absolute(cwd.join(&launch.command));
    }
    let folders = launch.env.get(OsStr::new("PATH")).map_or(OsStr::new(DEFAULT_PATH), OsString::as_os_str);
    let files: Vec<_> = env::split_paths(folders)
        .map(|folder| cwd.join(folder).join(&launch.command))
        .filter(|file| file.is_file())
        .collect();
    // As in a shell, a file that may not be run is the last resort, so that the error says so.
    let found = files.iter().find(|&file| access(file, Access::EXEC_OK).is_ok()).or(files.first());
    path::absolute(found.ok_or(Errno::NOENT)?)
}

/// The program called `name` in `folder`.
pub fn command_in(folder: &Path, name: &str) -> Option<PathBuf> {
    Some(folder.join(name)).filter(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok())
}

/// What runs `file` with the launch's arguments.
pub(super) fn invoke(file: &Path, launch: &Launch) -> Command {
    let mut command = Command::new(file);
    command.args(&launch.args);
    command
}

/// Whether a launched process is stopped: by `SIGSTOP`, or for reading from the terminal. On Linux,
/// any member of its group counts, since the server is often a launcher's child.
pub fn is_stopped(id: u32) -> bool {
    let peek = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let leader = pid(id).and_then(|id| process::waitid(WaitId::Pid(id), peek).ok()?);
    leader.is_some_and(|state| state.stopped()) || has_stopped_member(id)
}

#[cfg(target_os = "linux")]
fn has_stopped_member(group: u32) -> bool {
    super::Stat::all().any(|process| process.group == group && process.is_stopped)
}

#[cfg(not(target_os = "linux"))]
fn has_stopped_member(_group: u32) -> bool {
    false
}

/// Lifts the soft limit on open files, once. The usual 1,024 (256 on macOS) is soon reached, with
/// four for each launched server and one for each connection.
pub fn raise_descriptor_limit() {
    static RAISED: Once = Once::new();
    RAISED.call_once(|| {
        let Rlimit { current, maximum } = process::getrlimit(Resource::Nofile);
        let wanted = maximum.map_or(DESCRIPTORS, |maximum| maximum.min(DESCRIPTORS));
        if current.is_some_and(|current| current < wanted)
            && let Err(error) =
                process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
        {
            tracing::warn!(%error, "the limit on open files could not be raised to {wanted}");
        }
    });
}

/// Lets a server write long messages without waiting for each part to be read. Pipes count against a
/// budget of the user's, so this is only for those that have been filled.
pub fn widen(_stdout: &ChildStdout) {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::pipe::fcntl_setpipe_size(_stdout, 256 << 10) {
        tracing::debug!(%error, "a pipe was not widened");
    }
}

fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}
