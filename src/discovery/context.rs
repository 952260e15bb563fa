//! What all the servers of one gateway share.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::{Duration, Instant},
};

use parking_lot::RwLock;
use tokio::{
    sync::{Mutex, Notify},
    time,
};

use super::{Declared, List, Server};
use crate::{
    config::Settings,
    state::StateDir,
    tasks::Tasks,
    telemetry::{Discovery, Telemetry},
    upstream::{Connection, dial::Dialer},
    wire::{Message, json, meta},
};

/// How long the servers are wanted for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    /// One fresh attempt at each: no retries, no cache, and none is left idle.
    Once,
    /// For as long as the gateway runs.
    #[default]
    Serve,
}

/// Hears what servers do. It is called with no lock held.
pub trait Observer: Send + Sync {
    /// What `server` offers, or whether it does, has changed. Clients need to hear of the lists in `news`.
    fn changed(&self, server: &Server, news: &[List]);
    /// A list of `server` has been marked stale.
    fn went_stale(&self, server: &Server, list: List);
    /// `server` has started anew, without what it had kept for its clients.
    fn lost_state(&self, server: &Server);
    /// `server` sent a message that belongs to no call.
    fn spoke(&self, server: &Arc<Server>, connection: &Arc<Connection>, message: Message);
}

/// What all the servers of one gateway share.
pub struct Context {
    pub mode: Mode,
    /// When the gateway started.
    pub started: Instant,
    pub telemetry: Telemetry,
    /// The span that all attempts hang under.
    pub discovery: Discovery,
    pub state: Option<StateDir>,
    pub dialer: Dialer,
    /// Each server's driver, and whatever else lives as long as the gateway.
    pub tasks: Tasks,
    /// Wakes its waiters whenever any server's status changes.
    pub changed: Notify,
    /// Writes to the cache take turns, so that they land in order and need one thread.
    pub(super) disk: Mutex<()>,
    settings: RwLock<Arc<Settings>>,
    observer: OnceLock<Weak<dyn Observer>>,
}

impl Context {
    /// Begins the discovery span.
    pub fn new(
        mode: Mode,
        settings: Settings,
        telemetry: Telemetry,
        state: Option<StateDir>,
        dialer: Dialer,
    ) -> Self {
        Self {
            mode,
            started: Instant::now(),
            discovery: telemetry.discovery(),
            telemetry,
            state,
            dialer,
            tasks: Tasks::default(),
            changed: Notify::new(),
            disk: Mutex::default(),
            settings: RwLock::new(Arc::new(settings)),
            observer: OnceLock::new(),
        }
    }

    /// The settings in force.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    /// Puts reloaded settings in force.
    pub fn replace_settings(&self, settings: Settings) {
        *self.settings.write() = Arc::new(settings);
    }

    /// The next whole multiple of `interval` since the start. What recurs does so on the beat, so that an
    /// idle gateway wakes once for all its servers and streams.
    pub fn next_beat(&self, interval: Duration) -> time::Instant {
        let now = time::Instant::now();
        now + interval
            - Duration::from_nanos_u128(
                now.into_std().duration_since(self.started).as_nanos() % interval.as_nanos().max(1),
            )
    }

    /// Names the one observer.
    pub fn observe(&self, observer: Weak<dyn Observer>) {
        self.observer.get_or_init(|| observer);
    }

    pub(super) fn observer(&self) -> Option<Arc<dyn Observer>> {
        self.observer.get()?.upgrade()
    }

    /// What a server that all clients share is told. Never roots or tasks, which it would keep as its own state.
    pub fn declared_when_shared(&self) -> Declared {
        let mut capabilities = self.settings().shared_capabilities.clone();
        for plain in ["sampling", "elicitation"] {
            capabilities.entry(plain).or_insert_with(|| serde_json::json!({}));
        }
        capabilities.retain(|name, _| !matches!(name.as_str(), "roots" | "tasks"));
        Declared {
            capabilities: json::encode(&capabilities),
            client_info: meta::IDENTITY,
            prefers_handshake: false,
        }
    }
}
