//! A note on its way to the client, and the record of its arrival.

use std::{sync::Arc, time::Instant};

use super::{
    Guard, announce,
    identity::SessionId,
    journal::{Claim, Steer},
    overview::Account,
    placement::Room,
    session::{Handover, Notice},
    waiting::NO_ROOM,
    wording::{self, Notes},
};
use crate::{report::api, telemetry, wire::Outcome};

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
    claims: Vec<Claim>,
}

impl Delivery {
    pub(super) fn new(guard: Guard, session: SessionId, pending: Pending) -> Self {
        Self { guard, session, pending, claims: Vec::new() }
    }

    /// Claims what it can of the steers, and writes the note into `outcome`. None if there is nothing to say.
    pub(super) async fn attach(
        mut self,
        room: Room,
        outcome: &mut Outcome,
        trace: &mut telemetry::Call,
        now: Instant,
    ) -> Option<Self> {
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
        let forget = |gone: &Steer| {
            self.guard.locked(|state| state.waiting().remove(&gone.session, gone.id));
        };
        let mut has_room = true;
        for claim in self.guard.0.journal.claim_in_order(&self.pending.steers, forget) {
            // A short steer must not overtake one that did not fit.
            has_room = has_room && notes.add_if_it_fits(&wording::steer(&claim.steer));
            if has_room {
                trace.attach(announce::carrying(&claim.steer));
                self.claims.push(claim);
            } else {
                self.guard.locked(|state| state.waiting().make_late(&claim.steer, NO_ROOM));
            }
        }
        if notes.text.is_empty() {
            return None;
        }
        room.place(outcome, &notes.text);
        Some(self)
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
        super::tests::let_others_run();
        for claim in self.claims.drain(..) {
            self.guard.announce_delivery(&self.guard.0.journal.settle(claim), "result");
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let Pending { handover, notices, .. } = std::mem::take(&mut self.pending);
        if handover.is_none() && notices.is_empty() {
            return;
        }
        self.guard.locked(|state| {
            state.if_known(&self.session, Instant::now(), |session| {
                session.handover = session.handover.or(handover.map(|handover| handover.0));
                for notice in notices {
                    session.keep(notice);
                }
            })
        });
    }
}
