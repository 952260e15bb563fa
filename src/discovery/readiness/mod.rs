//! The readiness state machine of one server. It does no I/O and reads no clock.
//!
//! ```text
//! Idle → Connecting → (Held) → Handshaking → Listing → Serving
//!            ↑                                            │
//!            └──────────── Waiting ←── any failure ───────┘
//! ```

mod delays;
mod lists;
mod queries;
mod retry;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub use vocabulary::{Action, Input};

use self::{lists::Lists, retry::Retry};
use super::{List, policy::Policy};
use crate::report::{Failure, Stage};

/// How long a live process may take to start. Killing a cold `npx` loses its work every time.
const PATIENCE: Duration = Duration::from_secs(300);
/// A server that fails sooner than this after opening is in a crash loop, and its delays keep growing.
const STABLE_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Disabled,
    Idle,
    Connecting,
    /// Connected, and waiting to learn what the one client can do.
    Held,
    Handshaking,
    /// Still handshaking, past the deadline.
    Overdue,
    Listing,
    Serving {
        since: Instant,
    },
    Waiting,
    /// Failed, with no attempt to come.
    GivenUp,
    Stopped,
}

/// Where one server stands, and what to do next.
#[derive(Debug)]
pub struct Readiness {
    policy: Policy,
    phase: Phase,
    /// When connect and handshake have taken too long. None once that has been said.
    deadline: Option<Instant>,
    lists: Lists,
    /// Why the server is not usable. It stays through a retry, so the reason is never out of sight.
    failure: Option<Arc<Failure>>,
    busy: Option<Arc<Failure>>,
    retry: Retry,
    held: bool,
    called: bool,
    watchers: usize,
    next_refresh: Option<Instant>,
    attempts: u32,
    began: Option<Instant>,
    took: Option<Duration>,
    actions: Vec<Action>,
}

impl Readiness {
    /// An idle server. If `held`, its handshakes wait for [`Input::Released`].
    pub fn new(policy: Policy, held: bool) -> Self {
        Self {
            policy,
            phase: Phase::Idle,
            deadline: None,
            lists: Lists::default(),
            failure: None,
            busy: None,
            retry: Retry::default(),
            held,
            called: false,
            watchers: 0,
            next_refresh: None,
            attempts: 0,
            began: None,
            took: None,
            actions: Vec::new(),
        }
    }

    /// A server that is switched off.
    pub fn disabled(policy: Policy) -> Self {
        Self { phase: Phase::Disabled, ..Self::new(policy, false) }
    }

    /// A server whose entry cannot be used.
    pub fn misconfigured(policy: Policy, failure: Arc<Failure>) -> Self {
        Self { phase: Phase::GivenUp, failure: Some(failure), ..Self::new(policy, false) }
    }

    /// Takes in what happened, and says what to do about it.
    pub fn handle(&mut self, input: Input, now: Instant) -> Vec<Action> {
        use Phase::*;
        match (input, self.phase) {
            (Input::Watched(begins), _) => {
                self.watchers = if begins { self.watchers + 1 } else { self.watchers - 1 }
            }
            (_, Disabled | GivenUp | Stopped) => {}
            (Input::Stop, _) => self.close(Stopped),
            (Input::Start, Idle) => self.attempt(now),
            (Input::Connected, Connecting) if self.held => (self.phase, self.deadline) = (Held, None),
            (Input::Connected, Connecting) => self.handshake(now),
            (Input::Released, phase) => {
                self.held = false;
                if phase == Held {
                    self.handshake(now);
                }
            }
            (Input::Relaunch, Handshaking | Overdue) => {
                self.close(Idle);
                self.connect(now);
            }
            (Input::Agreed(offered), Handshaking | Overdue) => self.list_all(&offered, now),
            (Input::Listed { list, ttl }, Listing | Serving { .. }) => self.listed(list, ttl, None, now),
            (Input::ListFailed { list, failure }, Listing | Serving { .. }) => {
                self.listed(list, None, Some(failure), now)
            }
            (Input::Overdue(failure), Overdue) => self.failure = Some(failure),
            (Input::Failed { failure, retry_after }, phase) if !matches!(phase, Idle | Waiting) => {
                self.fail(failure, retry_after, now);
            }
            (Input::Busy(failure), Serving { .. }) => self.busy = failure,
            (Input::Demand, phase) => {
                self.called = true;
                match phase {
                    Idle => self.attempt(now),
                    Waiting => self.retry.on_demand = false,
                    _ => {}
                }
            }
            (Input::Stale(list), _) => self.lists[list].marked = true,
            (Input::Relist(list), Idle) if self.lists[list].marked => self.attempt(now),
            (Input::Relist(list), Serving { .. })
                if self.lists[list].is_stale(now) && !self.lists[list].fetching =>
            {
                self.list(list, now);
            }
            (Input::Refresh, phase) => {
                self.mark_all();
                if phase == Waiting {
                    self.retry.cut_short(now);
                }
            }
            (Input::Restart, _) => {
                self.close(Idle);
                self.retry = Retry::default();
                self.failure = None;
                self.called = true;
                self.attempt(now);
            }
            (Input::Rest, Serving { .. }) => self.rest(),
            _ => {}
        }
        self.catch_up(now);
        std::mem::take(&mut self.actions)
    }

