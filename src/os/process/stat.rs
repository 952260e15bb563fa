//! What Linux's `/proc` says of a process.

use std::{fs, time::Duration};

use rustix::param::clock_ticks_per_second;

/// One process, as `/proc/PID/stat` has it.
#[derive(Clone, Debug)]
pub struct Stat {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    /// In ticks since boot, which no change of the clock can move.
    pub started: u64,
    pub program: String,
    /// By a signal, or for reading from the terminal.
    pub is_stopped: bool,
    /// It has exited, and its parent has not waited for it yet.
    pub has_exited: bool,
    /// The processor time that it has had, with that of the children that it has waited for.
    pub cpu: Duration,
    /// On a core, in line for one, or waiting for the disk.
    is_runnable: bool,
}

impl Stat {
    /// None if there is no such process.
    pub fn of(pid: u32) -> Option<Self> {
        Self::read(&format!("/proc/{pid}/stat"), pid)
    }

    /// Every process that can be seen.
    pub fn all() -> impl Iterator<Item = Self> {
        ids_in("/proc").filter_map(Self::of)
    }

    /// Whether any of its threads is on a core, in line for one, or waiting for the disk.
    pub fn has_runnable_thread(&self) -> bool {
        let threads = format!("/proc/{}/task", self.pid);
        let is_runnable =
            |id| Self::read(&format!("{threads}/{id}/stat"), id).is_some_and(|it| it.is_runnable);
        self.is_runnable || ids_in(&threads).any(is_runnable)
    }

    pub(crate) fn read(path: &str, pid: u32) -> Option<Self> {
        let stat = fs::read(path).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The program's name, in parentheses, may hold anything. The third field follows it.
        let (program, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
        let field = |number: usize| fields.split_whitespace().nth(number - 3);
        let ticks: u64 = (14..=17).filter_map(|number| field(number)?.parse::<u64>().ok()).sum();
        Some(Self {
            pid,
            parent: field(4)?.parse().ok()?,
            group: field(5)?.parse().ok()?,
            started: field(22)?.parse().ok()?,
            program: program.into(),
            is_stopped: field(3)? == "T",
            has_exited: matches!(field(3)?, "Z" | "X"),
            cpu: Duration::from_millis(ticks * 1000 / clock_ticks_per_second()),
            is_runnable: matches!(field(3)?, "R" | "D"),
        })
    }
}

/// The numbers that name the entries of a folder in `/proc`: processes, threads or descriptors.
pub fn ids_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}
