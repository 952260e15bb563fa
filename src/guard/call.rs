//! A tool call's way through the guard.

use std::{sync::Arc, time::Instant};

use super::{
    Guard,
    detect::{Called, Ending, Signal, Signals, Streak},
    note::{
        self, Delivery, Pending, Room,
        wording::{self, HANDOVER_BYTES},
    },
    request::Call,
    session::{CarriedCall, Handover, KeyedBy, Notice, RunId, Sender, Session, SessionId},
    steer::NO_ROOM,
};
use crate::{
    agents::{AgentProfile, ResultReading},
    report::api::Event,
    telemetry::{self, EventKind},
    wire::{Object, Outcome, OutputShape, json, text_block},
};

/// What the guard makes of a call.
pub enum Admission {
    /// Nothing says which session it belongs to.
    Unguarded,
    /// Make the call, and finish the ticket with its outcome.
    Admitted(Box<Ticket>),
    /// Do not make the call. Finish the ticket with this result, so that steers still get through.
    Refused(Box<Ticket>, Object),
}

/// A call in flight. Dropping it unfinished records the call as cancelled.
pub struct Ticket {
    guard: Guard,
    session: SessionId,
    keyed_by: KeyedBy,
    called: Arc<Called>,
    reading: &'static ResultReading,
    signals: Signals,
    /// Its number among the calls of a gateway on stdio, from 1. Zero in any other gateway.
    number: u32,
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
    /// Notes a call's arrival. Await [`catch_up`](Self::catch_up) first.
    pub fn begin(&self, call: &Call<'_>) -> Admission {
        self.begin_at(call, Instant::now())
    }

    pub(super) fn begin_at(&self, call: &Call<'_>, now: Instant) -> Admission {
        let mut sender = Sender::of(call);
        let called = Arc::new(Called::of(call));
        // Even an empty set would first take the name apart as a path.
        let is_in = |tools: &globset::GlobSet| !tools.is_empty() && tools.is_match(call.tool);
        let refusable = is_in(&self.0.refusable);
        // Taken from the turn's id where there is one, so that all of an agent's gateways agree on it.
        let turn = sender.turn;
        let mint = || RunId(turn.map_or_else(rand::random, |turn| turn as u32));
        let arrived = self.locked(|memory| {
            memory.sessions.weigh_trace(&mut sender, true);
            let Some((id, keyed_by)) = memory.sessions.identify(&sender) else {
                return Err(memory.sessions.count_unguarded());
            };
            memory.sessions.count_call(&sender, &id, keyed_by);
            let seen = memory.session(&id, keyed_by, now, |session| {
                session.meet(call.client, called.server_hash, call.connection);
                session.work(turn, mint, now);
                session.in_flight += 1;
                let streak =
                    if refusable { session.ring.foreseen(&called, now, &self.0.settings) } else { None };
                (session.observe(sender.signals), session.compactions.epoch(), streak)
            });
            Ok((id, keyed_by, memory.sessions.agent_calls(), seen))
        });
        let (session, keyed_by, number, (observed, epoch, streak)) = match arrived {
            Ok(arrived) => arrived,
            Err(is_first) => {
                if is_first {
                    warn_unguarded();
                }
                return Admission::Unguarded;
            }
        };
        let compaction =
            observed.compaction.map(|(epoch, signal)| self.announce_compaction(&session, epoch, signal));
        let ticket = Box::new(Ticket {
            guard: self.clone(),
            session,
            keyed_by,
            called,
            reading: &AgentProfile::of_client(call.client).results,
            signals: sender.signals,
            number,
            compaction,
            reported_drop: observed.dropped,
            epoch,
            exempt: is_in(&self.0.exempt),
            refused: streak.is_some(),
            finished: false,
        });
        match streak {
            None => Admission::Admitted(ticket),
            Some(streak) => Admission::Refused(ticket, refusal(&streak)),
        }
    }

    /// Notes a request for a list, and gives the name of the session that it belongs to. It starts none.
    pub fn note_list(&self, request: &Call<'_>) -> Option<Arc<str>> {
        let mut sender = Sender::of(request);
        self.locked(|memory| {
            memory.sessions.weigh_trace(&mut sender, false);
            memory.sessions.identify(&sender).map(|(id, _)| id.name)
        })
    }

    /// Notes that the owner's session of this name has been compacted. Its next result carries the handover.
    pub fn report_compaction(&self, session: &str) {
        let id = SessionId::new(session, None);
        let epoch = self.locked(|memory| {
            memory.session(&id, KeyedBy::Name, Instant::now(), |session| {
                session.handover = Some(Handover { from_epoch: 0 });
                session.compactions.count_one()
            })
        });
        self.announce_compaction(&id, epoch, Signal::Runtime);
    }

    pub(super) fn announce_compaction(&self, session: &SessionId, epoch: u32, signal: Signal) -> Arc<Event> {
        let message = format!("the context was compacted (signal: {})", <&str>::from(signal));
        tracing::info!(session = &*session.name, epoch, "{message}");
        self.0.telemetry.emit(Event {
            session: Some(session.name.to_string()),
            epoch: Some(epoch),
            message: Some(message),
            ..Event::of(EventKind::Compaction)
        })
    }
}

pub fn warn_unguarded() {
    tracing::warn!(
        "some calls cannot be told apart, and get no notices or steers; add ?session=NAME to the gateway's URL"
    );
}

