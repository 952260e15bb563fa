//! Many writers, damage, a disk that refuses, and the bounds.

use std::{
    fs::File,
    path::PathBuf,
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::{calls, quit, support::*, wrap};

const DAY: Duration = Duration::from_secs(24 * 3600);

fn line(age: Duration, tool: &str) -> String {
    let time = (SystemTime::now() - age).duration_since(UNIX_EPOCH).unwrap().as_millis();
    format!("{time}\t1500\tok\t10\ta\t{tool}\t\t\t\t\t\n")
}

fn store(world: &World, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    world.write(format!("state/rollcall/history/calls/{name}"), contents)
}

#[cfg(unix)]
#[test]
fn fifty_writers_lose_nothing_though_others_are_killed() {
    let (world, mock) = (World::new(), Mock::stdio(json!({"quiet": true})));
    thread::scope(|scope| {
        for writer in 0..55 {
            let (world, mock) = (&world, &mock);
            scope.spawn(move || {
                let (wrapper, client) = wrap(world, if writer < 50 { "quits" } else { "killed" }, mock);
                for _ in 0..10 {
                    client.call("echo", json!({}));
                }
                if writer < 50 { drop(quit(wrapper)) } else { wrapper.signal("KILL") }
            });
        }
    });
    let listing = world.run(&["calls", "--server", "quits", "--json"]).ok().json();
    assert_eq!((listing["calls"].as_array().unwrap().len(), &listing["warnings"]), (500, &json!([])));
}

#[test]
fn damage_costs_its_own_lines_and_is_named() {
    let world = World::new();
    let whole = |tool: &str| line(Duration::ZERO, tool).into_bytes();
    store(
        &world,
        "damaged.v1.tsv",
        [whole("before"), b"\xff\0 junk\n".into(), whole("after\x1b[2J")].concat(),
    );
    store(&world, "torn.v1.tsv", [&whole("last")[..], &whole("torn")[..30]].concat());
    store(&world, "newer.v2.tsv", whole("newer"));
    let Output { stdout, stderr, .. } = world.run(&["calls"]).ok();
    assert!(stdout.lines().count() == 3 && !stdout.contains('\x1b'), "{stdout}");
    assert_mentions(&stderr, &["damaged.v1.tsv: damaged lines are left out: 1", "newer.v2.tsv: its format"]);
    assert!(!stderr.contains("torn"), "{stderr}");
}

#[test]
fn a_history_that_cannot_be_written_costs_no_call() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.write("state/rollcall/history", "in the way");
    let (wrapper, client) = wrap(&world, "a", &mock);
    for _ in 0..3 {
        assert_eq!(text_of(&client.call("echo", json!({}))), "{}");
    }
    assert_eq!(quit(wrapper).stderr.matches("the history cannot be written").count(), 1);
}

#[test]
fn the_oldest_files_go_once_there_is_too_much_or_they_are_too_old() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let aged = |name: &str, days: u32, bytes: Option<u64>| {
        let path = store(&world, &format!("{name}.v1.tsv"), line(DAY * days, name));
        let file = File::options().write(true).open(&path).unwrap();
        bytes.into_iter().for_each(|bytes| file.set_len(bytes).unwrap());
        file.set_modified(SystemTime::now() - DAY * days).unwrap();
        path
    };
    let prune = || {
        let (wrapper, client) = wrap(&world, "a", &mock);
        client.call("echo", json!({}));
        quit(wrapper);
    };
    let (recent, expired) = (aged("recent", 1, None), aged("expired", 31, None));
    assert_eq!([&[][..], &["--since", "2h"]].map(|flags| calls(&world, flags).len()), [1, 0]);
    prune();
    assert!(recent.exists() && !expired.exists());
    let large = [aged("large", 2, Some(200 << 20)), aged("larger", 3, Some(200 << 20))];
    prune();
    assert_eq!([&recent, &large[0], &large[1]].map(|file| file.exists()), [true, true, false]);
}
