//! The readiness state machine of one server. It does no I/O and reads no clock.
//!
//! ```text
//! Idle → Connecting → (Held) → Handshaking → Listing → Serving
//!            ↑                                            │
//!            └──────────── Waiting ←── any failure ───────┘
//! ```

mod deadline;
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

use self::{
    deadline::{Deadline, Passed},
    lists::Lists,
    retry::Retry,
};
pub use self::{
    delays::Delays,
    vocabulary::{Action, Input, Trouble},
};
use super::{List, policy::Policy};
use crate::report::{Failure, Stage};

/// A server that fails sooner than this after opening is in a crash loop, and its delays keep growing.
const STABLE_AFTER: Duration = Duration::from_secs(10);
/// A server that was up counts as restarting until an attempt fails this long after it fell, or none is due.
const RESTART_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Disabled,
    Idle,
    Connecting,
    /// Connected, and waiting for the [`Hold`] to end.
    Held,
    Handshaking,
    Listing,
    Serving {
        since: Instant,
    },
    Waiting,
    /// Failed, with no attempt to come.
    GivenUp,
    Stopped,
}

/// What the first handshake waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Hold {
    /// To learn what the client can do.
    ForClient,
    /// For the stored lists, which must not land on top of the server's own.
    ForCache,
}

/// Where one server stands, and what to do next.
#[derive(Debug)]
pub struct Readiness {
    policy: Policy,
    phase: Phase,
    hold: Option<Hold>,
    /// Of connect and handshake.
    deadline: Deadline,
    lists: Lists,
    /// Why the server is not usable. It stays through a retry, so the reason is never out of sight.
    failure: Option<Arc<Failure>>,
    /// By [`Trouble`].
    troubles: [Option<Arc<Failure>>; 3],
    retry: Retry,
    /// No attempt has failed, and no open connection has ended.
    is_first_attempt: bool,
    /// When the server failed after being up, for as long as it counts as restarting.
    fell: Option<Instant>,
    /// A call has wanted the server since it last rested.
    called: bool,
    watchers: usize,
    next_refresh: Option<Instant>,
    attempts: u32,
    began: Option<Instant>,
    took: Option<Duration>,
    actions: Vec<Action>,
}