fn announce_no_progress(session: &SessionId, streak: &Streak, trace: &mut telemetry::Call) {
    let (message, called) = (wording::repetition(streak), &streak.called);
    tracing::warn!(session = &*session.name, server = called.server(), "no progress: {message}");
    trace.emit(Event {
        session: Some(session.name.to_string()),
        server: Some(called.server()),
        tool: Some(called.tool()),
        count: Some(streak.count),
        message: Some(message),
        ..Event::of(EventKind::NoProgress)
    });
}

fn refusal(streak: &Streak) -> Object {
    let block = text_block(&wording::refusal(streak)).to_bytes();
    Object::default().with("content", json::array([block])).with("isError", "true")
}

impl Ticket {
    /// The name of the call's session.
    pub fn session(&self) -> &Arc<str> {
        &self.session.name
    }

    /// Records the outcome, adds to it whatever the session has to be told, and shows that on
    /// `trace`. This waits only to claim a steer, to gather a handover, in the first two calls on
    /// stdio, and in a replica for a call that repeats.
    pub async fn finish(
        self: Box<Self>,
        outcome: &mut Outcome,
        shape: OutputShape,
        trace: &mut telemetry::Call,
    ) -> Option<Delivery> {
        self.finish_at(outcome, shape, trace, Instant::now()).await
    }

    pub(super) async fn finish_at(
        mut self: Box<Self>,
        outcome: &mut Outcome,
        shape: OutputShape,
        trace: &mut telemetry::Call,
        now: Instant,
    ) -> Option<Delivery> {
        let ending = ending_of(outcome);
        let room = ending.and_then(|_| Room::in_outcome(outcome, shape, self.reading));
        let ending = ending.filter(|_| !self.refused);
        let fingerprint = ending.filter(|_| !self.exempt).map(|it| self.called.fingerprint(outcome, it));
        // The rare paths are boxed, so that they do not swell the future of every call.
        let carrying =
            if matches!(self.number, 1 | 2) { Box::pin(self.guard.prepare_carryover()).await } else { None };
        let (streak, pending) = self.record(ending, fingerprint, room, now);

        if let Some(compaction) = self.compaction.take() {
            trace.attach(compaction);
        }
        if self.refused {
            trace.decision("refused");
        }
        if let Some(streak) = &streak {
            announce_no_progress(&self.session, streak, trace);
        }
        let delivery =
            (!pending.is_empty()).then(|| Delivery::new(self.guard.clone(), self.session.clone(), pending));
        if let Some(store) = self.guard.store()
            && (streak.is_some() || (fingerprint.is_some() && self.is_nearing_a_streak(now)))
        {
            Box::pin(self.guard.checkpoint(store, &self.session, now)).await;
        }
        if let Some(lock) = carrying
            && let Some(call) = ending.and_then(|ending| self.to_carry(ending, fingerprint, now))
        {
            Box::pin(self.guard.carry_over(lock, call)).await;
        }
        Box::pin(delivery?.attach(room?, outcome, trace, now)).await
    }

    fn is_nearing_a_streak(&self, now: Instant) -> bool {
        let ask = |session: &mut Session| session.ring.is_nearing_a_streak();
        self.guard.locked(|memory| memory.sessions.if_known(&self.session, now, ask)) == Some(true)
    }

    fn to_carry(&self, ending: Ending, fingerprint: Option<u64>, now: Instant) -> Option<CarriedCall> {
        let describe = |session: &mut Session| Some((session.client.to_string(), session.run()?.id));
        let (client, run) =
            self.guard.locked(|memory| memory.sessions.if_known(&self.session, now, describe))??;
        Some(CarriedCall {
            session: self.session.clone(),
            keyed_by: self.keyed_by,
            client,
            run,
            called: Called::clone(&self.called),
            ending,
            fingerprint,
            signals: self.signals,
            unix_millis: jiff::Timestamp::now().as_millisecond(),
            gateway: String::new(),
            dropped_before: 0,
        })
    }

    /// Records and decides in one critical section, and takes what `room` can carry.
    fn record(
        &mut self,
        ending: Option<Ending>,
        fingerprint: Option<u64>,
        room: Option<Room>,
        now: Instant,
    ) -> (Option<Streak>, Pending) {
        self.finished = true;
        let shared = &self.guard.0;
        self.guard.locked(|memory| {
            let mut pending = Pending::default();
            let streak = memory.session(&self.session, self.keyed_by, now, |session| {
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
                    session.keep(Notice {
                        text: wording::no_progress(streak).into(),
                        server: None,
                        was_in_text: false,
                    });
                }
                if let Some(room) = room {
                    let reserved = if pending.handover.is_some() { HANDOVER_BYTES } else { 0 };
                    pending.notices = room.take_notices(session, self.called.server_hash, reserved);
                }
                streak
            });
            if memory.waiting.is_empty() {
                return (streak, pending);
            }
            let id = memory.sessions.current_name(&self.session);
            if room.is_some_and(Room::takes_steers) {
                pending.steers = memory.steers_for(&id);
            } else if ending.is_some() {
                memory.make_late(&id, NO_ROOM);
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
        self.guard.locked(|memory| {
            memory.sessions.if_known(&self.session, now, |session| {
                self.leave(session, now);
                if !self.refused {
                    session.ledger.record(&self.called, Ending::Cancelled, now);
                }
            })
        });
    }
}

/// None for a result that does not end the call: a request for input, or a task.
fn ending_of(outcome: &Outcome) -> Option<Ending> {
    let Ok(result) = outcome else { return Some(Ending::Error) };
    let is_task = result.has("task") && !result.has("content");
    if is_task || result.str("resultType").is_some_and(|kind| kind != "complete") {
        return None;
    }
    Some(if note::is_error(result) { Ending::Error } else { Ending::Ok })
}
