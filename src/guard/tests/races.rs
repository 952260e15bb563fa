//! The real guard under shuttle, which chooses the thread that takes each lock next.
//!
//! The seed fixes the schedules, so a failure repeats. `.ci/split-lock` builds these with
//! `--cfg split_lock`, and requires each to fail on its count, whose message begins `miscount`.

use shuttle::{Config, Runner, scheduler::RandomScheduler, thread};

use super::*;

const SEED: u64 = 4;

/// Runs `scenario` under this many schedules.
fn explore(schedules: usize, scenario: fn()) {
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    config.failure_persistence = shuttle::FailurePersistence::None;
    SCHEDULED.set(true);
    Runner::new(RandomScheduler::new_from_seed(SEED, schedules), config).run(scenario);
    SCHEDULED.set(false);
}

/// Runs `work` on `threads` threads, and gives all that they were told.
fn race(rig: &Rig, threads: usize, work: fn(&Rig, usize) -> String) -> String {
    let spawn = |number| {
        let rig = rig.clone();
        thread::spawn(move || work(&rig, number))
    };
    let threads: Vec<_> = (0..threads).map(spawn).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).collect()
}

/// Exactly five, since fifty would still fire with most of their rings lost.
#[test]
fn five_first_calls_fire_once() {
    explore(500, || {
        let rig = Rig::new();
        let told = race(&rig, 5, |rig, _| rig.call(&named("s"), tool("a")));
        assert_eq!(
            (rig.events("no_progress").len(), told.matches("No progress").count()),
            (1, 1),
            "miscount"
        );
    });
}

#[test]
fn fifty_identical_calls_fire_once_and_all_are_counted() {
    explore(50, || {
        let rig = Rig::new();
        race(&rig, 50, |rig, _| rig.call(&named("s"), tool("a")));
        assert_eq!((rig.events("no_progress").len(), rig.session("s").calls), (1, 50), "miscount");
    });
}

#[test]
fn fifty_reports_of_a_drop_are_one_compaction() {
    explore(50, || {
        let rig = Rig::new();
        rig.call(&holding(40), tool("a"));
        let told = race(&rig, 50, |rig, number| rig.call(&holding(5), tool(&number.to_string())));
        assert_eq!((rig.events("compaction").len(), told.matches("Handover").count()), (1, 1), "miscount");
    });
}

#[test]
fn a_hook_and_a_result_share_one_handover() {
    explore(200, || {
        let rig = Rig::new();
        rig.call(&json!({"threadId": "s", "windowId": "s:0"}), tool("a"));
        let told = race(&rig, 2, |rig, number| match number {
            0 => rig.hook("s", Moment::Compacted),
            _ => rig.call(&json!({"threadId": "s", "windowId": "s:1"}), tool("b")),
        });
        assert_eq!((rig.events("compaction").len(), told.matches("Handover").count()), (1, 1), "miscount");
    });
}

#[test]
fn two_results_and_a_hook_deliver_one_steer_once() {
    explore(100, || {
        let rig = Rig::new();
        rig.hook("s", Moment::Prompt);
        rig.steer("s", "turn left").unwrap();
        let told = race(&rig, 3, |rig, number| match number {
            0 => rig.hook("s", Moment::AfterTool),
            _ => rig.call(&named("s"), tool("a")),
        });
        assert_eq!(
            (rig.events("steer_delivered").len(), told.matches("turn left").count()),
            (1, 1),
            "miscount"
        );
    });
}

/// The run's last result has gone out. The steer is refused, or it is late and comes in the next run.
#[test]
fn a_steer_that_meets_the_end_of_its_run_is_refused_or_late() {
    explore(100, || {
        let rig = Rig::new();
        rig.call(&named("s"), tool("last"));
        let acknowledged = race(&rig, 2, |rig, number| match number {
            0 => rig.steer("s", "turn left").map(|steer| steer.text).unwrap_or_default(),
            _ => {
                // As many chances to switch as the steer has, so that the run can close at any of them.
                for _ in 0..4 {
                    let_others_run();
                }
                rig.hook("s", Moment::Stop)
            }
        });
        let accepted = acknowledged.matches("turn left").count();
        let delivered = rig.call(&named("s"), tool("next")).matches("turn left").count();
        let late = rig.events("steer_delivered").iter().filter(|event| event.late == Some(true)).count();
        assert_eq!((delivered, late), (accepted, accepted), "miscount");
    });
}
