//! Accepting, listing and cancelling steers.

use std::{
    io,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use super::{
    Guard,
    identity::{KeyedBy, SessionId},
    journal::{Attempt, Claim, Steer},
    session::Session,
    store::Locked,
    waiting::RUN_CLOSED,
};
use crate::report::api;

/// A steer must fit, with its label, in what any client lets a hook or a small result add to a context.
const MAX_BYTES: usize = 8000;

/// Steers that may wait in one state folder, for all sessions together.
const MAX_WAITING: usize = 1024;

/// Why a steer was not accepted, or not cancelled.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    /// The text is blank.
    #[error("the text is empty")]
    EmptyText,
    /// The text has this many bytes.
    #[error("the text is too long: {0} bytes, and the limit is {MAX_BYTES}")]
    TextTooLong(usize),
    /// No such session is remembered.
    #[error("unknown session {0:?}; `rollcall sessions` lists those that are known")]
    UnknownSession(String),
    /// The session has no open run.
    #[error("session {0:?} is not running: it has no active run")]
    NotRunning(String),
    /// Another run is open than the one that the operator meant.
    #[error("the run id does not match: {open} is active, not {expected:?}")]
    WrongRun {
        /// The run that the request named.
        expected: String,
        /// The run that is open.
        open: String,
    },
    /// This many steers wait already.
    #[error("the queue is full, at its limit of {0}; `rollcall steer --cancel ID` makes room")]
    QueueFull(usize),
    /// No steer with this id waits.
    #[error("no steer {0} is waiting: it has been delivered or cancelled, or never was")]
    UnknownSteer(u32),
    /// It is too late to cancel or forward this steer.
    #[error("steer {0} is being delivered")]
    BeingDelivered(u32),
    /// The disk refused.
    #[error("the journal of steers failed: {0}")]
    Journal(#[from] io::Error),
}

impl Refusal {
    /// As it travels in the control API.
    pub fn report(&self) -> api::SteerRefused {
        api::SteerRefused { reason: <&str>::from(self).into(), message: self.to_string() }
    }
}

impl Guard {
    /// Accepts a steer, or moves a waiting one to another session. Blocks until it is on disk.
    /// Other gateways that serve the session learn of it when they [reload](Self::reload_steers).
    pub fn steer(&self, request: &api::SteerRequest) -> Result<api::SteerReceipt, Refusal> {
        let forwarded = request.forward.map(|id| self.claim(id)).transpose()?;
        let text = forwarded.as_ref().map_or(&request.text, |claim| &claim.steer.text).clone();
        if text.trim().is_empty() {
            return Err(Refusal::EmptyText);
        }
        if text.len() > MAX_BYTES {
            return Err(Refusal::TextTooLong(text.len()));
        }

        let _adding = self.0.journal.lock()?;
        let mut warnings = self.reload_steers();
        let (session, run, keyed_by) = self.locked(|state| self.admit(state, request))?;
        let id = self.0.journal.next_id()?;
        let steer = Arc::new(Steer { id, session, run, text, accepted: jiff::Timestamp::now() });
        self.0.journal.add(&steer)?;
        self.announce_acceptance(&steer);
        let late = self.locked(|state| enqueue(state, &steer));
        self.0.steer_accepted.notify_one();

        if let Some(claim) = forwarded
            && let Err(error) = self.withdraw(&claim)
        {
            warnings.push(format!("the original steer still waits too: {error}"));
        }
        if keyed_by == KeyedBy::Connection {
            warnings.push(
                "this session is known only by its connection: subagents may share it, and it does not return after \
                 a restart; a steer left behind stays listed, and `rollcall steer SESSION --forward ID` sends it on"
                    .into(),
            );
        }
        Ok(api::SteerReceipt { steer: Some(steer.report(late)), warnings })
    }

    /// Checks the refusals, under the lock that also closes runs.
    fn admit(
        &self,
        state: &mut Locked<'_>,
        request: &api::SteerRequest,
    ) -> Result<(SessionId, String, KeyedBy), Refusal> {
        let id = state.current_name(&SessionId::new(&request.session, request.principal.as_deref()));
        let (run, keyed_by) = state
            .if_known(&id, Instant::now(), |session| (session.run(), session.keyed_by))
            .ok_or_else(|| Refusal::UnknownSession(request.session.clone()))?;
        let open = run.ok_or_else(|| Refusal::NotRunning(request.session.clone()))?.id.to_string();
        if let Some(expected) = request.run.clone().filter(|expected| *expected != open) {
            return Err(Refusal::WrongRun { expected, open });
        }
        match (state.steers_for(&id).len(), state.waiting().all().len()) {
            (queued, _) if queued >= self.0.settings.steer_queue => Err(Refusal::QueueFull(queued)),
            (_, all) if all >= MAX_WAITING => Err(Refusal::QueueFull(all)),
            _ => Ok((id, open, keyed_by)),
        }
    }

    /// Cancels a waiting steer, whichever gateway accepted it.
    pub fn cancel_steer(&self, id: u32) -> Result<api::Steer, Refusal> {
        let claim = self.claim(id)?;
        Ok(claim.steer.report(self.withdraw(&claim)?))
    }

    /// Every steer that waits in the state folder, in order.
    pub fn steers(&self) -> api::SteerList {
        let warnings = self.reload_steers();
        self.expire_runs(Instant::now());
        let steers: Vec<_> = self.locked(|state| {
            let waiting = state.waiting();
            waiting.all().into_iter().map(|steer| (waiting.is_late(&steer), steer)).collect()
        });
        api::SteerList { steers: steers.iter().map(|(late, steer)| steer.report(*late)).collect(), warnings }
    }

    /// Catches up with the steers that other processes have added or settled. Gives what could not be read.
    pub fn reload_steers(&self) -> Vec<String> {
        // A steer that is added during the read must not look as if it had been settled.
        let known = self.locked(|state| state.waiting().all());
        let (stored, errors) = self.0.journal.read();
        let gone = |steer: &&Arc<Steer>| {
            !stored.contains(steer) && (errors.is_empty() || !self.0.journal.holds(steer.id))
        };
        let gone: Vec<_> = known.iter().filter(gone).collect();
        self.locked(|state| {
            for steer in gone {
                state.waiting().remove(&steer.session, steer.id);
            }
            for steer in &stored {
                state.waiting().insert(steer.clone(), steer.accepted < self.0.started);
            }
        });
        errors.iter().map(|error| format!("a stored steer cannot be read: {error}")).collect()
    }

    pub(super) fn replay_steers_once(&self) {
        if !self.0.replayed.load(Ordering::Acquire) {
            for problem in self.reload_steers() {
                tracing::warn!("{problem}");
            }
            self.0.replayed.store(true, Ordering::Release);
        }
    }

    /// Logs a steer as late when its run times out. Never returns, and sleeps while no steer is on time.
    pub async fn watch_steers(&self) {
        loop {
            let accepted = self.0.steer_accepted.notified();
            match self.expire_runs(Instant::now()) {
                Some(wait) => _ = tokio::time::timeout(wait, accepted).await,
                None => accepted.await,
            }
        }
    }

    /// Closes the runs whose time is up, of those that steers wait for, and says when the next one's is.
    pub(super) fn expire_runs(&self, now: Instant) -> Option<Duration> {
        let left =
            |session: &mut Session| session.run().map(|_| session.time_to_live(self.0.settings.ttl, now));
        self.locked(|state| {
            let steers = state.waiting().all();
            let on_time = |steer: &Arc<Steer>| {
                state
                    .if_known(&steer.session, now, left)
                    .flatten()
                    .filter(|_| !state.waiting().is_late(steer))
            };
            steers.iter().filter_map(on_time).min()
        })
    }

    fn claim(&self, id: u32) -> Result<Claim, Refusal> {
        let (stored, errors) = self.0.journal.read();
        let Some(steer) = stored.iter().find(|steer| steer.id == id) else {
            let unreadable = errors.into_iter().next().filter(|_| self.0.journal.holds(id));
            return Err(unreadable.map_or(Refusal::UnknownSteer(id), Refusal::Journal));
        };
        match self.0.journal.claim(steer)? {
            Attempt::Claimed(claim) => Ok(claim),
            Attempt::Busy => Err(Refusal::BeingDelivered(id)),
            Attempt::Gone => Err(Refusal::UnknownSteer(id)),
        }
    }

    /// Removes a steer undelivered, and says whether it was late.
    fn withdraw(&self, claim: &Claim) -> io::Result<bool> {
        self.0.journal.remove(claim)?;
        Ok(self.locked(|state| state.waiting().remove(&claim.steer.session, claim.steer.id)))
    }
}

/// Queues a steer that is on disk. Its run may have closed while it was written, which makes it late.
fn enqueue(state: &mut Locked<'_>, steer: &Arc<Steer>) -> bool {
    let run = state.if_known(&steer.session, Instant::now(), |session| session.run()).flatten();
    let late = run.is_none_or(|run| run.id.to_string() != steer.run);
    #[cfg(split_lock)]
    state.split();
    state.waiting().insert(steer.clone(), false);
    if late {
        state.waiting().make_late(steer, RUN_CLOSED);
    }
    late
}
