//! Ends the launched groups when rollcall dies with no chance to do so itself.
//!
//! A shell reads the groups' ids from a pipe, which the kernel closes however rollcall ends. One
//! shell serves the whole process, and runs only while there is a group to watch.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use parking_lot::Mutex;
use rustix::process::Pid;

const SCRIPT: &str = include_str!("watchdog.sh");

static WATCHDOG: Mutex<Watchdog> = Mutex::new(Watchdog { groups: BTreeSet::new(), shell: None });

/// From now on, `group` ends when this process does.
pub(super) fn watch(group: Pid) {
    let mut watchdog = WATCHDOG.lock();
    if watchdog.groups.insert(group.as_raw_pid()) {
        watchdog.tell("watch", group);
    }
}

/// `group` has been ended, and its id may come to mean another.
pub(super) fn forget(group: Pid) {
    let mut watchdog = WATCHDOG.lock();
    let was_watched = watchdog.groups.remove(&group.as_raw_pid());
    if watchdog.groups.is_empty() {
        watchdog.shell = None;
    } else if was_watched {
        watchdog.tell("forget", group);
    }
}

struct Watchdog {
    groups: BTreeSet<i32>,
    shell: Option<Shell>,
}

impl Watchdog {
    /// Passes a change on to the shell, or, if none is running, all groups to a new one.
    fn tell(&mut self, verb: &str, group: Pid) {
        if self.shell.as_mut().is_some_and(|shell| shell.send(verb, group.as_raw_pid()).is_ok()) {
            return;
        }
        self.shell = Shell::start(&self.groups)
            .inspect_err(|error| {
                tracing::warn!(%error, "/bin/sh did not start; servers will outlive rollcall if it is killed");
            })
            .ok();
    }
}

struct Shell(Child);

impl Shell {
    fn start(groups: &BTreeSet<i32>) -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT]).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it survives a signal to ours.
        let mut shell = Self(command.process_group(0).spawn()?);
        groups.iter().try_for_each(|&group| shell.send("watch", group))?;
        Ok(shell)
    }

    fn send(&mut self, verb: &str, group: i32) -> io::Result<()> {
        // One write, so that dying cannot leave part of a number.
        self.0.stdin.as_mut().expect("stdin is piped").write_all(format!("{verb} {group}\n").as_bytes())
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}
