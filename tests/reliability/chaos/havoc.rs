//! The servers, and what is done to them.

use std::{collections::BTreeMap, ops::Range, sync::atomic::Ordering, thread, time::Duration};

use rand::{
    RngExt, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};
use rustix::process::{Pid, Signal, kill_process};

use super::{Deadlocked, SERVERS};
use crate::support::*;

/// The servers that listen on HTTP.
const REMOTE: Range<usize> = 0..5;
/// Those of them that have sessions. The rest, like every other launched server, are stateless.
const WITH_SESSIONS: Range<usize> = 0..3;
const LAUNCHED: Range<usize> = REMOTE.end..SERVERS;
const ALL: Range<usize> = 0..SERVERS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    Kill,
    FreezeForGood,
    FreezeAndThaw,
    Deadlock,
    FloodStderrAndKill,
    ForgetSessions,
    /// It runs each call, and then answers as if the session were lost.
    RunAndBlameTheSession,
    Restart,
    RemoveAndAdd,
    Reconfigure,
}

/// One round, with the servers that each harm can be done to.
const HARMS: [(Harm, Range<usize>); 16] = [
    (Harm::Kill, REMOTE),
    (Harm::Kill, LAUNCHED),
    (Harm::FreezeForGood, LAUNCHED),
    (Harm::FreezeAndThaw, ALL),
    (Harm::FreezeAndThaw, ALL),
    (Harm::Deadlock, LAUNCHED),
    (Harm::FloodStderrAndKill, LAUNCHED),
    (Harm::ForgetSessions, WITH_SESSIONS),
    (Harm::ForgetSessions, WITH_SESSIONS),
    (Harm::ForgetSessions, WITH_SESSIONS),
    (Harm::RunAndBlameTheSession, WITH_SESSIONS),
    (Harm::RunAndBlameTheSession, REMOTE),
    (Harm::Restart, ALL),
    (Harm::RemoveAndAdd, ALL),
    (Harm::Reconfigure, ALL),
    (Harm::Reconfigure, ALL),
];

/// How servers say that a session is gone, or only seem to.
const SESSION_WORDINGS: [(u16, &str); 8] = [
    (404, ""),
    (404, "Session not found"),
    (404, r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32001,"message":"Session s1 not found"}}"#),
    (404, r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32001,"message":"Sitzung abgelaufen"}}"#),
    (400, r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No valid session ID provided"}}"#),
    (400, r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32000,"message":"charged, but session expired"}}"#),
    (400, r#"{"error":"Server not initialized"}"#),
    (400, "Unknown stream"),
];

pub struct Fleet<'a> {
    /// How often each kind of harm was done.
    pub strikes: BTreeMap<Harm, usize>,
    world: &'a World,
    deadlocked: &'a Deadlocked,
    mocks: Vec<Mock>,
    /// The config's `mcpServers`.
    servers: Value,
    random: StdRng,
}

impl<'a> Fleet<'a> {
    pub fn new(world: &'a World, deadlocked: &'a Deadlocked, seed: u64) -> Self {
        let mock = |n: usize| {
            let era = if WITH_SESSIONS.contains(&n) || (LAUNCHED.contains(&n) && n.is_multiple_of(2)) {
                "old"
            } else {
                "new"
            };
            let behaviour = json!({"era": era, "sse": n.is_multiple_of(3), "quiet": true, "ledger": world.path("ledger")});
            if REMOTE.contains(&n) { Mock::http(behaviour) } else { Mock::stdio(behaviour) }
        };
        let mocks = (0..SERVERS).map(mock).collect();
        let mut fleet = Self {
            strikes: BTreeMap::new(),
            world,
            deadlocked,
            mocks,
            servers: json!({}),
            random: StdRng::seed_from_u64(seed),
        };
        (0..SERVERS).for_each(|n| fleet.configure(n, Some(0)));
        fleet
    }

    /// Does each harm once, in a random order and to a random server, with pauses between.
    pub fn do_each_harm(&mut self) {
        let mut harms = HARMS;
        harms.shuffle(&mut self.random);
        for (harm, servers) in harms {
            let n = self.random.random_range(servers);
            let pause = Duration::from_millis(self.random.random_range(20..400));
            self.strike(harm, n, pause);
            *self.strikes.entry(harm).or_default() += 1;
            thread::sleep(pause);
        }
    }

