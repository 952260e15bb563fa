//! A tool call's way through the guard.

use std::{fs::File, sync::Arc, time::Instant};

use super::{
    Guard,
    detect::{Called, Ending, Signal, Signals, Streak},
    note::{
        self, Delivery, Pending, Room,
        wording::{self, HANDOVER_BYTES},
    },
    request::Call,
    session::{CarriedCall, Carryover, Handover, KeyedBy, Notice, RunId, Sender, Session, SessionId},
    steer::NO_ROOM,
};
use crate::{
    agents::{AgentProfile, ResultReading},
    os::lineage,
    report::api::Event,
    telemetry::{self, EventKind},
    wire::{Object, Outcome, OutputShape, json, text_block},
};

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
    /// Reads what earlier gateways left on disk. Await it before each [`begin`](Self::begin); only the
    /// first calls wait. It is not done at the start, when a steer that another gateway accepts could
    /// come after the read and before this gateway can be told of it.
    pub async fn catch_up(&self) {
        if self.0.caught_up.initialized() {
            return;
        }
        let read = async || {
            let problems = self.on_disk(|guard| {
                guard.0.carryover.get().inspect(|carryover| guard.replay(carryover));
                guard.reload_steers()
            });
            for problem in
                problems.await.unwrap_or_else(|error| vec![format!("steers may be delayed: {error}")])
            {
                tracing::warn!("{problem}");
            }
        };
        // Boxed, so that this rare path does not swell the future of every call.
        Box::pin(self.0.caught_up.get_or_init(read)).await;
    }

    /// Notes a call's arrival.
    pub fn begin(&self, call: &Call<'_>) -> Admission {
        self.begin_at(call, Instant::now())
    }

    pub(super) fn begin_at(&self, call: &Call<'_>, now: Instant) -> Admission {
        let sender = Sender::of(call);
        let called = Arc::new(Called::of(call));
        // Even an empty set would first take the name apart as a path.
        let is_in = |tools: &globset::GlobSet| !tools.is_empty() && tools.is_match(call.tool);
        let refusable = is_in(&self.0.refusable);
        // Taken from the turn's id where there is one, so that all of an agent's gateways agree on it.
        let mint = || RunId(sender.turn.map_or_else(rand::random, |turn| turn as u32));
        let arrived = self.locked(|memory| {
            let Some((id, keyed_by)) = memory.sessions.identify(&sender) else {
                return Err(memory.sessions.count_unguarded());
            };
            let seen = memory.session(&id, keyed_by, now, |session| {
                session.meet(call.client, called.server_hash, call.connection);
                session.work(sender.turn, mint, now);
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
        let ticket = Ticket {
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
        };
        match streak {
            None => Admission::Admitted(ticket),
            Some(streak) => Admission::Refused(ticket, refusal(&streak)),
        }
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

    /// Takes in the calls that other gateways have carried over since the last time. Blocks.
    pub(super) fn replay(&self, carryover: &Carryover) {
        let warn =
            |error: &_| tracing::warn!("the calls of this agent's earlier gateways are forgotten: {error}");
        for call in carryover.unread().inspect_err(warn).unwrap_or_default() {
            let (id, at) = (call.session.clone(), call.ended(Instant::now()));
            let is_listed_elsewhere = self.0.carryover.get().is_some() && lineage::is_alive(&call.gateway);
            self.locked(|memory| {
                memory.session(&id, call.keyed_by, at, |session| {
                    call.replay(session, is_listed_elsewhere, at, &self.0.settings);
                });
            });
        }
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
    /// `trace`. This waits only to claim a steer, to gather a handover, and in the first two calls on stdio.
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
        let room = ending.and_then(|_| Room::in_outcome(outcome, shape, self.reading));
        let ending = ending.filter(|_| !self.refused);
        let fingerprint = ending.filter(|_| !self.exempt).map(|it| self.called.fingerprint(outcome, it));
        // The rare paths are boxed, so that they do not swell the future of every call.
        let carrying =
            if matches!(self.number, 1 | 2) { Box::pin(self.prepare_carryover()).await } else { None };
        let (streak, pending) = self.record(ending, fingerprint, room, now);

        if let Some(compaction) = self.compaction.take() {
            trace.attach(compaction);
        }
        if self.refused {
            trace.decision("refused");
        }
        if let Some(streak) = streak {
            announce_no_progress(&self.session, &streak, trace);
        }
        let delivery =
            (!pending.is_empty()).then(|| Delivery::new(self.guard.clone(), self.session.clone(), pending));
        if let (Some(lock), Some(ending)) = (carrying, ending) {
            Box::pin(self.carry_over(lock, ending, fingerprint)).await;
        }
        Box::pin(delivery?.attach(room?, outcome, trace, now)).await
    }

    /// If this is the gateway's only call so far, locks the carryover and takes in what other gateways
    /// added while it ran. If there has been another, removes the carryover.
    async fn prepare_carryover(&self) -> Option<File> {
        self.guard.0.carryover.get()?;
        let is_only_call = self.guard.locked(|memory| memory.sessions.agent_calls()) == 1;
        let prepared = self.guard.on_disk(move |guard| match guard.0.carryover.get() {
            Some(carryover) if is_only_call => {
                carryover.lock().inspect(|_| guard.replay(carryover)).map(Some)
            }
            other => other.map_or(Ok(()), Carryover::remove).map(|()| None),
        });
        prepared.await.flatten().inspect_err(note_no_carryover).ok()?
    }

    async fn carry_over(&self, lock: File, ending: Ending, fingerprint: Option<u64>) {
        let describe = |session: &mut Session| Some((session.client.to_string(), session.run()?.id));
        let described =
            self.guard.locked(|memory| memory.sessions.if_known(&self.session, Instant::now(), describe));
        let Some((client, run)) = described.flatten() else { return };
        let call = CarriedCall {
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
        };
        let added = self.guard.on_disk(move |guard| {
            let (_lock, gateway) = (lock, lineage::key_of(std::process::id()).unwrap_or_default());
            guard.0.carryover.get().map_or(Ok(()), |carryover| carryover.add(CarriedCall { gateway, ..call }))
        });
        added.await.flatten().inspect_err(note_no_carryover).ok();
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

fn note_no_carryover(error: &std::io::Error) {
    tracing::debug!("the agent's next gateway will not know of this call: {error}");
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
