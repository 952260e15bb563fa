//! Sessions: no progress, compaction and steering.
//!
//! A tool call passes the guard three times: [`Guard::begin`] on arrival, [`Ticket::finish`] with
//! its outcome, and [`Delivery::confirm`] once a result that carries a note has been written.
//!
//! | Folder | Its job |
//! |---|---|
//! | `detect` | The rules for loops and compactions: plain values that take `now`. |
//! | `session` | Which session a call belongs to, and what is known of each. |
//! | `steer` | Steers on disk or in the store, where all gateways and hooks can claim them. |
//! | `note` | What is said to a model, and where in a result it goes. |
//! | `hooks` | An agent's hooks. |
//!
//! All that is in memory stands behind one mutex, and nothing hashes a payload or does I/O under it.
//! Methods that say "Blocks" use the disk, and must be kept off the serving thread.

mod call;
mod detect;
mod hooks;
mod merging;
mod note;
mod overview;
mod request;
mod resuming;
mod session;
mod steer;
mod steering;
mod stored;
mod takeover;
#[cfg(test)]
mod tests;

use std::{
    io,
    ops::{Deref, DerefMut},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

pub use call::{Admission, Ticket};
use futures_util::future::BoxFuture;
use globset::{Glob, GlobSet};
pub use hooks::{Briefing, HookEvent, Moment};
pub use merging::merge;
pub use note::{Delivery, declare_note, drops_text};
use parking_lot::{Mutex, MutexGuard};
pub use request::{Call, ConnectionKey};
pub use session::named_session;
pub use steer::{LAST_STEER, SteerError};
use tokio::sync::{Notify, OnceCell};

use self::{
    detect::fingerprint,
    note::wording,
    session::{Carryover, KeyedBy, Session, SessionId, Sessions},
    steer::{Journal, Steer, Waiting},
};
use crate::{config::GuardSettings, report::api, state::StateDir, store::Store, telemetry::Telemetry};

/// A call waits no longer than this for the state folder, and then goes on without it.
const DISK_PATIENCE: Duration = Duration::from_secs(2);

/// Watches over every session of one gateway. Clones share their state.
#[derive(Clone)]
pub struct Guard(Arc<Shared>);

struct Shared {
    settings: GuardSettings,
    exempt: GlobSet,
    refusable: GlobSet,
    memory: Mutex<Memory>,
    state: Option<StateDir>,
    journal: Journal,
    /// Set in a gateway on stdio.
    carryover: OnceLock<Carryover>,
    /// Set in a replica.
    store: OnceLock<Arc<Store>>,
    telemetry: Telemetry,
    started: jiff::Timestamp,
    /// Set once what earlier gateways left on disk has been read.
    caught_up: OnceCell<()>,
    /// Wakes [`Guard::watch_steers`].
    steers_changed: Notify,
    siblings: OnceLock<Box<AskSiblings>>,
}

type AskSiblings = dyn Fn(api::HandoverRequest) -> BoxFuture<'static, Vec<api::SessionLedger>> + Send + Sync;

struct Memory {
    sessions: Sessions,
    /// Kept apart from the sessions, so that evicting one loses no steer.
    waiting: Waiting,
}

impl Guard {
    /// A guard that keeps steers under `state`. Without that, or if it cannot be written, steers
    /// are refused and everything else works.
    pub fn new(settings: &GuardSettings, state: Option<StateDir>, telemetry: Telemetry) -> Self {
        let settings = GuardSettings { ring: settings.ring.max(settings.threshold), ..settings.clone() };
        Self(Arc::new(Shared {
            exempt: glob_set(&settings.exempt_tools),
            refusable: glob_set(&settings.refuse_tools),
            memory: Mutex::new(Memory { sessions: Sessions::new(&settings), waiting: Waiting::default() }),
            journal: Journal::new(state.as_ref()),
            caught_up: OnceCell::new_with(state.is_none().then_some(())),
            state,
            carryover: OnceLock::new(),
            store: OnceLock::new(),
            settings,
            telemetry,
            started: jiff::Timestamp::now(),
            steers_changed: Notify::new(),
            siblings: OnceLock::new(),
        }))
    }

    /// Declares that this gateway serves the one agent at the other end of `connection`. It then
    /// follows that agent's hooks and no other's, and goes on from where the agent's last gateway ended.
    pub fn serve_only(&self, connection: &ConnectionKey) {
        self.locked(|memory| memory.sessions.serve_only(connection));
        if let Some(state) = &self.0.state {
            self.0.carryover.get_or_init(|| Carryover::of_this_command(state, connection));
        }
    }

    /// Says how to get the other gateways' [parts of a handover](Self::hand_over). Set once.
    pub fn ask_siblings_with(
        &self,
        ask: impl Fn(api::HandoverRequest) -> BoxFuture<'static, Vec<api::SessionLedger>> + Send + Sync + 'static,
    ) {
        self.0.siblings.get_or_init(|| Box::new(ask));
    }

    /// Closes the run of the session that `connection` is the key of. If the connection made just one
    /// call, its client may be one that connects anew for each, and the run stays open for the next.
    pub fn connection_ended(&self, connection: &ConnectionKey) {
        if self.locked(|memory| memory.sessions.connection_ended(connection, Instant::now())) {
            call::warn_unguarded();
        }
    }

    /// Puts `notice` on the next result from `server` in each session that has called it. With
    /// `connection`, only in the sessions that last called over that.
    pub fn tell(&self, server: &str, connection: Option<&ConnectionKey>, notice: &str) {
        self.tell_those(|_| true, server, connection, notice);
    }

    /// [`tell`](Self::tell), in the sessions of one user alone. None is the owner.
    pub fn tell_user(&self, principal: Option<&str>, server: &str, notice: &str) {
        self.tell_those(|id| id.principal.as_deref() == principal, server, None, notice);
    }

    fn tell_those(
        &self,
        is_concerned: impl Fn(&SessionId) -> bool,
        server: &str,
        connection: Option<&ConnectionKey>,
        notice: &str,
    ) {
        let (server, notice) = (fingerprint::of_text(server), wording::labelled(notice).into());
        self.locked(|memory| {
            for (_, session) in memory.sessions.iter_mut().filter(|(id, _)| is_concerned(id)) {
                session.tell(server, connection, &notice);
            }
        });
    }

    /// One critical section. A run that it closes makes that session's steers late.
    fn locked<R>(&self, work: impl FnOnce(&mut Locked<'_>) -> R) -> R {
        #[cfg(test)]
        tests::let_others_run();
        let mut memory = Locked(self.0.memory.lock());
        let result = work(&mut memory);
        while let Some((id, why)) = memory.sessions.pop_closed() {
            memory.make_late(&id, why);
        }
        if memory.waiting.has_overdue() {
            self.0.steers_changed.notify_one();
        }
        result
    }

    /// Runs `work` off the serving thread, for a call that cannot wait long.
    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> io::Result<T> {
        let guard = self.clone();
        // The race tests schedule their own threads, and have no runtime.
        if cfg!(test) {
            return Ok(work(&guard));
        }
        tokio::time::timeout(DISK_PATIENCE, crate::tasks::blocking(move || work(&guard)))
            .await
            .map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "the state folder does not answer"))?
    }
}

