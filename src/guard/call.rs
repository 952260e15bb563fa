//! A tool call's way through the guard.

use std::{sync::Arc, time::Instant};

use super::{
    ConnectionKey, Delivery, Guard, announce,
    delivery::Pending,
    fingerprint,
    identity::{KeyedBy, Sender, SessionId},
    ledger::{Called, Ending},
    placement::{self, Room},
    progress::Streak,
    reader::Reader,
    session::{Notice, RunId, Session},
    waiting::NO_ROOM,
    wording::{self, HANDOVER_BYTES},
};
use crate::{
    report::api::Event,
    telemetry,
    wire::{Object, Outcome, OutputShape, json},
};

/// A `tools/call`, as it arrives.
#[derive(Clone, Copy, Default)]
pub struct Call<'a> {
    /// Who is calling, where a gateway has several users. None is its owner.
    pub principal: Option<&'a str>,
    /// The request's `_meta`.
    pub meta: Option<&'a Object>,
    /// The value of the `Rollcall-Session` header.
    pub session_header: Option<&'a str>,
    /// The connection, if it outlasts the request.
    pub connection: Option<&'a ConnectionKey>,
    /// The name in the client's `clientInfo`, or nothing.
    pub client: &'a str,
    /// The server that will answer.
    pub server: &'a str,
    /// The tool, as the client names it.
    pub tool: &'a str,
    /// The arguments, as raw JSON.
    pub arguments: Option<&'a [u8]>,
    /// The tool's `readOnlyHint`.
    pub read_only: bool,
}

/// What the guard makes of a call.
pub enum Admission {
    /// Nothing says which session it belongs to.
    Unguarded,
    /// Make the call, and finish the ticket with its outcome.
    Admitted(Ticket),
    /// Do not make the call. Finish the ticket with this result, so that steers still get through.
    Refused(Ticket, Object),
}

/// A call in flight. Dropping it unfinished records the call as cancelled.
pub struct Ticket {
    guard: Guard,
    session: SessionId,
    keyed_by: KeyedBy,
    called: Arc<Called>,
    reader: Reader,
    /// The compaction that the call revealed, for its span.
    compaction: Option<Arc<Event>>,
    /// It reported a drop in the count of messages.
    reported_drop: bool,
    /// The session's compactions when the call began.
    epoch: u32,
    /// Its tool never makes a streak.
    exempt: bool,
    refused: bool,
    finished: bool,
}

impl Guard {
    /// Notes a call's arrival.
    pub fn begin(&self, call: &Call<'_>) -> Admission {
        self.begin_at(call, Instant::now())
    }

    pub(super) fn begin_at(&self, call: &Call<'_>, now: Instant) -> Admission {
        let sender = Sender::of(call);
        if sender.is_anonymous() {
            return Admission::Unguarded;
        }
        self.replay_steers_once();
        let called = Arc::new(Called::of(call));
        let refusable = self.0.refusable.has(call.tool);
        // An id that follows from the turn's is the same in each of an agent's gateways.
        let mint = || RunId(sender.turn.map_or_else(rand::random, |turn| turn as u32));
        let arrived = self.locked(|state| {
            let (id, keyed_by) = state.identify(&sender)?;
            let seen = state.session(&id, keyed_by, now, |session| {
                session.meet(call.client, called.server_hash, call.connection);
                session.work(sender.turn, mint, now);
                session.in_flight += 1;
                let streak =
                    if refusable { session.ring.foreseen(&called, now, &self.0.settings) } else { None };
                (session.observe(sender.signals), session.compactions.epoch(), streak)
            });
            Some((id, keyed_by, seen))
        });
        let Some((session, keyed_by, (observed, epoch, streak))) = arrived else {
            return Admission::Unguarded;
        };
        let compaction =
            observed.compaction.map(|(epoch, signal)| self.announce_compaction(&session, epoch, signal));
        let ticket = Ticket {
            guard: self.clone(),
            session,
            keyed_by,
            called,
            reader: Reader::of(call.client),
            compaction,
            reported_drop: observed.dropped,
            epoch,
            exempt: self.0.exempt.has(call.tool),
            refused: streak.is_some(),
            finished: false,
        };
        match streak {
            None => Admission::Admitted(ticket),
            Some(streak) => Admission::Refused(ticket, refusal(&streak)),
        }
    }
}

fn refusal(streak: &Streak) -> Object {
    let block = placement::text_block(&wording::refusal(streak));
    Object::default().with("content", json::array([block])).with("isError", "true")
}

