//! What can be read off a readiness machine.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Phase, Readiness};
use crate::{
    discovery::List,
    report::{Cause, Failure, Stage, State},
};

impl Readiness {
    /// When [`Input::Tick`] is next due.
    pub fn next_deadline(&self) -> Option<Instant> {
        [self.deadline, self.lists.deadline(), self.next_attempt(), self.next_refresh]
            .into_iter()
            .flatten()
            .min()
    }

    /// The state that people see.
    pub fn state(&self) -> State {
        match self.phase {
            Phase::Disabled => State::Disabled,
            _ if self.failure.is_some() => State::Failed,
            Phase::Idle | Phase::Stopped => State::Idle,
            Phase::Serving { .. } if self.failure().is_some() => State::Degraded,
            Phase::Serving { .. } => State::Ready,
            _ => State::Starting,
        }
    }

    /// Why the server is failed or degraded.
    pub fn failure(&self) -> Option<&Arc<Failure>> {
        self.failure.as_ref().or(self.busy.as_ref()).or(self.lists.failure())
    }

    /// The stage under way, while an attempt runs.
    pub fn stage(&self) -> Option<Stage> {
        match self.phase {
            Phase::Connecting => Some(Stage::Connect),
            Phase::Held | Phase::Handshaking | Phase::Overdue => Some(Stage::Handshake),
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
        self.stage().is_some() && !(self.phase == Phase::Overdue && self.failure.is_some())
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
        progress.fetching && progress.failure.as_ref().is_none_or(|failure| failure.cause != Cause::Timeout)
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
