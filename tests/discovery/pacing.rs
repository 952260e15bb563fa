//! Slow starts, and launches on a busy machine.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

use crate::support::*;

/// Holds for this test, and for the threads and processes that it starts.
fn keep_to_one_core() {
    mock_binary();
    let mut cores = CpuSet::new();
    cores.set(sched_getcpu());
    sched_setaffinity(None, &cores).unwrap();
}

fn world_of(mocks: &[Mock], connect_timeout: &str) -> World {
    let entry = |mock: &Mock| mock.entry_with(json!({"connectTimeout": connect_timeout}));
    let world = World::new();
    world.servers(mocks.iter().enumerate().map(|(n, mock)| (format!("s{n}"), entry(mock))).collect());
    world
}

#[test]
fn servers_that_compute_take_turns_and_all_open() {
    keep_to_one_core();
    let script = r#"echo began >>log
        until read had rest </proc/$$/schedstat && [ $had -gt 200000000 ]; do :; done
        echo computed >>log; exec "$0""#;
    let entry = json!({"command": "sh", "args": ["-c", script, mock_binary()], "connectTimeout": "1s"});
    let world = World::new();
    world.servers((0..7).map(|n| (format!("s{n}"), entry.clone())).collect());
    world.run(&["open", CONFIG]).ok();
    let log = fs::read_to_string(world.path("log")).unwrap();
    assert!(log.find("computed") < log.rfind("began"), "all shared the core at once:\n{log}");
}

#[test]
fn a_server_is_not_blamed_for_the_load_of_other_programs() {
    keep_to_one_core();
    let mocks = [Mock::stdio(json!({"compute_ms": 300}))];
    let (world, is_over) = (world_of(&mocks, "1s"), AtomicBool::new(false));
    let opened = thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let opened = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| world.run(&["open", CONFIG])));
        is_over.store(true, Ordering::Relaxed);
        opened
    });
    opened.unwrap().ok();
}

#[test]
fn a_server_that_computes_without_end_still_times_out() {
    keep_to_one_core();
    let mocks = [Mock::stdio(json!({"compute_ms": 3_600_000}))];
    let report = world_of(&mocks, "300ms").run(&["open", CONFIG, "--json"]).json();
    assert_eq!(server_in(&report, "s0")["failure"]["cause"], "timeout");
}

#[test]
fn servers_that_only_sleep_start_together() {
    keep_to_one_core();
    let mocks = [(); 20].map(|()| Mock::stdio(json!({"gated": true})));
    let world = world_of(&mocks, "1h");
    let open = world.spawn(&["open", CONFIG]);
    for mock in &mocks {
        mock.launch(1);
    }
    for mock in &mocks {
        mock.set(json!({"gated": false}));
    }
    open.finish().ok();
}

#[test]
fn a_server_of_both_eras_is_opened_in_the_same_one_however_slowly_it_starts() {
    let mocks = [0, 1500].map(|delay| Mock::stdio(json!({"era": "both", "delay_ms": delay})));
    let report = world_of(&mocks, "1h").run(&["open", CONFIG, "--json"]).ok().json();
    assert_eq!(
        ["s0", "s1"].map(|name| server_in(&report, name)["protocol"].clone()),
        [Era::New.revision(); 2]
    );
}