    fn strike(&mut self, harm: Harm, n: usize, pause: Duration) {
        match harm {
            Harm::Kill if REMOTE.contains(&n) => self.mocks[n].start(),
            Harm::Kill => self.signal(n, Signal::KILL),
            Harm::FreezeForGood => self.signal(n, Signal::STOP),
            Harm::FreezeAndThaw => {
                self.signal(n, Signal::STOP);
                thread::sleep(pause / 2);
                self.signal(n, Signal::CONT);
            }
            Harm::Deadlock => {
                let Some(pid) = self.running(n) else { return };
                self.deadlocked[n].store(true, Ordering::Relaxed);
                self.mocks[n].set(json!({"deadlocked": pid}));
                // Clients give up and call again all the while, and the gateway must still end the process.
                self.mocks[n].wait_exited(pid);
                self.mocks[n].set(json!({"deadlocked": null}));
                self.deadlocked[n].store(false, Ordering::Relaxed);
            }
            Harm::FloodStderrAndKill => {
                self.mocks[n].set(json!({"noise": 200}));
                thread::sleep(pause);
                self.signal(n, Signal::KILL);
                self.mocks[n].set(json!({"noise": 0}));
            }
            Harm::ForgetSessions => {
                let (epoch, wording) =
                    (self.random.random::<u32>(), SESSION_WORDINGS.choose(&mut self.random));
                self.mocks[n].set(json!({"epoch": epoch, "session_lost": wording}));
            }
            Harm::RunAndBlameTheSession => {
                self.mocks[n].set(json!({"refuse_after_running": SESSION_WORDINGS.choose(&mut self.random)}));
                thread::sleep(pause);
                self.mocks[n].set(json!({"refuse_after_running": null}));
            }
            // It fails for a server that the gateway has not read back into its roster yet.
            Harm::Restart => drop(self.world.run(&["restart", &format!("s{n}")])),
            Harm::RemoveAndAdd => {
                self.configure(n, None);
                thread::sleep(pause);
                self.configure(n, Some(0));
            }
            Harm::Reconfigure => {
                let version = self.random.random();
                self.configure(n, Some(version));
            }
        }
    }

    /// Brings every server to the same point: freshly connected, and ready.
    pub fn settle(&mut self) {
        let version = self.random.random();
        (0..SERVERS).for_each(|n| self.configure(n, Some(version)));
        // A server that only this version of the config has shows when the gateway has read it.
        let marker = format!("v{version}");
        self.servers[&marker] = json!({"command": "true", "disabled": true});
        self.write();
        self.servers.as_object_mut().unwrap().remove(&marker);
        crate::usage::eventually("the reload", || self.world.run(&["status"]).stdout.contains(&marker));
        self.world.run(&["wait", "--timeout", "50s"]).ok();
    }

    pub fn wait_for_launched_to_exit(&self) {
        self.mocks[LAUNCHED].iter().for_each(Mock::wait_all_exited);
    }

    /// Gives server `n` an entry that differs by `version`, or none.
    fn configure(&mut self, n: usize, version: Option<u16>) {
        let servers = self.servers.as_object_mut().unwrap();
        let key = if REMOTE.contains(&n) { "headers" } else { "env" };
        match version {
            Some(version) => servers.insert(
                format!("s{n}"),
                self.mocks[n].entry_with(json!({key: {"Version": version.to_string()}})),
            ),
            None => servers.remove(&format!("s{n}")),
        };
        self.write();
    }

    fn write(&self) {
        let settings =
            json!({"heartbeatInterval": "300ms", "heartbeatTimeout": "700ms", "drainTimeout": "1s"});
        self.world.config(json!({"mcpServers": self.servers, "rollcall": settings}));
    }

    /// The server's latest process, if it still runs.
    fn running(&self, n: usize) -> Option<u32> {
        let journal = self.mocks[n].journal.all();
        let started = journal.iter().rposition(|entry| entry["event"] == "started")?;
        let pid = &journal[started]["pid"];
        let has_exited =
            journal[started..].iter().any(|entry| entry["event"] == "exited" && entry["pid"] == *pid);
        pid.as_u64().filter(|_| !has_exited)?.try_into().ok()
    }

    fn signal(&self, n: usize, signal: Signal) {
        if let Some(pid) = self.running(n).and_then(|pid| Pid::from_raw(pid.try_into().ok()?)) {
            // The gateway may have ended it this instant.
            let _ = kill_process(pid, signal);
        }
    }
}