fn glob_set(patterns: &[String]) -> GlobSet {
    let globs: Result<Vec<_>, _> = patterns.iter().map(|pattern| Glob::new(pattern)).collect();
    globs.and_then(GlobSet::new).unwrap_or_else(|error| {
        tracing::warn!(%error, "a list of tools in the guard's settings is ignored");
        GlobSet::empty()
    })
}

/// The guard's memory, during a critical section.
struct Locked<'a>(MutexGuard<'a, Memory>);

impl Locked<'_> {
    /// Finds or creates a session and works on it, with no chance for another thread to come between.
    fn session<R>(
        &mut self,
        id: &SessionId,
        keyed_by: KeyedBy,
        now: Instant,
        work: impl FnOnce(&mut Session) -> R,
    ) -> R {
        #[cfg(split_lock)]
        {
            let read = self.sessions.find_or_create(id, keyed_by, now, |session| session.clone());
            self.split();
            self.sessions.find_or_create(id, keyed_by, now, |session| *session = read);
        }
        self.sessions.find_or_create(id, keyed_by, now, work)
    }

    /// The steers that wait for a session under either of its names, in order.
    fn steers_for(&self, id: &SessionId) -> Vec<Arc<Steer>> {
        self.waiting.addressed_to(id, self.sessions.former_name(id))
    }

    fn make_late(&mut self, id: &SessionId, why: &'static str) {
        for steer in self.steers_for(id) {
            self.waiting.make_late(&steer, why);
        }
    }

    /// The fault that the race tests must catch: the lock is released between a read and its write.
    #[cfg(split_lock)]
    fn split(&mut self) {
        MutexGuard::unlocked(&mut self.0, tests::let_others_run);
    }
}

impl Deref for Locked<'_> {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Memory {
        &mut self.0
    }
}