impl Ticket {
    /// The name of the call's session.
    pub fn session(&self) -> &Arc<str> {
        &self.session.name
    }

    /// Records the outcome, adds to it whatever the session has to be told, and shows that on
    /// `trace`. Only a handover makes this wait, for the parts that other gateways hold.
    pub async fn finish(
        self,
        outcome: &mut Outcome,
        shape: OutputShape,
        trace: &mut telemetry::Call,
    ) -> Option<Delivery> {
        self.finish_at(outcome, shape, trace, Instant::now()).await
    }

    pub(super) async fn finish_at(
        mut self,
        outcome: &mut Outcome,
        shape: OutputShape,
        trace: &mut telemetry::Call,
        now: Instant,
    ) -> Option<Delivery> {
        let ending = ending_of(outcome);
        let room = ending.and_then(|_| Room::in_outcome(outcome, shape, self.reader));
        let (streak, pending) = self.record(outcome, ending.filter(|_| !self.refused), room, now);

        if let Some(compaction) = self.compaction.take() {
            trace.attach(compaction);
        }
        if self.refused {
            trace.decision("refused");
        }
        if let Some(streak) = streak {
            announce::no_progress(&self.session, &streak, trace);
        }
        let room = room.filter(|_| !pending.is_empty())?;
        let delivery = Delivery::new(self.guard.clone(), self.session.clone(), pending);
        // Boxed, so that this rare path does not swell the future of every call.
        Box::pin(delivery.attach(room, outcome, trace, now)).await
    }

    /// Records and decides in one critical section, and takes what `room` can carry.
    fn record(
        &mut self,
        outcome: &Outcome,
        ending: Option<Ending>,
        room: Option<Room>,
        now: Instant,
    ) -> (Option<Streak>, Pending) {
        self.finished = true;
        let shared = &self.guard.0;
        let counts = ending.is_some() && !self.exempt;
        let fingerprint = counts.then(|| fingerprint::of_outcome(self.called.hash, outcome));
        self.guard.locked(|state| {
            let mut pending = Pending::default();
            let streak = state.session(&self.session, self.keyed_by, now, |session| {
                self.leave(session, now);
                if room.is_some_and(Room::takes_handover) {
                    let due = session.handover.take_if(|handover| self.epoch >= handover.from_epoch);
                    pending.handover = due.map(|due| Box::new((due, session.account(now, &shared.settings))));
                }
                if let Some(ending) = ending {
                    session.ledger.record(&self.called, ending, now);
                }
                let streak =
                    fingerprint.and_then(|it| session.ring.record(&self.called, it, now, &shared.settings));
                if let Some(streak) = &streak {
                    session.keep(Notice { text: wording::no_progress(streak).into(), server: None });
                }
                if let Some(room) = room {
                    let spare = room.bytes - if pending.handover.is_some() { HANDOVER_BYTES } else { 0 };
                    pending.notices = session.take_notices(Some(self.called.server_hash), spare);
                }
                streak
            });
            if state.waiting().is_empty() {
                return (streak, pending);
            }
            let id = state.current_name(&self.session);
            if room.is_some_and(Room::takes_steers) {
                pending.steers = state.steers_for(&id);
            } else if ending.is_some() {
                state.make_late(&id, NO_ROOM);
            }
            (streak, pending)
        })
    }

    fn leave(&self, session: &mut Session, now: Instant) {
        // The session may have been evicted, and made anew, while the call was in flight.
        session.in_flight = session.in_flight.saturating_sub(1);
        session.active = session.active.max(now);
        if self.reported_drop {
            session.compactions.drop_answered();
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.finished {
            return;
        }
        let now = Instant::now();
        self.guard.locked(|state| {
            state.if_known(&self.session, now, |session| {
                self.leave(session, now);
                if !self.refused {
                    session.ledger.record(&self.called, Ending::Cancelled, now);
                }
            })
        });
    }
}

/// None for a result that is not the call's last word: a request for input, or a task.
fn ending_of(outcome: &Outcome) -> Option<Ending> {
    let Ok(result) = outcome else { return Some(Ending::Error) };
    let is_task = result.has("task") && !result.has("content");
    if is_task || result.str("resultType").is_some_and(|kind| kind != "complete") {
        return None;
    }
    Some(if placement::is_error(result) { Ending::Error } else { Ending::Ok })
}
