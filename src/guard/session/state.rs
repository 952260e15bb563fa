//! What is known of one session, and the life of its runs.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use smallvec::SmallVec;

use super::identity::KeyedBy;
use crate::{
    config::GuardSettings,
    guard::{
        detect::{Compactions, Entry, Ledger, Observed, Ring, Signals, Streak},
        request::{ConnectionKey, bounded},
    },
    report::api,
};

/// Notices that may wait for a result that can carry them.
const NOTICES: usize = 8;

#[derive(Clone)]
pub struct Session {
    pub keyed_by: KeyedBy,
    pub client: Box<str>,
    pub ring: Ring,
    pub ledger: Ledger,
    pub compactions: Compactions,
    pub handover: Option<Handover>,
    pub in_flight: u32,
    /// When it last did any work.
    pub active: Instant,
    /// The failures of servers that its hooks have reported, hashed.
    pub told: Vec<u64>,
    run: Option<Run>,
    /// A run has closed since the store last looked.
    run_closed: bool,
    notices: Vec<Notice>,
    /// The servers that it has called, hashed, and the connection that it last called over.
    servers: SmallVec<[u64; 2]>,
    connection: Option<ConnectionKey>,
}

/// One stretch of a session's work: a user's turn, where that can be seen.
#[derive(Clone, Copy)]
pub struct Run {
    pub id: RunId,
    pub opened: Instant,
    turn: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct RunId(pub u32);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "run-{:08x}", self.0)
    }
}

/// A handover that is due.
#[derive(Clone, Copy)]
pub struct Handover {
    /// Only a call that began after this many compactions may carry it. An earlier call's result
    /// would go into the context that is about to be lost.
    pub from_epoch: u32,
}

#[derive(Clone)]
pub struct Notice {
    pub text: Arc<str>,
    /// Only a result from this server carries it.
    pub server: Option<u64>,
    /// It has stood in a result's text, which its client may not have read.
    pub was_in_text: bool,
}

/// What a session has done. It is cheap to take under the lock, and is redacted outside it.
pub struct Account {
    total: u32,
    calls: Vec<Entry>,
    streaks: Vec<Streak>,
    pub signals: Signals,
}

impl Account {
    pub fn report(&self, now: Instant) -> api::SessionLedger {
        let streak = |streak: &Streak| api::SessionStreak {
            server: streak.called.server(),
            tool: streak.called.tool(),
            count: streak.count,
            seconds: streak.span.as_secs_f64(),
            varied_arguments: streak.varied_arguments,
        };
        api::SessionLedger {
            total: self.total,
            calls: self.calls.iter().map(|entry| entry.report(now)).collect(),
            streaks: self.streaks.iter().map(streak).collect(),
        }
    }
}

impl Session {
    pub fn new(keyed_by: KeyedBy, now: Instant) -> Self {
        Self {
            keyed_by,
            client: Box::default(),
            ring: Ring::default(),
            ledger: Ledger::default(),
            compactions: Compactions::default(),
            handover: None,
            in_flight: 0,
            active: now,
            told: Vec::new(),
            run: None,
            run_closed: false,
            notices: Vec::new(),
            servers: SmallVec::new(),
            connection: None,
        }
    }

    pub fn run(&self) -> Option<Run> {
        self.run
    }

    /// Notes who is calling what.
    pub fn meet(&mut self, client: &str, server: u64, connection: Option<&ConnectionKey>) {
        if !client.is_empty() && *self.client != *client {
            self.client = bounded(client).into();
        }
        if !self.servers.contains(&server) {
            self.servers.push(server);
        }
        if self.connection.as_ref() != connection {
            self.connection = connection.cloned();
        }
    }

    /// Notes work, which opens a run if none is open or `turn` is a new one.
    pub fn work(&mut self, turn: Option<u64>, mint: impl FnOnce() -> RunId, now: Instant) {
        if self.run.and_then(|run| run.turn).zip(turn).is_some_and(|(known, turn)| known != turn) {
            self.close_run();
        }
        let run = self.run.get_or_insert_with(|| Run { id: mint(), opened: now, turn });
        run.turn = run.turn.or(turn);
        self.active = self.active.max(now);
    }

    /// Notes work that an earlier gateway saw in `run`.
    pub fn resume(&mut self, client: &str, run: RunId, at: Instant) {
        if self.run.is_none_or(|open| open.id != run) {
            self.run = Some(Run { id: run, opened: at, turn: None });
        }
        self.client = bounded(client).into();
        self.active = self.active.max(at);
    }

    /// Takes in the calls of a session that has turned out to be a part of this one.
    pub fn absorb(&mut self, other: Self) {
        self.ring.absorb(other.ring);
        self.ledger.absorb(other.ledger);
        self.active = self.active.max(other.active);
    }

    pub fn close_run(&mut self) {
        self.run_closed |= self.run.take().is_some();
    }

    /// Whether a run has closed since this was last asked.
    pub fn take_run_closed(&mut self) -> bool {
        std::mem::take(&mut self.run_closed)
    }

    /// How much longer the session may stay quiet before it expires.
    pub fn time_to_live(&self, ttl: Duration, now: Instant) -> Duration {
        if self.in_flight > 0 { ttl } else { ttl.saturating_sub(now.duration_since(self.active)) }
    }

    /// Once the TTL has passed, closes the run and forgets its loops. The ledger and the compactions stay.
    pub fn expire(&mut self, ttl: Duration, now: Instant) {
        if self.time_to_live(ttl, now).is_zero() {
            self.close_run();
            self.ring = Ring::default();
            self.notices.retain(|notice| notice.server.is_some());
        }
    }

    pub fn observe(&mut self, signals: Signals) -> Observed {
        let observed = self.compactions.observe(signals);
        if observed.compaction.is_some() {
            self.handover = Some(Handover { from_epoch: 0 });
        }
        observed
    }

    /// Queues a notice about `server`, in place of any earlier one, if the session has called it.
    pub fn tell(&mut self, server: u64, connection: Option<&ConnectionKey>, text: &Arc<str>) {
        if self.servers.contains(&server)
            && connection.is_none_or(|key| self.connection.as_ref() == Some(key))
        {
            self.notices.retain(|notice| notice.server != Some(server));
            self.keep(Notice { text: text.clone(), server: Some(server), was_in_text: false });
        }
    }

    /// Keeps a notice for the next result that can carry it.
    pub fn keep(&mut self, notice: Notice) {
        self.notices.retain(|kept| kept.text != notice.text);
        if self.notices.len() == NOTICES {
            self.notices.remove(0);
        }
        self.notices.push(notice);
    }

    /// Takes the notices for which `is_carried` holds, oldest first.
    pub fn take_notices(&mut self, mut is_carried: impl FnMut(&Notice) -> bool) -> Vec<Notice> {
        self.notices.extract_if(.., |notice| is_carried(notice)).collect()
    }

    pub fn account(&self, now: Instant, rules: &GuardSettings) -> Account {
        self.account_of_latest(usize::MAX, now, rules)
    }

    pub fn account_of_latest(&self, calls: usize, now: Instant, rules: &GuardSettings) -> Account {
        Account {
            total: self.ledger.total(),
            calls: self.ledger.latest(calls),
            streaks: self.ring.streaks(now, rules),
            signals: self.compactions.latest(),
        }
    }
}
