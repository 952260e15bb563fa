//! The processes above this one, which tie an agent's wrappers and hooks together, and show whether
//! a command comes from a launched server.

use std::{env, iter, path::PathBuf, process};

/// An agent runs its hooks through one of these.
const SHELLS: [&str; 13] =
    ["sh", "ash", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish", "nu", "cmd", "powershell", "pwsh"];

/// These stay between an agent and a server that it launches, one for each server: Windows' shell, which
/// cannot replace itself with a program, and Claude Desktop's helper on macOS.
const GO_BETWEENS: [&str; 2] = ["cmd", "disclaimer"];

/// Every launched server has this in its environment.
const LAUNCH_MARK: &[u8] = b"ROLLCALL_LINEAGE=";

struct Process {
    pid: u32,
    parent: u32,
    /// In the platform's own unit. It tells the process from a later one with the same pid.
    started: u64,
    program: String,
    suspended: bool,
}

impl Process {
    fn key(&self) -> String {
        format!("agent-{}-{:x}", self.pid, self.started)
    }

    fn is_one_of(&self, programs: &[&str]) -> bool {
        programs.contains(&self.program.to_lowercase().trim_end_matches(".exe"))
    }
}

/// The key of the process that launched this one. Where there is none to be seen, a key that nothing shares.
pub fn parent_key() -> String {
    let parent = ancestors().find(|process| !process.is_one_of(&GO_BETWEENS));
    parent.map_or_else(|| format!("stdio-{:08x}", rand::random::<u32>()), |parent| parent.key())
}

/// The key of the process with this pid.
pub fn key_of(pid: u32) -> Option<String> {
    inspect(pid).map(|process| process.key())
}

/// The keys of the processes that may be a hook's agent: its ancestors, up to the first that is
/// no shell. Going further would take an agent that runs inside another for the outer one.
pub fn agents_above() -> Vec<String> {
    let mut keys = Vec::new();
    for process in ancestors().take(8) {
        keys.push(process.key());
        if !process.is_one_of(&SHELLS) {
            break;
        }
    }
    keys
}

/// Whether the process with this key still runs.
pub fn is_alive(key: &str) -> bool {
    key.split('-').nth(1).and_then(|pid| key_of(pid.parse().ok()?)).is_some_and(|alive| alive == key)
}

/// Whether the process has been stopped by a signal.
pub fn is_suspended(pid: u32) -> bool {
    inspect(pid).is_some_and(|process| process.suspended)
}

/// Whether the process is a server that rollcall launched, or was started by one. Either sign will do:
/// the variable that every launch gets, in it or above it, or this very program among its ancestors.
pub fn is_launched_server(pid: u32) -> bool {
    let rollcall = env::current_exe().ok();
    line_from(pid).any(|process| {
        let (program, is_marked) = program_and_mark(process.pid);
        // As process 1, rollcall only runs itself again, and adopts orphans of all kinds.
        is_marked || (![pid, 1].contains(&process.pid) && program.is_some() && program == rollcall)
    })
}

fn ancestors() -> impl Iterator<Item = Process> {
    line_from(process::id()).skip(1)
}

/// A process and its ancestors. On Windows a process goes on naming a parent that has ended, whose pid a later
/// process may have. The bound ends a circle of such processes that began within one second.
fn line_from(pid: u32) -> impl Iterator<Item = Process> {
    let parent =
        |child: &Process| inspect(child.parent).filter(|it| cfg!(unix) || it.started <= child.started);
    iter::successors(inspect(pid), parent).take(256)
}

/// The file that a process runs, and whether it was started with [`LAUNCH_MARK`].
#[cfg(target_os = "linux")]
fn program_and_mark(pid: u32) -> (Option<PathBuf>, bool) {
    let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let is_marked = variables.split(|&byte| byte == 0).any(|it| it.starts_with(LAUNCH_MARK));
    (std::fs::read_link(format!("/proc/{pid}/exe")).ok(), is_marked)
}

#[cfg(not(target_os = "linux"))]
fn program_and_mark(pid: u32) -> (Option<PathBuf>, bool) {
    use sysinfo::{ProcessRefreshKind, UpdateKind::Always};

    let read = |process: &sysinfo::Process| {
        let is_marked = process.environ().iter().any(|it| it.as_encoded_bytes().starts_with(LAUNCH_MARK));
        (process.exe().map(PathBuf::from), is_marked)
    };
    with_process(pid, ProcessRefreshKind::nothing().with_exe(Always).with_environ(Always), read)
        .unwrap_or_default()
}

#[cfg(target_os = "linux")]
fn inspect(pid: u32) -> Option<Process> {
    let stat = super::process::Stat::of(pid).filter(|stat| !stat.has_exited)?;
    Some(Process {
        pid,
        parent: stat.parent,
        started: stat.started,
        program: stat.program,
        suspended: stat.is_stopped,
    })
}

#[cfg(not(target_os = "linux"))]
fn inspect(pid: u32) -> Option<Process> {
    let describe = |process: &sysinfo::Process| Process {
        pid,
        parent: process.parent().map_or(0, sysinfo::Pid::as_u32),
        started: process.start_time(),
        program: process.name().to_string_lossy().into_owned(),
        suspended: process.status() == sysinfo::ProcessStatus::Stop,
    };
    let unless_exited =
        |it: &sysinfo::Process| (it.status() != sysinfo::ProcessStatus::Zombie).then(|| describe(it));
    with_process(pid, sysinfo::ProcessRefreshKind::nothing(), unless_exited)?
}

#[cfg(not(target_os = "linux"))]
fn with_process<T>(
    pid: u32,
    wanted: sysinfo::ProcessRefreshKind,
    read: impl FnOnce(&sysinfo::Process) -> T,
) -> Option<T> {
    let (mut system, only) = (sysinfo::System::new().ok()?, [sysinfo::Pid::from_u32(pid)]);
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::Some(&only), false, wanted);
    system.process(only[0]).map(read)
}
