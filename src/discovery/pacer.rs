//! Paces launches by the machine's load, and measures how long starting servers wait for a core.
//!
//! Dozens of `npx` servers that start at once share the cores so thinly that each one times out. So only
//! a few may be computing at a time. One that sleeps, as for the network, leaves room for the next.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZero,
    sync::Arc,
    thread::available_parallelism,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use crate::{
    os::load::{self, Usage},
    tasks::{blocking, until},
};

/// More than one, since a start also waits for the disk.
const STARTS_PER_CORE: usize = 2;
/// A process that sleeps after less processor time than this suggests that the next are light as well...
const LIGHT_START: Duration = Duration::from_millis(20);
/// ...so each such one gives one more place until the next look, up to this many.
const MOST_EXTRA_STARTS: usize = 16;
/// A process that has computed for this long no longer holds others back: it may never stop.
const LONGEST_CLAIM: Duration = Duration::from_secs(3);
/// The most that a server's deadlines are put off.
const LONGEST_STARVATION: Duration = Duration::from_secs(300);
/// No event tells that a process has gone to sleep, so it is looked at: this often while launches are stuck...
const QUICK_LOOKS: Duration = Duration::from_millis(10);
/// ...and this often otherwise, for as long as any is starting.
const SLOW_LOOKS: Duration = Duration::from_millis(100);

/// The launches of one gateway.
#[derive(Default)]
pub struct Pacer {
    starts: Mutex<Starts>,
    launched: Notify,
}

/// The right to launch a process. Dropping it says that the process has started, or failed to.
pub struct Turn {
    pacer: Arc<Pacer>,
    number: u64,
    /// None until the turn has come.
    starved: watch::Receiver<Option<Starved>>,
    reported: Duration,
}

/// How long a process has waited for a core, and when that was last measured.
type Starved = (Duration, Instant);

impl Pacer {
    /// Waits until the machine has room for another process to start. Turns come in the order of asking.
    pub async fn turn(self: Arc<Self>) -> Turn {
        let (sender, starved) = watch::channel(None);
        let number = self.starts.lock().join(sender);
        let mut turn = Turn { pacer: self, number, starved, reported: Duration::ZERO };
        drop(turn.starved.wait_for(Option::is_some).await);
        turn
    }

    /// Looks at the starting processes, for as long as the gateway runs.
    pub async fn run(self: Arc<Self>) {
        let (mut cost, mut looked) = (Duration::ZERO, Instant::now());
        loop {
            let pause = until(&self.launched, || self.starts.lock().pause()).await;
            // On a machine with thousands of processes, looking must not become the load.
            sleep(pause.max(2 * cost).min(SLOW_LOOKS)).await;
            let pids = self.starts.lock().pids();
            // A look reads every process of the machine, which would slow servers that open in milliseconds.
            let is_moving = std::mem::take(&mut self.starts.lock().has_moved);
            if pids.is_empty() || (is_moving && looked.elapsed() < SLOW_LOOKS) {
                continue;
            }
            looked = Instant::now();
            let asked = pids.clone();
            let look = blocking(move || (load::usage_of(&asked), available_parallelism()));
            // Without a thread to look, all count as asleep, and each launch reports its own error.
            let (usage, cores) = look.await.unwrap_or_else(|error| (HashMap::new(), Err(error)));
            cost = looked.elapsed();
            self.starts.lock().take_in(&pids, &usage, cores.map_or(1, NonZero::get), Instant::now());
        }
    }
}

impl Turn {
    /// Names the process that was launched.
    pub fn launched(&self, pid: u32) {
        if let Some(start) = self.pacer.starts.lock().admitted.get_mut(&self.number) {
            start.process = Some((pid, Instant::now()));
        }
        self.pacer.launched.notify_waiters();
    }

    /// Says how much more the process has waited for a core, once it has, or has been measured after
    /// `deadline`. Cancel-safe.
    pub async fn starved(&mut self, deadline: Option<Instant>) -> Duration {
        let is_news = |(total, at): Starved| total > self.reported || deadline.is_some_and(|due| due <= at);
        let news = self.starved.wait_for(|it| it.is_some_and(is_news)).await.map(|it| *it);
        let Ok(Some((total, _))) = news else { return std::future::pending().await };
        total - std::mem::replace(&mut self.reported, total)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.pacer.starts.lock().leave(self.number);
    }
}

/// Those that wait and those that start, each by its number.
#[derive(Default)]
struct Starts {
    waiting: BTreeMap<u64, watch::Sender<Option<Starved>>>,
    admitted: BTreeMap<u64, Start>,
    next_number: u64,
    /// Known from the first look on, since finding it out reads files.
    cores: Option<usize>,
    /// How many light processes the last look found newly asleep.
    light_starts: usize,
    /// A start has ended, and so made room, since this was last asked.
    has_moved: bool,
}

struct Start {
    starved: watch::Sender<Option<Starved>>,
    /// Its id, and when it was last looked at.
    process: Option<(u32, Instant)>,
    is_computing: bool,
    cpu: Duration,
    /// How long it has been on a core or in line for one.
    runnable_for: Duration,
}

impl Starts {
    fn join(&mut self, starved: watch::Sender<Option<Starved>>) -> u64 {
        self.next_number += 1;
        self.waiting.insert(self.next_number, starved);
        self.admit();
        self.next_number
    }

    fn leave(&mut self, number: u64) {
        self.waiting.remove(&number);
        self.has_moved |= self.admitted.remove(&number).is_some();
        self.admit();
    }

