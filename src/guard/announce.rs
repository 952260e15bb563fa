//! The guard's events and log lines.

use std::sync::Arc;

use super::{Guard, compaction::Signal, identity::SessionId, journal::Steer, progress::Streak, wording};
use crate::{
    report::api::Event,
    telemetry::{self, EventKind},
};

pub fn no_progress(session: &SessionId, streak: &Streak, trace: &mut telemetry::Call) {
    let (message, called) = (wording::repetition(streak), &streak.called);
    tracing::warn!(session = &*session.name, server = called.server(), "no progress: {message}");
    trace.emit(Event {
        server: Some(called.server()),
        tool: Some(called.tool()),
        count: Some(streak.count),
        message: Some(message),
        ..about(session, EventKind::NoProgress)
    });
}

/// For the span of a result that carries a steer. The span ends before the write is known to succeed.
pub fn carrying(steer: &Steer) -> Arc<Event> {
    Arc::new(Event { kind: "steer".into(), steer: Some(steer.id.to_string()), ..Event::default() })
}

impl Guard {
    pub(super) fn announce_compaction(&self, session: &SessionId, epoch: u32, signal: Signal) -> Arc<Event> {
        let message = format!("the context was compacted (signal: {})", <&str>::from(signal));
        tracing::info!(session = &*session.name, epoch, "{message}");
        self.0.telemetry.emit(Event {
            epoch: Some(epoch),
            message: Some(message),
            ..about(session, EventKind::Compaction)
        })
    }

    pub(super) fn announce_acceptance(&self, steer: &Steer) {
        let message = format!("steer {} was accepted", steer.id);
        self.0.telemetry.emit(about_steer(steer, EventKind::SteerAccepted, message));
    }

    /// Announces a steer that has been written by a result or a hook, and forgets it.
    pub(super) fn announce_delivery(&self, steer: &Steer, by: &str) {
        let late = self.locked(|state| state.waiting().remove(&steer.session, steer.id))
            || steer.accepted < self.0.started;
        if late {
            steer.warn_late("it has now been delivered");
        }
        let message = format!("steer {} was delivered by a {by}, after {} ms", steer.id, steer.age_ms());
        let event = about_steer(steer, EventKind::SteerDelivered, message);
        self.0.telemetry.emit(Event { late: Some(late), ..event });
    }
}

fn about(session: &SessionId, kind: EventKind) -> Event {
    Event { session: Some(session.name.to_string()), ..Event::of(kind) }
}

fn about_steer(steer: &Steer, kind: EventKind, message: String) -> Event {
    let (id, run) = (steer.id.to_string(), steer.run.clone());
    Event { steer: Some(id), run: Some(run), message: Some(message), ..about(&steer.session, kind) }
}
