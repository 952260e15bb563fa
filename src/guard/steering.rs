//! Accepting, listing and cancelling steers.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Guard, Locked,
    session::{KeyedBy, RUN_CLOSED, Session, SessionId},
    steer::{Attempt, Claim, MAX_TEXT_BYTES, Steer, SteerError},
};
use crate::{report::api, tasks::blocking, telemetry::EventKind};

/// Steers that may wait in one journal, for all sessions together.
const MAX_WAITING: usize = 1024;

/// The pause after the system had no thread to give.
const RETRY_AFTER: Duration = Duration::from_secs(1);

impl Guard {
    /// Steers the owner's session of this name. The steer is on disk when this returns.
    ///
    /// # Errors
    /// If the steer is refused, with the reason.
    pub async fn steer_session(&self, session: &str, text: &str) -> Result<api::Steer, SteerError> {
        let request = api::SteerRequest { session: session.into(), text: text.into(), ..Default::default() };
        let guard = self.clone();
        Ok(blocking(move || guard.steer(&request)).await??.steer.unwrap_or_default())
    }

    /// Accepts a steer, or moves a waiting one to another session. Blocks until it is on disk.
    /// Other gateways that serve the session learn of it when they [reload](Self::reload_steers).
    pub fn steer(&self, request: &api::SteerRequest) -> Result<api::SteerReceipt, SteerError> {
        let forwarded = request.forward.map(|id| self.claim(id)).transpose()?;
        let text = match &forwarded {
            Some(claim) => self.0.journal.load(claim.id)?.ok_or(SteerError::UnknownSteer(claim.id))?.text,
            None => request.text.clone(),
        };
        if text.trim().is_empty() {
            return Err(SteerError::EmptyText);
        }
        if text.len() > MAX_TEXT_BYTES {
            return Err(SteerError::TextTooLong(text.len()));
        }

        let _adding = self.0.journal.lock()?;
        let mut warnings = self.reload_steers();
        let (session, run, keyed_by) = self.locked(|memory| self.admit(memory, request))?;
        let id = self.0.journal.next_id()?;
        let steer = Arc::new(Steer { id, session, run, text, accepted: jiff::Timestamp::now() });
        warnings.extend(self.0.journal.add(&steer)?);
        self.0.telemetry.emit(steer.event(EventKind::SteerAccepted, format!("steer {id} was accepted")));
        let late = self.locked(|memory| enqueue(memory, &steer));
        self.0.steers_changed.notify_one();

        if let Some(claim) = forwarded
            && let Err(error) = self.withdraw(claim.id)
        {
            warnings.push(format!("the original steer still waits too: {error}"));
        }
        if matches!(keyed_by, KeyedBy::Connection | KeyedBy::Trace | KeyedBy::Process) {
            warnings.push(format!(
                "this session is known only by its {}: subagents may share it, and it does not return after \
                 a restart; a steer left behind stays listed, and `rollcall steer SESSION --forward ID` sends it on",
                <&str>::from(keyed_by)
            ));
        }
        Ok(api::SteerReceipt { steer: Some(steer.report(late)), warnings })
    }

    /// Checks the refusals, under the lock that also closes runs.
    fn admit(
        &self,
        memory: &mut Locked<'_>,
        request: &api::SteerRequest,
    ) -> Result<(SessionId, String, KeyedBy), SteerError> {
        let id = memory.sessions.addressed(&request.session, request.principal.as_deref());
        let (run, keyed_by) = memory
            .sessions
            .if_known(&id, Instant::now(), |session| (session.run(), session.keyed_by))
            .ok_or_else(|| SteerError::UnknownSession(request.session.clone()))?;
        let open = run.ok_or_else(|| SteerError::NotRunning(request.session.clone()))?.id.to_string();
        if let Some(expected) = request.run.clone().filter(|expected| *expected != open) {
            return Err(SteerError::WrongRun { expected, open });
        }
        match (memory.steers_for(&id).len(), memory.waiting.all().len()) {
            (queued, _) if queued >= self.0.settings.steer_queue => Err(SteerError::QueueFull(queued)),
            (_, all) if all >= MAX_WAITING => Err(SteerError::QueueFull(all)),
            _ => Ok((id, open, keyed_by)),
        }
    }

    /// Cancels a waiting steer, whichever gateway accepted it. Of a damaged one only the id is given. Blocks.
    pub fn cancel_steer(&self, id: u32) -> Result<api::Steer, SteerError> {
        let _claim = match self.claim(id) {
            // Nobody can be delivering a file that cannot be opened.
            Err(SteerError::Journal(_)) => None,
            claim => Some(claim?),
        };
        let steer = self.0.journal.load(id).ok().flatten();
        let late = self.withdraw(id)?;
        Ok(steer.map_or(api::Steer { id, late, ..Default::default() }, |steer| steer.report(late)))
    }

    /// Every steer that waits in the journal, in order. Blocks.
    pub fn steers(&self) -> api::SteerList {
        let warnings = self.reload_steers();
        self.expire_runs(Instant::now());
        let steers: Vec<_> = self.locked(|memory| {
            memory.waiting.all().into_iter().map(|steer| (self.is_late(memory, &steer), steer)).collect()
        });
        api::SteerList { steers: steers.iter().map(|(late, steer)| steer.report(*late)).collect(), warnings }
    }

