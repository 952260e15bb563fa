//! What all the servers of one gateway share.

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use super::Server;
use crate::{
    config::{Settings, Target},
    discovery::{Audience, List, Mode, cache::Cache, pacer::Pacer},
    state::StateDir,
    tasks::{Budget, Tasks},
    telemetry::{Discovery, Telemetry},
    upstream::{Connection, Upstream, dial::Dialer},
    wire::Message,
};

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
    pub telemetry: Telemetry,
    /// The span that all attempts hang under.
    pub discovery: Discovery,
    pub state: Option<StateDir>,
    pub dialer: Dialer,
    /// The memory that messages in flight may take.
    pub budget: Budget,
    /// Each server's driver, and whatever else lives as long as the gateway.
    pub tasks: Tasks,
    /// Wakes its waiters whenever any server's status changes.
    pub changed: Notify,
    /// Wakes its waiters when the settings are replaced.
    pub reloaded: Notify,
    pub(super) cache: Option<Cache>,
    pub(super) pacer: Arc<Pacer>,
    /// For a single attempt at each: the servers that were found in clients' files, in their order.
    found: Mutex<Vec<Weak<Server>>>,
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
        let (tasks, pacer) = (Tasks::default(), Arc::<Pacer>::default());
        tasks.spawn(pacer.clone().run());
        Self {
            mode,
            cache: state.clone().filter(|_| mode != Mode::Once).map(Cache::new),
            pacer,
            budget: Budget::new(settings.limits.bytes_in_flight),
            discovery: telemetry.discovery(),
            telemetry,
            state,
            dialer,
            tasks,
            changed: Notify::new(),
            reloaded: Notify::new(),
            settings: RwLock::new(Arc::new(settings)),
            found: Mutex::default(),
            observer: OnceLock::new(),
        }
    }

    /// The settings in force.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    /// Puts reloaded settings in force.
    pub fn replace_settings(&self, settings: Settings) {
        self.budget.set_limit(settings.limits.bytes_in_flight);
        *self.settings.write() = Arc::new(settings);
        self.reloaded.notify_waiters();
    }

    /// Names the one observer.
    pub fn observe(&self, observer: Weak<dyn Observer>) {
        self.observer.get_or_init(|| observer);
    }

    pub(super) fn observer(&self) -> Option<Arc<dyn Observer>> {
        self.observer.get()?.upgrade()
    }

    /// Tells the observer, and those who wait on any server, that `server` has changed.
    pub(super) fn publish(&self, server: &Server, news: &[List]) {
        if let Some(observer) = self.observer() {
            observer.changed(server, news);
        }
        self.changed.notify_waiters();
    }

    pub(super) fn note_found(&self, server: &Arc<Server>) {
        if self.mode == Mode::Once && server.config().origin.client.is_some() {
            self.found.lock().push(Arc::downgrade(server));
        }
    }

    pub(super) fn found_servers(&self) -> Vec<Arc<Server>> {
        self.found.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(super) fn upstream(&self, target: &Target, audience: &Audience) -> Upstream {
        let limit = self.settings().limits.message_bytes;
        Upstream::new(target.clone(), self.dialer.clone(), self.state.clone(), limit)
            .with_budget(self.budget.clone())
            .on_behalf_of(audience.principal().map(|user| user.delegation.clone()))
    }
}
