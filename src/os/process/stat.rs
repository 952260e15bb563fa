//! What Linux's `/proc` says of a process.

use std::fs;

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
}

impl Stat {
    /// None if there is no such process.
    pub fn of(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The program's name, in parentheses, may hold anything. The third field follows it.
        let (program, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
        let field = |number: usize| fields.split_whitespace().nth(number - 3);
        Some(Self {
            pid,
            parent: field(4)?.parse().ok()?,
            group: field(5)?.parse().ok()?,
            started: field(22)?.parse().ok()?,
            program: program.into(),
            is_stopped: field(3)? == "T",
        })
    }

    /// Every process that can be seen.
    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::of(entry.file_name().to_str()?.parse().ok()?))
    }
}