    /// A steer from before this gateway started is on time only if its run has been carried over.
    fn is_late(&self, memory: &mut Locked<'_>, steer: &Steer) -> bool {
        memory.waiting.is_late(steer)
            || (steer.accepted < self.0.started
                && !memory.sessions.is_in_run(&steer.session, &steer.run, Instant::now()))
    }

    /// Announces a steer that has been written by a result or a hook, and forgets it.
    pub(super) fn announce_delivery(&self, steer: &Steer, by: &str) {
        let late = self.locked(|memory| self.forget(memory, steer));
        if late {
            steer.warn_late("it has now been delivered");
        }
        let message = format!("steer {} was delivered by a {by}, after {} ms", steer.id, steer.age_ms());
        self.0
            .telemetry
            .emit(api::Event { late: Some(late), ..steer.event(EventKind::SteerDelivered, message) });
    }

    /// Says whether the steer was late.
    fn forget(&self, memory: &mut Locked<'_>, steer: &Steer) -> bool {
        let late = self.is_late(memory, steer);
        memory.waiting.remove(steer);
        late
    }

    /// Catches up with the steers that other processes have added or settled. Gives what could not be read. Blocks.
    pub fn reload_steers(&self) -> Vec<String> {
        // A steer that is added during the read must not look as if it had been settled.
        let known = self.locked(|memory| memory.waiting.all());
        let (stored, errors) = self.0.journal.read();
        let gone = |steer: &&Arc<Steer>| {
            !stored.contains(steer) && (errors.is_empty() || !self.0.journal.holds(steer.id))
        };
        let gone: Vec<_> = known.iter().filter(gone).collect();
        self.locked(|memory| {
            for steer in gone {
                memory.waiting.remove(steer);
            }
            for steer in &stored {
                memory.waiting.insert(steer.clone());
            }
        });
        errors.iter().map(|error| format!("a stored steer cannot be read: {error}")).collect()
    }

    /// Does the steers' work on disk for the calls, and closes a run that times out while a steer
    /// waits for it. Never returns, and sleeps while no steer is on time.
    pub async fn watch_steers(&self) {
        loop {
            let wait = self.expire_runs(Instant::now());
            if self.0.journal.has_unsettled() || self.locked(|memory| memory.waiting.has_overdue()) {
                let guard = self.clone();
                if let Err(error) = blocking(move || guard.settle_steers()).await {
                    tracing::warn!("delivered steers stay on disk for now: {error}");
                    tokio::time::sleep(RETRY_AFTER).await;
                    continue;
                }
            }
            let changed = self.0.steers_changed.notified();
            match wait {
                Some(wait) => _ = tokio::time::timeout(wait, changed).await,
                None => changed.await,
            }
        }
    }

    /// Removes the delivered steers from the journal, and logs those that have become late. Blocks.
    pub fn settle_steers(&self) {
        self.0.journal.settle_written();
        for (steer, why) in self.locked(|memory| memory.waiting.take_overdue()) {
            // Another gateway, or a hook, may have delivered it.
            if self.0.journal.holds(steer.id) {
                steer.warn_late(why);
            }
        }
    }

    /// Closes the timed-out runs that steers wait for, and says how long until the next one times out.
    pub(super) fn expire_runs(&self, now: Instant) -> Option<Duration> {
        let left =
            |session: &mut Session| session.run().map(|_| session.time_to_live(self.0.settings.ttl, now));
        self.locked(|memory| {
            let steers = memory.waiting.all();
            let on_time = |steer: &Arc<Steer>| {
                memory
                    .sessions
                    .if_known(&steer.session, now, left)
                    .flatten()
                    .filter(|_| !memory.waiting.is_late(steer))
            };
            steers.iter().filter_map(on_time).min()
        })
    }

    fn claim(&self, id: u32) -> Result<Claim, SteerError> {
        match self.0.journal.claim(id)? {
            Attempt::Claimed(claim) => Ok(claim),
            Attempt::Busy => Err(SteerError::BeingDelivered(id)),
            Attempt::Gone => Err(SteerError::UnknownSteer(id)),
        }
    }

    /// Removes a steer undelivered, and says whether it was late.
    fn withdraw(&self, id: u32) -> io::Result<bool> {
        self.0.journal.remove(id)?;
        Ok(self.locked(|memory| {
            let known = memory.waiting.all().into_iter().find(|steer| steer.id == id);
            known.is_none_or(|steer| self.forget(memory, &steer))
        }))
    }
}

/// Queues a steer that is on disk. Its run may have closed while it was written, which makes it late.
fn enqueue(memory: &mut Locked<'_>, steer: &Arc<Steer>) -> bool {
    let late = !memory.sessions.is_in_run(&steer.session, &steer.run, Instant::now());
    #[cfg(split_lock)]
    memory.split();
    memory.waiting.insert(steer.clone());
    if late {
        memory.waiting.make_late(steer, RUN_CLOSED);
    }
    late
}
