//! What a process holds, as Linux tells it.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use crate::support::PATIENCE;

#[derive(Debug)]
pub struct Usage {
    /// Resident bytes of heap and stack. Pages of the program come in as more of its code runs.
    pub memory: u64,
    pub peak_memory: u64,
    pub descriptors: usize,
    /// Zombies included.
    pub children: usize,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let bytes = |key| {
            let kilobytes = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
            kilobytes.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
        };
        Self {
            memory: bytes("RssAnon:"),
            peak_memory: bytes("VmHWM:"),
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
            children: children(pid).len(),
        }
    }
}

pub fn children(pid: u32) -> Vec<u32> {
    let processes =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let parent = format!("\nPPid:\t{pid}\n");
    processes
        .filter(|child: &u32| {
            fs::read_to_string(format!("/proc/{child}/status")).is_ok_and(|status| status.contains(&parent))
        })
        .collect()
}

/// Looks again until `holds`, since `/proc` announces no change.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "time ran out while waiting for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
