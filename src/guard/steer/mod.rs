//! Steers: an operator's messages to a session, which wait on disk until they are delivered.

mod error;
mod in_folder;
mod in_store;
mod journal;
mod storage;
mod waiting;

use std::sync::Arc;

pub use error::{MAX_TEXT_BYTES, SteerError};
pub use in_store::LAST_STEER;
use jiff::Timestamp;
pub use journal::Journal;
pub use storage::{Attempt, Claim};
pub use waiting::{NO_ROOM, Waiting};

use super::session::SessionId;
use crate::{
    report::api::{self, Event},
    telemetry::EventKind,
};

#[derive(Debug, PartialEq)]
pub struct Steer {
    /// Rises with each steer in the journal, and so gives their order.
    pub id: u32,
    pub session: SessionId,
    pub run: String,
    pub text: String,
    pub accepted: Timestamp,
}

impl Steer {
    pub fn report(&self, late: bool) -> api::Steer {
        api::Steer {
            id: self.id,
            session: self.session.name.to_string(),
            principal: self.session.principal.as_deref().map(String::from),
            run: self.run.clone(),
            text: self.text.clone(),
            accepted: self.accepted.to_string(),
            late,
        }
    }

    pub fn from_report(report: api::Steer) -> Result<Self, jiff::Error> {
        Ok(Self {
            id: report.id,
            session: SessionId::new(&report.session, report.principal.as_deref()),
            accepted: report.accepted.parse()?,
            run: report.run,
            text: report.text,
        })
    }

    pub fn age_ms(&self) -> u32 {
        Timestamp::now().duration_since(self.accepted).as_millis().clamp(0, u32::MAX.into()) as u32
    }

    pub fn event(&self, kind: EventKind, message: String) -> Event {
        Event {
            session: Some(self.session.name.to_string()),
            steer: Some(self.id.to_string()),
            run: Some(self.run.clone()),
            message: Some(message),
            ..Event::of(kind)
        }
    }

    /// For the span of a result that carries it. That span ends before the write is known to succeed.
    pub fn carried(&self) -> Arc<Event> {
        Arc::new(Event { kind: "steer".into(), steer: Some(self.id.to_string()), ..Event::default() })
    }

    pub fn warn_late(&self, why: &str) {
        let session = &*self.session.name;
        tracing::warn!(session, steer = self.id, age_ms = self.age_ms(), "a steer is late: {why}");
    }
}