    fn catch_up(&mut self, now: Instant) {
        let is_due = |deadline: &mut Instant| *deadline <= now;
        if self.deadline.take_if(is_due).is_some() {
            self.run_late(now);
        }
        for list in List::ALL {
            if self.lists[list].deadline.take_if(is_due).is_some() {
                self.actions.push(Action::Expire { stage: list.stage(), limit: self.policy.list_timeout });
            }
        }
        if self.next_attempt().is_some_and(|next| next <= now) {
            self.attempt(now);
        }
        if self.next_refresh.take_if(is_due).is_some() {
            self.next_refresh = self.policy.refresh_interval.map(|interval| now + interval);
            self.mark_all();
            self.actions.push(Action::Announce);
        }
    }

    fn run_late(&mut self, now: Instant) {
        let Policy { connect_timeout: limit, launched, persistent, .. } = self.policy;
        self.actions.push(match self.phase {
            Phase::Handshaking if launched && persistent && limit < PATIENCE => {
                (self.phase, self.deadline) = (Phase::Overdue, Some(now + PATIENCE - limit));
                Action::Investigate { limit }
            }
            Phase::Overdue => Action::Expire { stage: Stage::Handshake, limit: PATIENCE },
            Phase::Handshaking => Action::Expire { stage: Stage::Handshake, limit },
            _ => Action::Expire { stage: Stage::Connect, limit: self.policy.connect_limit() },
        });
    }

    fn attempt(&mut self, now: Instant) {
        self.attempts += 1;
        self.began = Some(now);
        self.lists = Lists::default();
        self.connect(now);
    }

    fn connect(&mut self, now: Instant) {
        (self.phase, self.deadline) = (Phase::Connecting, Some(now + self.policy.connect_limit()));
        self.actions.push(Action::Connect);
    }

    fn handshake(&mut self, now: Instant) {
        // The wait for the client, or for a turn to be launched, is not the server's doing.
        if self.phase == Phase::Held || self.policy.launched {
            self.deadline = Some(now + self.policy.connect_timeout);
        }
        self.phase = Phase::Handshaking;
        self.actions.push(Action::Handshake);
    }

    fn list_all(&mut self, offered: &[List], now: Instant) {
        (self.phase, self.deadline) = (Phase::Listing, None);
        for &list in offered {
            self.lists[list].offered = true;
            self.list(list, now);
        }
        self.advance(now);
    }

    fn list(&mut self, list: List, now: Instant) {
        self.lists[list].begin(now + self.policy.list_timeout);
        self.actions.push(Action::List(list));
    }

    fn listed(&mut self, list: List, ttl: Option<Duration>, failure: Option<Arc<Failure>>, now: Instant) {
        self.lists[list].end(ttl, failure, now);
        self.advance(now);
    }

    fn advance(&mut self, now: Instant) {
        if self.takes_calls() {
            self.failure = None;
        }
        if self.phase != Phase::Listing || self.lists.fetching().is_some() {
            return;
        }
        self.phase = Phase::Serving { since: now };
        self.took = self.began.take().map(|began| now - began);
        self.next_refresh =
            self.policy.refresh_interval.filter(|_| self.policy.persistent).map(|interval| now + interval);
        self.actions.push(Action::Opened);
        if self.policy.lazy && !self.called {
            self.rest();
        }
    }

    fn rest(&mut self) {
        self.close(Phase::Idle);
        self.retry = Retry::default();
        self.called = false;
    }

    fn fail(&mut self, failure: Arc<Failure>, retry_after: Option<Duration>, now: Instant) {
        if matches!(self.phase, Phase::Serving { since } if now - since >= STABLE_AFTER) {
            self.retry = Retry::default();
        }
        self.took = self.began.take().map(|began| now - began).or(self.took);
        self.retry.failed(&failure, retry_after, self.policy.launched, now);
        self.failure = Some(failure);
        self.close(if self.policy.persistent { Phase::Waiting } else { Phase::GivenUp });
        if self.policy.persistent {
            self.actions.push(Action::BackOff);
        }
    }

    fn close(&mut self, next: Phase) {
        self.phase = next;
        self.deadline = None;
        self.next_refresh = None;
        self.lists = Lists::default();
        self.busy = None;
        self.actions.push(Action::Close);
    }

    fn mark_all(&mut self) {
        for list in List::ALL {
            self.lists[list].marked = true;
        }
    }
}