    fn admit(&mut self) {
        let computing = self.admitted.values().filter(|start| start.is_computing).count();
        for _ in
            computing..STARTS_PER_CORE * self.cores.unwrap_or(2) + self.light_starts.min(MOST_EXTRA_STARTS)
        {
            let Some((number, starved)) = self.waiting.pop_first() else { return };
            starved.send_replace(Some((Duration::ZERO, Instant::now())));
            let (cpu, runnable_for) = Default::default();
            self.admitted
                .insert(number, Start { starved, process: None, is_computing: true, cpu, runnable_for });
        }
    }

    fn pids(&self) -> Vec<u32> {
        self.admitted.values().filter_map(|start| Some(start.process?.0)).collect()
    }

    /// The time to the next look. None if there is no process to look at.
    fn pause(&self) -> Option<Duration> {
        let has_process = self.admitted.values().any(|start| start.process.is_some());
        has_process.then_some(if self.waiting.is_empty() { SLOW_LOOKS } else { QUICK_LOOKS })
    }

    fn take_in(&mut self, asked: &[u32], usage: &HashMap<u32, Usage>, cores: usize, now: Instant) {
        (self.cores, self.light_starts) = (Some(cores), 0);
        for start in self.admitted.values_mut() {
            if let Some((pid, looked)) = start.process.filter(|(pid, _)| asked.contains(pid)) {
                let was_computing = start.is_computing;
                start.take_in(usage.get(&pid).copied().unwrap_or_default(), now - looked, now);
                self.light_starts +=
                    usize::from(was_computing && !start.is_computing && start.cpu < LIGHT_START);
                start.process = Some((pid, now));
            }
        }
        self.admit();
    }
}

impl Start {
    fn take_in(&mut self, usage: Usage, since_last_look: Duration, now: Instant) {
        // Under load the looks are far apart, and a process that now sleeps may have been in line until just now.
        if usage.wants_a_core.is_some_and(|wants| wants || self.is_computing) {
            self.runnable_for += since_last_look;
        }
        self.is_computing = usage.wants_a_core.unwrap_or(usage.cpu > self.cpu) && usage.cpu < LONGEST_CLAIM;
        self.cpu = self.cpu.max(usage.cpu);
        let starved = self.runnable_for.saturating_sub(self.cpu).min(LONGEST_STARVATION);
        self.starved.send_modify(|last| *last = Some((last.map_or(starved, |(it, _)| it.max(starved)), now)));
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Two starts, as many as one core allows, of the processes 1 and 2.
    fn full() -> (Arc<Pacer>, [Turn; 2]) {
        let pacer = Arc::new(Pacer::default());
        pacer.starts.lock().cores = Some(1);
        let turns = [1, 2].map(|pid| {
            let turn = pacer.clone().turn().now_or_never().unwrap();
            turn.launched(pid);
            turn
        });
        (pacer, turns)
    }

    /// Finds process 1 as given and process 2 at work, `after` their launch.
    fn look(pacer: &Pacer, wants_a_core: bool, cpu: Duration, after: Duration) {
        let usage = |wants_a_core, cpu| Usage { wants_a_core: Some(wants_a_core), cpu };
        let usage = HashMap::from([(1, usage(wants_a_core, cpu)), (2, usage(true, SECOND))]);
        pacer.starts.lock().take_in(&[1, 2], &usage, 1, Instant::now() + after);
    }

    #[test]
    fn a_launch_waits_until_another_process_sleeps_opens_or_has_had_its_share() {
        let ways: [fn(&Pacer, &mut Option<Turn>); 3] = [
            |pacer, _| look(pacer, false, SECOND, SECOND),
            |_, first| drop(first.take()),
            |pacer, _| look(pacer, true, LONGEST_CLAIM, SECOND),
        ];
        for make_room in ways {
            let (pacer, [first, _second]) = full();
            let mut next = Box::pin(pacer.clone().turn());
            assert!((&mut next).now_or_never().is_none());
            look(&pacer, true, SECOND, SECOND);
            assert!((&mut next).now_or_never().is_none());
            let mut first = Some(first);
            make_room(&pacer, &mut first);
            assert!(next.now_or_never().is_some());
        }
    }

    #[test]
    fn a_light_process_makes_room_for_two_and_a_heavy_one_for_one() {
        for (cpu, places) in [(Duration::ZERO, 2), (SECOND, 1)] {
            let (pacer, _starting) = full();
            look(&pacer, false, cpu, SECOND);
            let turns: Vec<_> = (0..3).filter_map(|_| pacer.clone().turn().now_or_never()).collect();
            assert_eq!(turns.len(), places);
        }
    }

    #[test]
    fn only_the_wait_for_a_core_is_starvation() {
        let (pacer, [mut first, _second]) = full();
        let mut starved_at = |seconds, wants_a_core, cpu| {
            look(&pacer, wants_a_core, cpu, seconds * SECOND);
            first.starved(None).now_or_never().map(|time| time.as_secs_f64().round())
        };
        assert_eq!(starved_at(5, true, SECOND), Some(4.0));
        assert_eq!(starved_at(8, false, 2 * SECOND), Some(2.0), "it may have waited until this look");
        assert_eq!(starved_at(20, false, 2 * SECOND), None);
    }

    #[test]
    fn a_deadline_is_answered_by_the_first_look_after_it() {
        let (pacer, [mut first, _second]) = full();
        let deadline = Some(Instant::now() + 100 * SECOND);
        for (seconds, answer) in [(0, None), (99, None), (101, Some(Duration::ZERO))] {
            look(&pacer, false, 50 * SECOND, seconds * SECOND);
            assert_eq!(first.starved(deadline).now_or_never(), answer);
        }
    }
}
