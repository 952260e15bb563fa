//! The processes above this one, which tie an agent's wrappers and hooks together.

use std::iter;

/// An agent runs its hooks through one of these.
const SHELLS: [&str; 13] =
    ["sh", "ash", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish", "nu", "cmd", "powershell", "pwsh"];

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
}

/// The key of the parent process. Where there is none to be seen, a key that nothing shares.
pub fn parent_key() -> String {
    ancestors().next().map_or_else(|| format!("stdio-{:08x}", rand::random::<u32>()), |parent| parent.key())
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
        if !SHELLS.contains(&process.program.to_lowercase().trim_end_matches(".exe")) {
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

fn ancestors() -> impl Iterator<Item = Process> {
    iter::successors(inspect(std::process::id()), |process| inspect(process.parent)).skip(1)
}

#[cfg(target_os = "linux")]
fn inspect(pid: u32) -> Option<Process> {
    let stat = super::process::Stat::of(pid)?;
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
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

    let (mut system, only) = (System::new().ok()?, [Pid::from_u32(pid)]);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&only), false, ProcessRefreshKind::nothing());
    let process = system.process(only[0])?;
    Some(Process {
        pid,
        parent: process.parent().map_or(0, Pid::as_u32),
        started: process.start_time(),
        program: process.name().to_string_lossy().into_owned(),
        suspended: process.status() == sysinfo::ProcessStatus::Stop,
    })
}
