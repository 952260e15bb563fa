//! Six users call, loop and are steered while replicas and Valkey are killed and started again.
//!
//! `ROLLCALL_CHAOS_SECONDS` sets the length, and `ROLLCALL_CHAOS_SEED` the choices.

use std::{
    collections::{BTreeMap, HashSet},
    env, fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{cluster::*, programs::Valkey};
use crate::support::*;

/// How many identical calls a loop has. The fifth is reported.
const LOOP: usize = 9;

#[derive(Default)]
struct Account {
    answered: Vec<String>,
    /// The texts of all answers.
    heard: String,
    /// For each loop whose calls were all answered, whether the store was up all along, and its reports.
    loops: Vec<(bool, usize)>,
}

struct Storm<'a> {
    cluster: &'a Cluster,
    /// Gets an item for each call that is answered.
    progress: Feed<()>,
    /// Counts the store's kills and returns, so it is odd while the store is down.
    store_changes: RwLock<u32>,
    /// The latest harm, and how many calls each kind has cut short.
    cut_short: Mutex<(&'static str, BTreeMap<&'static str, usize>)>,
    is_over: AtomicBool,
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn no_call_runs_twice_no_steer_is_lost_and_each_loop_is_reported_once() {
    let (seconds, seed) = (setting("ROLLCALL_CHAOS_SECONDS", 10), setting("ROLLCALL_CHAOS_SEED", 1));
    let world = World::new();
    let notes = Mock::http(json!({"quiet": true, "ledger": world.path("ledger")}));
    let cluster = &Cluster::with(world, Valkey::new(true), json!({"notes": notes.entry()}), json!({}));
    let storm = &Storm {
        cluster,
        progress: Feed::default(),
        store_changes: 0.into(),
        cut_short: Mutex::default(),
        is_over: false.into(),
    };
    let eras = Era::BOTH.into_iter().cycle();
    let clients: Vec<_> = USERS.iter().zip(eras).map(|(user, era)| cluster.client(user, era)).collect();

    let (mut accounts, steers, strikes) = thread::scope(|scope| {
        let callers: Vec<_> = clients
            .iter()
            .zip(USERS)
            .map(|(client, user)| scope.spawn(move || storm.call(client, user)))
            .collect();
        let operator = scope.spawn(|| storm.steer());
        let strikes = scope.spawn(move || storm.strike(seed, Duration::from_secs(seconds))).join();
        storm.is_over.store(true, Ordering::Relaxed);
        let accounts: Vec<_> = callers.into_iter().map(|caller| caller.join().unwrap()).collect();
        (accounts, operator.join().unwrap(), strikes.unwrap())
    });

    // A steer whose receipt died with a replica, or whose claim did, comes again within seconds.
    let deadline = Instant::now() + PATIENCE;
    for (user, text) in &steers {
        while !accounts[*user].heard.contains(text) {
            assert!(Instant::now() < deadline, "{text} was acknowledged and lost");
            accounts[*user].heard += &work(&clients[*user]);
        }
    }
    let repeated =
        steers.iter().filter(|(user, text)| accounts[*user].heard.matches(text).count() > 1).count();

    let ledger = fs::read_to_string(cluster.world.path("ledger")).unwrap();
    let mut ran = HashSet::new();
    for arguments in ledger.lines().filter(|arguments| !arguments.contains("loop")) {
        assert!(ran.insert(arguments), "{arguments} ran twice");
    }
    let answered: Vec<_> = accounts.iter().flat_map(|account| &account.answered).collect();
    assert!(answered.iter().all(|arguments| ran.contains(arguments.as_str())));

    let mut loops = BTreeMap::<_, usize>::new();
    accounts.iter().flat_map(|account| &account.loops).for_each(|fate| *loops.entry(*fate).or_default() += 1);
    let cut_short = storm.cut_short.lock().1.clone();
    println!(
        "seed {seed}, {seconds} s, strikes {strikes:?}: {} calls answered, cut short {cut_short:?}",
        answered.len()
    );
    println!(
        "{} steers, {repeated} of them twice; loops by (store was up, reports): {loops:?}",
        steers.len()
    );
    assert!(!cut_short.contains_key("store"));
    assert!(!steers.is_empty() && loops.contains_key(&(true, 1)));
    assert!(loops.keys().all(|&(_, reports)| reports == 1));
    assert!(!cluster.finish().contains("panicked"));
}

impl Storm<'_> {
    fn goes_on(&self) -> bool {
        !self.is_over.load(Ordering::Relaxed)
    }

    /// Waits until `calls` more have been answered.
    fn let_pass(&self, calls: usize) {
        let before = self.progress.wait_until("nothing", |all, _| Some(all.len()));
        self.progress.wait_until("calls", |all, _| (all.len() >= before + calls).then_some(()));
    }

    fn strike(&self, seed: u64, length: Duration) -> BTreeMap<&'static str, usize> {
        let (mut random, end, mut strikes) =
            (StdRng::seed_from_u64(seed), Instant::now() + length, BTreeMap::new());
        let mut restarts = [1; 3];
        for harm in ["KILL", "KILL", "store", "TERM"].into_iter().cycle().take_while(|_| Instant::now() < end)
        {
            self.let_pass(random.random_range(20..200));
            self.cut_short.lock().0 = harm;
            if harm == "store" {
                *self.store_changes.write() += 1;
                self.cluster.valkey.kill();
                (0..3).for_each(|it| {
                    drop(self.cluster.log(it).wait_nth(restarts[it], "", |it| it.contains("is down")))
                });
                self.let_pass(random.random_range(20..200));
                self.cluster.valkey.start();
                restarts = restarts.map(|count| count + 1);
                (0..3).for_each(|it| {
                    drop(self.cluster.log(it).wait_nth(restarts[it], "", |it| it.contains("joined")))
                });
                *self.store_changes.write() += 1;
            } else {
                let replica = self.cluster.home_of(USERS[random.random_range(0..USERS.len())]);
                self.cluster.end(replica, harm);
                self.let_pass(random.random_range(20..200));
                self.cluster.start(replica);
                restarts[replica] = 1;
            }
            *strikes.entry(harm).or_default() += 1;
        }
        strikes
    }

    /// The steers that were acknowledged, each with its user's place in `USERS`.
    fn steer(&self) -> Vec<(usize, String)> {
        let attempts =
            (0..).take_while(|_| self.goes_on()).map(|n| (n % USERS.len(), format!("<steer {n}>")));
        let is_acknowledged = |(user, text): &(usize, String)| {
            self.cluster.operate(&["steer", &format!("{}/work", USERS[*user]), text]).code == 0
        };
        attempts.filter(is_acknowledged).collect()
    }

    fn call(&self, client: &Client, user: &str) -> Account {
        let mut account = Account::default();
        // A report in an answer that was lost comes with a later answer, perhaps in a later loop.
        let mut may_come_late = 0;
        for round in (0..).take_while(|_| self.goes_on()) {
            for step in 0..10 {
                let arguments = json!({"round": round, "step": step, "user": user});
                if self.send(client, &arguments, &mut account).is_some() {
                    account.answered.push(arguments.to_string());
                }
            }
            let (changes, arguments) = (*self.store_changes.read(), json!({"loop": round}));
            let answers: Vec<_> = (0..LOOP).map(|_| self.send(client, &arguments, &mut account)).collect();
            let Some(answers) = answers.into_iter().collect::<Option<Vec<_>>>() else {
                may_come_late += 1;
                continue;
            };
            let reports = answers.iter().filter(|text| text.contains(" times")).count();
            let late = reports.saturating_sub(1).min(may_come_late);
            may_come_late -= late;
            account.loops.push((changes % 2 == 0 && changes == *self.store_changes.read(), reports - late));
        }
        account
    }

    /// The answer's text, or none if a replica died with the call. A session must never be lost.
    fn send(&self, client: &Client, arguments: &Value, account: &mut Account) -> Option<String> {
        let (_, call) = client.compose("tools/call", json!({"name": "notes__echo", "arguments": arguments}));
        let url = format!("{}?session=work", self.cluster.url());
        let answer = http("POST", &url, &client.headers_for(&call), call.to_string());
        assert!(matches!(answer.status, 200 | 502), "{answer:?}");
        let response = serde_json::from_str::<Value>(&answer.body).unwrap_or_default();
        if response["result"]["structuredContent"].is_null() {
            assert!(response.is_null() || text_of(&response).contains("have run"), "{answer:?}");
            let (harm, counts) = &mut *self.cut_short.lock();
            *counts.entry(harm).or_default() += 1;
            return None;
        }
        self.progress.push(());
        let text = text_of(&response);
        if text.contains("<steer") {
            account.heard += &text;
        }
        Some(text)
    }
}
