//! 32 clients call 20 servers that are killed, frozen, deadlocked, restarted and reconfigured at random,
//! flood their stderr, and forget their sessions. Some of the clients read slowly.
//!
//! `ROLLCALL_CHAOS_SECONDS` sets the length, and `ROLLCALL_CHAOS_SEED` the choices.

mod callers;
mod havoc;

use std::{
    collections::{BTreeMap, HashSet},
    env, fs,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use self::{
    callers::{Fate, call_during},
    havoc::Fleet,
};
use crate::{
    support::*,
    usage::{Usage, eventually},
};

const SERVERS: usize = 20;

/// For each server, whether it is deadlocked just now. Only then may a call to it go unanswered.
type Deadlocked = [AtomicBool; SERVERS];

/// What the allocator keeps of large results, and the gateway's bounded histories of failures that quote a
/// noisy stderr. Both level off in the second minute, at about 25 MiB together.
const MEMORY_SLACK: u64 = 32 << 20;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn every_call_is_answered_once_and_nothing_leaks() {
    let (seconds, seed) = (setting("ROLLCALL_CHAOS_SECONDS", 4), setting("ROLLCALL_CHAOS_SEED", 1));
    let world = World::new();
    let deadlocked = Deadlocked::default();
    let mut fleet = Fleet::new(&world, &deadlocked, seed);
    let gateway = world.serve();
    fleet.settle();

    let calm =
        call_during(&gateway, &deadlocked, "calm", seed, || std::thread::sleep(Duration::from_millis(500)));
    assert!(calm.iter().any(|(_, fate)| *fate == Fate::Answered));
    let level = || (Usage::of(gateway.pid()), tasks(&gateway));
    fleet.settle();
    let (before, tasks_before) = level();

    let end = Instant::now() + Duration::from_secs(seconds);
    let calls = call_during(&gateway, &deadlocked, "storm", seed, || {
        while Instant::now() < end {
            fleet.do_each_harm();
        }
    });

    let ledger = fs::read_to_string(world.path("ledger")).unwrap();
    let mut ran = HashSet::new();
    for arguments in ledger.lines() {
        assert!(ran.insert(arguments), "{arguments} ran twice");
    }
    let mut tally = BTreeMap::<_, usize>::new();
    for (arguments, fate) in &calls {
        match fate {
            Fate::Answered => {
                assert!(ran.contains(arguments.as_str()), "{arguments} was answered and never ran")
            }
            Fate::DidNotRun(_) => {
                assert!(!ran.contains(arguments.as_str()), "{arguments} ran, yet was said not to: {fate:?}")
            }
            Fate::MayHaveRun(_) | Fate::GivenUp => {}
        }
        *tally.entry(fate).or_default() += 1;
    }
    println!("seed {seed}, {seconds} s, {} calls: {tally:#?}\nstrikes: {:?}", calls.len(), fleet.strikes);
    assert!(seconds < 600 || calls.len() >= 1_000_000);

    fleet.settle();
    let (after, tasks_after) = level();
    println!("before: {before:?}, {tasks_before} tasks\nafter: {after:?}, {tasks_after} tasks");
    assert!(after.memory <= before.memory + MEMORY_SLACK);
    eventually("tasks, descriptors and processes to be back at their level", || {
        let (after, tasks) = level();
        tasks <= tasks_before && after.descriptors <= before.descriptors && after.children <= before.children
    });

    gateway.signal("TERM");
    assert!(gateway.wait().success());
    assert!(!gateway.stderr.text().contains("panicked"));
    fleet.wait_for_launched_to_exit();
}

fn tasks(gateway: &Gateway) -> usize {
    let metrics = gateway.get("/metrics").body;
    metrics.lines().find_map(|line| line.strip_prefix("rollcall_tasks ")).expect(&metrics).parse().unwrap()
}
