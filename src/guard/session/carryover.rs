//! Sessions that outlast their gateway, for agents that start a new one for each call.
//!
//! A gateway on stdio cannot know whether its first call will be its last, so it adds that call to
//! a file, which the agent's next gateway replays. A second call shows that the file is not needed.

use std::{
    env,
    fs::File,
    io,
    path::PathBuf,
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    identity::{KeyedBy, SessionId},
    state::{RunId, Session},
};
use crate::{
    config::GuardSettings,
    guard::{
        detect::{Called, Ending, Signals, fingerprint},
        request::ConnectionKey,
        stored,
    },
    os::lineage,
    state::{self, StateDir, VersionedFile},
};

/// Enough to fill a ledger, and a ring of any likely size.
const KEPT_CALLS: usize = 64;

/// The file of one agent and one command line, named `AGENT.COMMAND.json`.
pub struct Carryover {
    path: PathBuf,
    agent: String,
    /// How many of the file's calls, dropped ones included, have been handed out.
    read: AtomicU32,
}

#[derive(Default, Serialize, Deserialize)]
struct Log {
    /// Earlier calls that have made room.
    dropped: u32,
    calls: Vec<CarriedCall>,
}

/// One finished call, with its secrets masked.
#[derive(Serialize, Deserialize)]
pub struct CarriedCall {
    pub session: SessionId,
    pub keyed_by: KeyedBy,
    pub client: String,
    pub run: RunId,
    pub called: Called,
    pub ending: Ending,
    /// None for a call that never counts towards a streak.
    pub fingerprint: Option<u64>,
    pub signals: Signals,
    pub unix_millis: i64,
    /// The key of the gateway's process.
    pub gateway: String,
    /// Calls before this one that the file no longer holds.
    #[serde(skip)]
    pub dropped_before: u32,
}

impl Carryover {
    /// An agent's gateways for other servers have other arguments, and so other files.
    pub fn of_this_command(state: &StateDir, agent: &ConnectionKey) -> Self {
        let command = fingerprint::of_text(&format!("{:?}", env::args_os().skip(1).collect::<Vec<_>>()));
        Self::named(state, &format!("{}.{command:016x}", agent.0))
    }

    /// Every agent's files. Blocks, as all that follows does.
    pub fn all(state: &StateDir) -> io::Result<Vec<Self>> {
        Ok(stored::names_in(&folder(state))?.iter().map(|name| Self::named(state, name)).collect())
    }

    fn named(state: &StateDir, name: &str) -> Self {
        let agent = name.split('.').next().unwrap_or_default().into();
        Self { path: folder(state).join(format!("{name}.json")), agent, read: AtomicU32::new(0) }
    }

    pub fn agent_is_alive(&self) -> bool {
        lineage::is_alive(&self.agent)
    }

    /// Whether the agent runs and no gateway that made one of these calls does.
    pub fn is_between_gateways(&self) -> bool {
        let log = || stored::load::<Log>(&self.path).ok().flatten();
        self.agent_is_alive()
            && log().is_some_and(|log| log.calls.iter().all(|it| !lineage::is_alive(&it.gateway)))
    }

    /// Held from the last [`unread`](Self::unread) to the [`add`](Self::add), so that gateways that run
    /// side by side count each other's calls.
    pub fn lock(&self) -> io::Result<File> {
        state::lock(&self.path.with_file_name("lock"))
    }

    /// The calls that were added since this was last asked, oldest first.
    pub fn unread(&self) -> io::Result<Vec<CarriedCall>> {
        let Log { dropped, mut calls } = stored::load(&self.path)?.unwrap_or_default();
        let read = self.read.swap(dropped.saturating_add(calls.len() as u32), Ordering::Relaxed);
        calls.drain(..calls.len().min(read.saturating_sub(dropped) as usize));
        if let Some(first) = calls.first_mut() {
            first.dropped_before = dropped.saturating_sub(read);
        }
        Ok(calls)
    }

    pub fn add(&self, call: CarriedCall) -> io::Result<()> {
        // A damaged file was reported when it was read, and is begun anew.
        let mut log: Log = stored::load(&self.path).ok().flatten().unwrap_or_default();
        log.calls.push(call);
        let excess = log.calls.drain(..log.calls.len().saturating_sub(KEPT_CALLS)).count();
        log.dropped = log.dropped.saturating_add(excess as u32);
        stored::save_unsynced(&self.path, log)
    }

    pub fn remove(&self) -> io::Result<()> {
        VersionedFile::<()>::at(&self.path).remove().map(drop)
    }
}

impl CarriedCall {
    /// When it ended, by this process's clock.
    pub fn ended(&self, now: Instant) -> Instant {
        let age = Timestamp::now().as_millisecond().saturating_sub(self.unix_millis);
        now.checked_sub(Duration::from_millis(age.try_into().unwrap_or(0))).unwrap_or(now)
    }

    /// Leaves `session` as the call did. What it set off was announced by the gateway that made it.
    pub fn replay(
        self,
        session: &mut Session,
        is_listed_elsewhere: bool,
        at: Instant,
        rules: &GuardSettings,
    ) {
        let called = self.called.into();
        session.resume(&self.client, self.run, at);
        if session.compactions.observe(self.signals).dropped {
            session.compactions.drop_answered();
        }
        if let Some(fingerprint) = self.fingerprint {
            session.ring.record(&called, fingerprint, at, rules);
        }
        if !is_listed_elsewhere {
            session.ledger.count_unlisted(self.dropped_before);
            session.ledger.record(&called, self.ending, at);
        }
    }
}

fn folder(state: &StateDir) -> PathBuf {
    state.join("sessions")
}
