//! What each kind of work asks of Valkey. With `--nocapture` it prints the table in `docs/replicas.md`.

use redis::{Commands, InfoDict};

use super::cluster::*;
use crate::support::*;

/// Valkey's own counts, and the beats that it has served.
struct Reading {
    commands: f64,
    beats: f64,
    cpu_micros: f64,
}

/// A beat is a ping and one script of seven commands, of which only it runs `TIME`.
const COMMANDS_IN_A_BEAT: f64 = 9.0;

fn read(store: &mut redis::Connection) -> Reading {
    let info: InfoDict = redis::cmd("INFO").arg("everything").query(store).unwrap();
    let number = |name| info.get::<f64>(name).unwrap();
    let time: String = info.get("cmdstat_time").unwrap();
    Reading {
        commands: number("total_commands_processed"),
        beats: time.split(['=', ',']).nth(1).unwrap().parse().unwrap(),
        cpu_micros: (number("used_cpu_user") + number("used_cpu_sys")) * 1e6,
    }
}

#[test]
fn an_ordinary_call_asks_nothing_of_the_store_and_other_work_a_few_commands() {
    let notes = Mock::http(json!({"quiet": true}));
    let cluster = Cluster::new(json!({"notes": notes.entry()}));
    let (client, mut store) = (cluster.client("ann", Era::New), cluster.valkey.connect());
    (0..3).for_each(|_| drop(work(&client)));
    let mut commands_of = |name: &str, times: u32, act: &dyn Fn(u32)| {
        let before = read(&mut store);
        (0..times).for_each(act);
        let (after, times) = (read(&mut store), f64::from(times));
        let of_beats = (after.beats - before.beats) * COMMANDS_IN_A_BEAT;
        let commands = ((after.commands - before.commands - of_beats) / times).round().abs();
        println!("| {name} | {commands} | {:.0} µs |", (after.cpu_micros - before.cpu_micros) / times);
        commands
    };

    assert_eq!(commands_of("A call", 300, &|_| drop(work(&client))), 0.0);
    assert_eq!(commands_of("A new session", 300, &|_| drop(cluster.client("ann", Era::Old))), 2.0);
    let twice = |n| (0..2).for_each(|_| drop(client.call("notes__echo", json!({"n": n}))));
    assert_eq!(commands_of("A call that repeats an earlier one", 300, &twice), 5.0);
    let steer = |_| {
        cluster.operate(&["steer", "ann/work", "use staging"]).ok();
        assert!(work(&client).ends_with("use staging"));
    };
    assert!(commands_of("A steer and its delivery", 30, &steer) < 50.0);

    for (kind, count) in [("session", 300), ("loop", 1)] {
        let keys: Vec<String> = store.keys(format!("rollcall:1:{kind}:*")).unwrap();
        let bytes: u64 = redis::cmd("MEMORY").arg("USAGE").arg(&keys[0]).query(&mut store).unwrap();
        println!("A {kind} takes {bytes} bytes.");
        assert_eq!(keys.len(), count);
    }
}
