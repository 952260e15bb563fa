//! How much of the processor launched servers get, and whether they want more.

use std::{collections::HashMap, time::Duration};

/// What a launched process and those that it has launched ask of the processor.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The processor time that they have had.
    pub cpu: Duration,
    /// Whether one of them is on a core or in line for one. Only Linux says.
    pub wants_a_core: Option<bool>,
}

/// The usage of each of `leaders` that still runs. It blocks.
#[cfg(target_os = "linux")]
pub fn usage_of(leaders: &[u32]) -> HashMap<u32, Usage> {
    let mut groups = HashMap::<_, Usage>::new();
    for process in super::process::Stat::all().filter(|process| leaders.contains(&process.group)) {
        let usage = groups.entry(process.group).or_default();
        usage.cpu += process.cpu;
        usage.wants_a_core = Some(usage.wants_a_core == Some(true) || process.has_runnable_thread());
    }
    groups
}

/// The usage of each of `leaders` that still runs. It blocks.
#[cfg(not(target_os = "linux"))]
pub fn usage_of(leaders: &[u32]) -> HashMap<u32, Usage> {
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

    /// Windows reuses ids, so parents can appear to form a ring.
    const GENERATIONS: usize = 16;

    let mut families = HashMap::<_, Usage>::new();
    let Ok(mut system) = System::new() else { return families };
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        false,
        ProcessRefreshKind::nothing().with_cpu(),
    );
    for process in system.processes().values() {
        let line = std::iter::successors(Some(process), |process| system.process(process.parent()?));
        let mut pids = line.take(GENERATIONS).map(|process| process.pid().as_u32());
        if let Some(leader) = pids.find(|pid| leaders.contains(pid)) {
            families.entry(leader).or_default().cpu += Duration::from_millis(process.accumulated_cpu_time());
        }
    }
    families
}
