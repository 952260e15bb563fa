//! What can be read off a readiness machine.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Hold, Phase, Readiness};
use crate::{
    discovery::{List, policy::Policy},
    report::{Cause, Failure, Stage, State},
};

/// A call sits out this much of a restarting server's backoff. Some agents give up at a tool's second error.
const SHORT_WAIT: Duration = Duration::from_secs(2);

impl Readiness {
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// When [`Input::Tick`] is next due.
    pub fn next_deadline(&self) -> Option<Instant> {
        [self.deadline.next(), self.lists.deadline(), self.next_attempt(), self.next_refresh]
            .into_iter()
            .flatten()
            .min()
    }

    /// The state that people see.
    pub fn state(&self) -> State {
        match self.phase {
            Phase::Disabled => State::Disabled,
            _ if self.failure.is_some() => State::Failed,
            Phase::Idle if self.is_recalling() => State::Starting,
            Phase::Idle | Phase::Serving { .. } if self.failure().is_some() => State::Degraded,
            Phase::Idle | Phase::Stopped => State::Idle,
            Phase::Serving { .. } => State::Ready,
            _ => State::Starting,
        }
    }

    /// Why the server is failed or degraded.
    pub fn failure(&self) -> Option<&Arc<Failure>> {
        let is_usable = matches!(self.phase, Phase::Idle | Phase::Serving { .. });
        let trouble = self.troubles.iter().flatten().next().filter(|_| is_usable);
        self.failure.as_ref().or(self.lists.failure()).or(trouble)
    }

    /// Whether the server has failed after being up, and is expected back in a moment.
    pub fn is_restarting(&self) -> bool {
        self.fell.is_some()
    }

    /// Whether the server has failed, and is not merely restarting.
    pub fn is_down(&self) -> bool {
        self.failure.is_some() && !self.is_restarting()
    }

    /// Whether the first attempt is under way and has yet to get past `stage`. `Ready` stands for all lists.
    pub fn awaits_first(&self, stage: Stage) -> bool {
        let is_awaited = |list: List| {
            [list.stage(), Stage::Ready].contains(&stage)
                && self.lists[list].fetching
                && !self.lists[list].has_ended
        };
        self.is_first_attempt
            && match self.phase {
                Phase::Idle => self.is_recalling(),
                Phase::Connecting | Phase::Held | Phase::Handshaking => true,
                _ => List::ALL.into_iter().any(is_awaited),
            }
    }

    /// Whether the server has no process, and will get none until it is wanted.
    pub fn is_dormant(&self) -> bool {
        matches!(self.phase, Phase::Idle | Phase::Stopped)
            || (self.is_backing_off() && self.next_attempt().is_none())
    }

    /// The stage under way, while an attempt runs.
    pub fn stage(&self) -> Option<Stage> {
        match self.phase {
            Phase::Connecting => Some(Stage::Connect),
            Phase::Held | Phase::Handshaking => Some(Stage::Handshake),
            Phase::Listing => self.lists.fetching().map(List::stage),
            _ => None,
        }
    }

    /// Whether calls can be sent. They need not wait for lists other than the tools.
    pub fn takes_calls(&self) -> bool {
        matches!(self.phase, Phase::Serving { .. })
            || (self.phase == Phase::Listing && !self.lists[List::Tools].fetching)
    }

    /// Whether an attempt is under way that a call should wait for.
    pub fn is_opening(&self) -> bool {
        let is_reported_overdue = self.deadline.is_overdue() && self.failure.is_some();
        self.stage().is_some() && (self.policy.calls_wait || !is_reported_overdue)
    }

    /// Whether the server is restarting, and its next attempt is near enough for a call to wait for it.
    pub fn reopens_soon(&self, now: Instant) -> bool {
        self.is_restarting() && self.next_attempt().is_some_and(|next| next <= now + SHORT_WAIT)
    }

    /// Whether stored lists are being looked for.
    pub fn is_recalling(&self) -> bool {
        self.hold == Some(Hold::ForCache) && !self.is_final()
    }

    /// Whether the server is connected, and has not been sent its handshake.
    pub fn is_held(&self) -> bool {
        self.phase == Phase::Held
    }

    /// Whether the server waits between attempts.
    pub fn is_backing_off(&self) -> bool {
        self.phase == Phase::Waiting
    }

    /// Whether a refresh has called for an attempt that is worth waiting for, which one after a timeout is not.
    pub fn is_retrying_for_a_refresh(&self) -> bool {
        self.retry.refreshed && self.failure.as_ref().is_some_and(|failure| failure.cause != Cause::Timeout)
    }

    /// Whether nothing more will happen.
    pub fn is_final(&self) -> bool {
        matches!(self.phase, Phase::Disabled | Phase::GivenUp | Phase::Stopped)
    }

    /// Whether the server was told to stop.
    pub fn is_stopped(&self) -> bool {
        self.phase == Phase::Stopped
    }

    /// Whether `list` is being fetched and worth waiting for, which one that timed out before is not.
    pub fn is_fetching(&self, list: List) -> bool {
        let progress = &self.lists[list];
        let has_timed_out = progress.failure.as_ref().is_some_and(|failure| failure.cause == Cause::Timeout);
        progress.fetching && (progress.deadline.is_overdue() || !has_timed_out)
    }

    /// Whether a list request would have `list` fetched again.
    pub fn is_stale(&self, list: List, now: Instant) -> bool {
        match self.phase {
            Phase::Serving { .. } => self.lists[list].is_stale(now),
            Phase::Idle => self.lists[list].marked,
            _ => false,
        }
    }

    /// When `list` goes stale by its own `ttlMs`.
    pub fn expires(&self, list: List) -> Option<Instant> {
        self.lists[list].expires
    }

    /// When the next attempt starts. None if none is due, or only on demand.
    pub fn next_attempt(&self) -> Option<Instant> {
        self.retry
            .not_before
            .filter(|_| self.is_backing_off() && (!self.retry.on_demand || self.watchers > 0))
    }

    /// How many attempts have begun.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// How long the last attempt that ended took.
    pub fn took(&self) -> Option<Duration> {
        self.took
    }
}
