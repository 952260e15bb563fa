//! Sessions: no progress, compaction and steering.
//!
//! A tool call passes the guard three times: [`Guard::begin`] on arrival, [`Ticket::finish`] with
//! its outcome, and [`Delivery::confirm`] once a result that carries a note has been written.
//!
//! The rules (`progress`, `compaction`, `ledger`, `session`) are plain values that take `now`.
//! `store` holds them behind one mutex, and nothing hashes a payload or does I/O under it.
//! Steers live on disk (`journal`), where all of a user's gateways and hooks can claim them.

mod announce;
mod arguments;
mod briefing;
mod call;
mod compaction;
mod delivery;
mod fingerprint;
mod hook;
mod identity;
mod journal;
mod last_words;
mod ledger;
mod merging;
mod overview;
mod placement;
mod progress;
mod reader;
mod session;
mod steering;
mod store;
mod stored;
#[cfg(test)]
mod tests;
mod tool_list;
mod waiting;
mod wording;

use std::sync::{Arc, OnceLock, atomic::AtomicBool};

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

pub use briefing::Briefing;
pub use call::{Admission, Call, Ticket};
pub use delivery::Delivery;
pub use hook::Moment;
pub use identity::ConnectionKey;
pub use last_words::retract_last_words;
pub use merging::merge;
pub use placement::declare_note;
pub use reader::drops_text;
pub use steering::Refusal;

use self::{journal::Journal, store::Store, tool_list::ToolList};
use crate::{config::GuardSettings, report::api, state::StateDir, telemetry::Telemetry};

/// Watches over every session of one gateway. Clones share their state.
#[derive(Clone)]
pub struct Guard(Arc<Shared>);

struct Shared {
    settings: GuardSettings,
    exempt: ToolList,
    refusable: ToolList,
    store: Store,
    journal: Journal,
    telemetry: Telemetry,
    started: jiff::Timestamp,
    /// The journal is first read at the first call, by when other gateways can reach this one.
    replayed: AtomicBool,
    steer_accepted: Notify,
    siblings: OnceLock<Box<AskSiblings>>,
}

type AskSiblings = dyn Fn(api::HandoverRequest) -> BoxFuture<'static, Vec<api::SessionLedger>> + Send + Sync;

impl Guard {
    /// A guard that keeps steers under `state`. Without that, or if it cannot be written, steers
    /// are refused and everything else works.
    pub fn new(settings: &GuardSettings, state: Option<StateDir>, telemetry: Telemetry) -> Self {
        let settings = GuardSettings { ring: settings.ring.max(settings.threshold), ..settings.clone() };
        Self(Arc::new(Shared {
            exempt: ToolList::new(&settings.exempt_tools),
            refusable: ToolList::new(&settings.refuse_tools),
            store: Store::new(&settings),
            journal: Journal::new(state.as_ref()),
            settings,
            telemetry,
            started: jiff::Timestamp::now(),
            replayed: AtomicBool::new(false),
            steer_accepted: Notify::new(),
            siblings: OnceLock::new(),
        }))
    }

    /// Declares that this gateway serves the one agent at the other end of `connection`, so that
    /// it follows that agent's hooks and no other's.
    pub fn serve_only(&self, connection: &ConnectionKey) {
        self.locked(|state| state.serve_only(connection));
    }

    /// Says how to get the other gateways' [parts of a handover](Self::hand_over). Set once.
    pub fn ask_siblings_with(
        &self,
        ask: impl Fn(api::HandoverRequest) -> BoxFuture<'static, Vec<api::SessionLedger>> + Send + Sync + 'static,
    ) {
        self.0.siblings.get_or_init(|| Box::new(ask));
    }

    /// Closes the run of the session that `connection` is the key of.
    pub fn connection_ended(&self, connection: &ConnectionKey) {
        self.locked(|state| state.connection_ended(connection));
    }

    /// Puts `notice` on the next result from `server` in each session that has called it. With
    /// `connection`, only in the sessions that last called over that.
    pub fn tell(&self, server: &str, connection: Option<&ConnectionKey>, notice: &str) {
        let (server, notice) = (fingerprint::of_text(server), wording::labelled(notice).into());
        self.locked(|state| {
            for session in state.sessions_mut() {
                session.tell(server, connection, &notice);
            }
        });
    }

    /// One critical section. The steers that it made late are logged after the lock is released.
    fn locked<R>(&self, work: impl FnOnce(&mut store::Locked<'_>) -> R) -> R {
        let mut state = self.0.store.lock();
        let result = work(&mut state);
        let overdue = state.waiting().take_overdue();
        drop(state);
        for (steer, why) in overdue {
            // Another gateway, or a hook, may have delivered it.
            if self.0.journal.holds(steer.id) {
                steer.warn_late(why);
            }
        }
        result
    }
}