impl Readiness {
    /// An idle server, whose handshake waits for [`Input::Declared`].
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            phase: Phase::Idle,
            hold: Some(Hold::ForClient),
            deadline: Deadline::default(),
            lists: Lists::default(),
            failure: None,
            troubles: Default::default(),
            retry: Retry::default(),
            is_first_attempt: true,
            fell: None,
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
        Self { phase: Phase::Disabled, ..Self::new(policy) }
    }

    /// A server whose entry cannot be used.
    pub fn misconfigured(policy: Policy, failure: Arc<Failure>) -> Self {
        Self { phase: Phase::GivenUp, failure: Some(failure), ..Self::new(policy) }
    }

    /// Takes in what happened, and says what to do about it.
    pub fn handle(&mut self, input: Input, now: Instant) -> Vec<Action> {
        use Phase::*;
        match (input, self.phase) {
            (Input::Watched(begins), _) => {
                self.watchers = if begins { self.watchers + 1 } else { self.watchers - 1 }
            }
            (_, Disabled | GivenUp | Stopped) => {}
            (Input::Stop, _) => self.close(Stopped, Action::Close),
            (Input::Start, Idle) => self.attempt(now),
            (Input::Declared, _) if self.hold.is_some() => {
                self.hold = Some(Hold::ForCache);
                self.actions.push(Action::Recall);
            }
            (Input::Released, phase) => {
                self.hold = None;
                if phase == Held {
                    self.handshake(now);
                }
            }
            (Input::Launching, Connecting) => {
                (self.began, self.deadline) = (Some(now), Deadline::start(self.policy.launch(), now));
            }
            (Input::Starved(time), _) => {
                self.deadline.postpone(time);
                for list in List::ALL {
                    self.lists[list].deadline.postpone(time);
                }
            }
            (Input::Connected, Connecting) if self.hold.is_some() => {
                (self.phase, self.deadline) = (Held, Deadline::default());
            }
            (Input::Connected, Connecting) => self.handshake(now),
            (Input::Relaunch, Handshaking) => {
                self.close(Idle, Action::Close);
                self.connect(now);
            }
            (Input::Agreed(offered), Handshaking) => self.list_all(&offered, now),
            (Input::Listed { list, ttl }, Listing | Serving { .. }) => self.listed(list, ttl, None, now),
            (Input::ListFailed { list, failure }, Listing | Serving { .. }) => {
                self.listed(list, None, Some(failure), now)
            }
            (Input::Overdue(failure), _) => self.overdue(failure, now),
            (Input::Failed { failure, retry_after }, phase) if !matches!(phase, Idle | Waiting) => {
                self.fail(failure, retry_after, now);
            }
            (Input::Troubled(trouble, failure), _) if self.troubles[trouble as usize] != failure => {
                self.troubles[trouble as usize] = failure;
            }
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
            (Input::Restart, _) => self.restart(Action::Close, now),
            (Input::Renegotiate, Handshaking | Listing | Serving { .. }) => self.restart(Action::Drain, now),
            (Input::Displaced, Held | Handshaking | Listing | Serving { .. }) => {
                let called = self.called;
                self.restart(Action::Drain, now);
                self.called = called;
            }
            (Input::Reconfigured(policy), _) => self.reconfigure(policy, now),
            (Input::Rest, Serving { .. }) => self.rest(),
            _ => {}
        }
        self.catch_up(now);
        std::mem::take(&mut self.actions)
    }

    /// Acts on the deadlines that have passed.
    fn catch_up(&mut self, now: Instant) {
        let action = |stage, passed| match passed {
            Passed::Overdue(limit) => Action::Investigate { stage, limit },
            Passed::Expired(limit) => Action::Expire { stage, limit },
        };
        let stage = if self.phase == Phase::Connecting { Stage::Connect } else { Stage::Handshake };
        self.actions.extend(self.deadline.passed(now).map(|passed| action(stage, passed)));
        for list in List::ALL {
            let passed = self.lists[list].deadline.passed(now);
            self.actions.extend(passed.map(|passed| action(list.stage(), passed)));
        }
        if self.next_attempt().is_some_and(|next| next <= now) {
            self.attempt(now);
        }
        if self.next_refresh.is_some_and(|next| next <= now) {
            self.schedule_refresh(now);
            self.mark_all();
            self.actions.push(Action::Announce);
        }
    }

    fn attempt(&mut self, now: Instant) {
        self.attempts += 1;
        self.began = Some(now);
        self.lists = Lists::default();
        self.connect(now);
    }

    fn connect(&mut self, now: Instant) {
        self.phase = Phase::Connecting;
        // A process's time runs only from its turn to be launched.
        if !self.policy.launched {
            self.deadline = Deadline::start(self.policy.connect, now);
        }
        self.actions.push(Action::Connect);
    }

    fn handshake(&mut self, now: Instant) {
        // Neither the hold nor the launch was the server's doing.
        if self.phase == Phase::Held || self.policy.launched {
            self.deadline = Deadline::start(self.policy.connect, now);
        }
        self.phase = Phase::Handshaking;
        self.actions.push(Action::Handshake);
    }

    /// Reports a late stage, unless it has ended while the reason was looked for.
    fn overdue(&mut self, failure: Arc<Failure>, now: Instant) {
        match List::ALL.into_iter().find(|list| list.stage() == failure.stage) {
            Some(list) if self.lists[list].deadline.is_overdue() => {
                self.lists[list].failure = Some(failure);
                self.advance(now);
            }
            None if self.stage() == Some(failure.stage) => {
                self.deadline.mark_overdue();
                (self.failure, self.fell) = (Some(failure), None);
            }
            _ => {}
        }
    }

    fn list_all(&mut self, offered: &[List], now: Instant) {
        (self.phase, self.deadline) = (Phase::Listing, Deadline::default());
        for &list in offered {
            self.lists[list].offered = true;
            self.list(list, now);
        }
        self.advance(now);
    }

    fn list(&mut self, list: List, now: Instant) {
        self.lists[list].begin(Deadline::start(self.policy.list, now));
        self.actions.push(Action::List(list));
    }

    fn listed(&mut self, list: List, ttl: Option<Duration>, failure: Option<Arc<Failure>>, now: Instant) {
        self.lists[list].end(ttl, failure, now);
        self.advance(now);
    }

    fn advance(&mut self, now: Instant) {
        if self.takes_calls() {
            (self.failure, self.fell) = (None, None);
        }
        if self.phase != Phase::Listing || self.lists.fetching().is_some() {
            return;
        }
        self.phase = Phase::Serving { since: now };
        self.took = self.began.take().map(|began| now - began);
        self.schedule_refresh(now);
        self.actions.push(Action::Opened);
        if self.policy.lazy && !self.called && !List::ALL.into_iter().any(|list| self.lists[list].fetching) {
            self.rest();
        } else if self.policy.idle_timeout.is_some() {
            self.actions.push(Action::WatchIdle(self.policy.idle_timeout));
        }
    }

    fn reconfigure(&mut self, policy: Policy, now: Instant) {
        let old = std::mem::replace(&mut self.policy, policy);
        match self.phase {
            Phase::Idle if old.lazy && !policy.lazy => self.attempt(now),
            Phase::Serving { .. } => {
                if old.refresh_interval != policy.refresh_interval {
                    self.schedule_refresh(now);
                }
                if old.idle_timeout != policy.idle_timeout {
                    self.actions.push(Action::WatchIdle(policy.idle_timeout));
                }
            }
            // The edit may be meant to mend the failure, as a longer timeout is.
            Phase::Waiting if old != policy => self.retry.cut_short(now),
            _ => {}
        }
    }

    fn restart(&mut self, how: Action, now: Instant) {
        self.close(Phase::Idle, how);
        self.retry = Retry::default();
        (self.failure, self.fell) = (None, None);
        self.called = true;
        self.attempt(now);
    }

    fn rest(&mut self) {
        self.close(Phase::Idle, Action::Close);
        self.retry = Retry::default();
        self.called = false;
    }

    fn fail(&mut self, failure: Arc<Failure>, retry_after: Option<Duration>, now: Instant) {
        if matches!(self.phase, Phase::Serving { since } if now - since >= STABLE_AFTER) {
            self.retry = Retry::default();
        }
        self.retry.failed(&failure, retry_after, self.policy.launched, now);
        self.fell = match self.phase {
            Phase::Serving { .. } if self.policy.persistent => Some(now),
            _ => self.fell.filter(|&fell| now - fell < RESTART_GRACE && !self.retry.on_demand),
        };
        self.is_first_attempt = false;
        self.took = self.began.take().map(|began| now - began).or(self.took);
        self.failure = Some(failure);
        self.close(if self.policy.persistent { Phase::Waiting } else { Phase::GivenUp }, Action::Close);
        if self.policy.persistent {
            self.actions.push(Action::BackOff);
        }
    }

    fn close(&mut self, next: Phase, how: Action) {
        self.is_first_attempt &= !matches!(self.phase, Phase::Serving { .. });
        self.phase = next;
        self.deadline = Deadline::default();
        self.next_refresh = None;
        self.lists = Lists::default();
        // What the lists showed holds for as long as they are served.
        self.troubles[..Trouble::Useless as usize].fill(None);
        self.actions.push(how);
    }

    fn schedule_refresh(&mut self, now: Instant) {
        self.next_refresh = self.policy.refresh_interval.and_then(|interval| now.checked_add(interval));
    }

    fn mark_all(&mut self) {
        for list in List::ALL {
            self.lists[list].marked = true;
        }
    }
}
