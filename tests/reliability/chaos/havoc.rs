//! The servers, and what is done to them.

use std::{collections::BTreeMap, thread, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::{Pid, Signal, kill_process};

use super::SERVERS;
use crate::support::*;

/// The first servers listen on HTTP; the gateway launches the rest.
const REMOTE: usize = 5;

pub struct Fleet<'a> {
    /// How often each kind of harm was done.
    pub strikes: BTreeMap<&'static str, usize>,
    world: &'a World,
    mocks: Vec<Mock>,
    /// The config's `mcpServers`.
    servers: Value,
    random: StdRng,
}

impl<'a> Fleet<'a> {
    pub fn new(world: &'a World, seed: u64) -> Self {
        let mock = |n: usize| {
            let era = ["old", "new"][n % 2];
            let behaviour = json!({"era": era, "sse": n.is_multiple_of(3), "quiet": true, "ledger": world.path("ledger")});
            if n < REMOTE { Mock::http(behaviour) } else { Mock::stdio(behaviour) }
        };
        let mocks = (0..SERVERS).map(mock).collect();
        let mut fleet = Self {
            strikes: BTreeMap::new(),
            world,
            mocks,
            servers: json!({}),
            random: StdRng::seed_from_u64(seed),
        };
        (0..SERVERS).for_each(|n| fleet.configure(n, Some(0)));
        fleet
    }

    /// Harms one server, and pauses.
    pub fn strike(&mut self) {
        let n = self.random.random_range(0..SERVERS);
        let pause = Duration::from_millis(self.random.random_range(20..400));
        let kind = match self.random.random_range(0..20) {
            0..5 if n < REMOTE => {
                self.mocks[n].start();
                "killed"
            }
            0..5 => {
                self.signal(n, Signal::KILL);
                "killed"
            }
            5 if n >= REMOTE => {
                self.signal(n, Signal::STOP);
                "frozen for good"
            }
            5..9 => {
                self.signal(n, Signal::STOP);
                thread::sleep(pause / 2);
                self.signal(n, Signal::CONT);
                "frozen and thawed"
            }
            9..12 if n < REMOTE => {
                self.mocks[n].set(json!({"epoch": self.random.random::<u32>()}));
                "made to forget its sessions"
            }
            9..14 => {
                // It fails for a server that is out of the config just now.
                self.world.run(&["restart", &format!("s{n}")]);
                "restarted"
            }
            14 => {
                self.configure(n, None);
                thread::sleep(pause);
                self.configure(n, Some(0));
                "removed and added"
            }
            _ => {
                let version = self.random.random();
                self.configure(n, Some(version));
                "reconfigured"
            }
        };
        *self.strikes.entry(kind).or_default() += 1;
        thread::sleep(pause);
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
        self.mocks[REMOTE..].iter().for_each(Mock::wait_all_exited);
    }

    /// Gives server `n` an entry that differs by `version`, or none.
    fn configure(&mut self, n: usize, version: Option<u16>) {
        let servers = self.servers.as_object_mut().unwrap();
        let key = if n < REMOTE { "headers" } else { "env" };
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

    /// Signals the server's latest process, if it still runs.
    fn signal(&self, n: usize, signal: Signal) {
        let journal = self.mocks[n].journal.all();
        let latest =
            journal.iter().rev().find(|entry| entry["event"] == "started").map(|entry| &entry["pid"]);
        let running = latest.filter(|&pid| {
            !journal
                .iter()
                .rev()
                .take_while(|entry| entry["event"] != "started")
                .any(|entry| entry["event"] == "exited" && entry["pid"] == *pid)
        });
        if let Some(pid) = running.and_then(|pid| Pid::from_raw(pid.as_i64()?.try_into().ok()?)) {
            // The gateway may have ended it this instant.
            let _ = kill_process(pid, signal);
        }
    }
}
