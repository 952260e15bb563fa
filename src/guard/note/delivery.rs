//! A note on its way to the client, and the record of its arrival.

use std::{sync::Arc, time::Instant};

use super::{
    placement::Room,
    wording::{self, Notes},
};
use crate::{
    guard::{
        Guard,
        session::{Account, Handover, Notice, SessionId},
        steer::{Claim, NO_ROOM, Steer},
    },
    report::api,
    telemetry,
    wire::Outcome,
};

/// What a result has been given to carry.
#[derive(Default)]
pub struct Pending {
    pub handover: Option<Box<(Handover, Account)>>,
    pub notices: Vec<Notice>,
    /// Not yet claimed.
    pub steers: Vec<Arc<Steer>>,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.handover.is_none() && self.notices.is_empty() && self.steers.is_empty()
    }
}

/// The note that a result carries. Dropped unconfirmed, it goes back to wait for the next result.
#[must_use = "confirm it once the result has been written"]
pub struct Delivery {
    guard: Guard,
    session: SessionId,
    pending: Pending,
    claims: Vec<(Arc<Steer>, Claim)>,
}

impl Delivery {
    pub(in crate::guard) fn new(guard: Guard, session: SessionId, pending: Pending) -> Self {
        Self { guard, session, pending, claims: Vec::new() }
    }

    /// Claims what it can of the steers, and writes the note into `outcome`. None if there is nothing to say.
    pub(in crate::guard) async fn attach(
        mut self,
        room: Room,
        outcome: &mut Outcome,
        trace: &mut telemetry::Call,
        now: Instant,
    ) -> Option<Self> {
        if !room.is_usable(outcome) {
            self.guard
                .locked(|memory| memory.make_late(&memory.sessions.current_name(&self.session), NO_ROOM));
            return None;
        }
        let mut notes = Notes::within(room.bytes);
        match self.compose_handover(now).await {
            Some(handover) => {
                notes.add(&handover);
                trace.decision("handover");
            }
            None => self.pending.handover = None,
        }
        for notice in &self.pending.notices {
            notes.add(&notice.text);
        }
        let mut has_room = true;
        for (steer, claim) in self.claim_steers().await {
            // A short steer must not overtake one that did not fit.
            has_room = has_room && notes.add_if_it_fits(&wording::steer(&steer));
            if has_room {
                trace.attach(steer.carried());
                self.claims.push((steer, claim));
            } else {
                self.guard.locked(|memory| memory.waiting.make_late(&steer, NO_ROOM));
            }
        }
        if notes.text.is_empty() {
            return None;
        }
        room.place(outcome, &notes.text);
        Some(self)
    }

    async fn claim_steers(&mut self) -> Vec<(Arc<Steer>, Claim)> {
        let steers = std::mem::take(&mut self.pending.steers);
        if steers.is_empty() {
            return Vec::new();
        }
        let claiming = self.guard.on_disk(move |guard| {
            guard.0.journal.claim_in_order(&steers, |gone| guard.locked(|memory| memory.waiting.remove(gone)))
        });
        claiming
            .await
            .inspect_err(|error| tracing::warn!("steers wait for the next result: {error}"))
            .unwrap_or_default()
    }

    async fn compose_handover(&self, now: Instant) -> Option<String> {
        let (_, account) = self.pending.handover.as_deref()?;
        let mut ledgers = vec![account.report(now)];
        if let Some(ask) = self.guard.0.siblings.get() {
            let request = api::HandoverRequest {
                session: self.session.name.to_string(),
                principal: self.session.principal.as_deref().map(String::from),
                messages: account.signals.messages,
                window: account.signals.window,
                counter: account.signals.counter,
            };
            ledgers.extend(ask(request).await);
        }
        wording::handover(&ledgers)
    }

    /// The result has been written to the client.
    pub fn confirm(mut self) {
        self.pending = Pending::default();
        #[cfg(test)]
        crate::guard::tests::let_others_run();
        for (steer, claim) in self.claims.drain(..) {
            self.guard.0.journal.mark_written(claim);
            self.guard.0.steers_changed.notify_one();
            self.guard.announce_delivery(&steer, "result");
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let Pending { handover, notices, .. } = std::mem::take(&mut self.pending);
        if handover.is_none() && notices.is_empty() {
            return;
        }
        self.guard.locked(|memory| {
            memory.sessions.if_known(&self.session, Instant::now(), |session| {
                session.handover = session.handover.or(handover.map(|handover| handover.0));
                for notice in notices {
                    session.keep(notice);
                }
            })
        });
    }
}
