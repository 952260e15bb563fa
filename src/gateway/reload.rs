//! Puts an edited roster in force, restarting only the servers that need it.

use std::{
    fmt::Display,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use super::Gateway;
use crate::{
    config::{ConfigError, GuardSettings, Roster, ServerConfig, Settings, StoreUrl},
    discovery::{Declared, List, Mode, Server},
    relay::{self, NoSuchServer},
    report::{api::Event, redact::clean},
    tasks::blocking,
    telemetry::EventKind,
};

/// What reloads keep between them.
pub(super) struct Reloads {
    /// Reads the config again. It may block.
    read: OnceLock<Arc<ReadConfig>>,
    /// Readings take turns, so that a slow one cannot undo a later one.
    turn: tokio::sync::Mutex<()>,
    /// The guard keeps the settings that it started with.
    guard: GuardSettings,
    /// So does the connection to the store.
    store: Option<StoreUrl>,
    /// Why the config on disk is not wholly in force.
    error: Mutex<Option<String>>,
    /// Servers that have been replaced, while their calls finish.
    retiring: Mutex<Vec<Arc<Server>>>,
}

type ReadConfig = dyn Fn() -> Result<Roster, ConfigError> + Send + Sync;

/// Why a server was not restarted.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RestartError {
    #[error(transparent)]
    Unknown(#[from] NoSuchServer),
    #[error("{0}")]
    Unreadable(String),
}

impl Reloads {
    pub fn new(settings: &Settings) -> Self {
        Self {
            read: OnceLock::new(),
            turn: Default::default(),
            guard: settings.guard.clone(),
            store: settings.store.clone(),
            error: Mutex::default(),
            retiring: Mutex::default(),
        }
    }

    pub fn take_retiring(&self) -> Vec<Arc<Server>> {
        std::mem::take(&mut self.retiring.lock())
    }
}

impl Gateway {
    /// Puts `roster` in force. Servers that are gone, or must be started anew, stop once their calls have finished.
    ///
    /// The future ends when the new servers have settled, and clients are then told of all changes at once.
    /// Dropping it only tells them sooner.
    pub fn reload(&self, roster: Roster) -> impl Future<Output = ()> + Send + use<> {
        let relay = self.relay.clone();
        let deferral = relay.subscriptions.defer_changes();
        let before = self.settings();
        let waiting = (roster.settings.guard != self.reloads.guard)
            .then_some("\"guard\" waits for a restart of rollcall")
            .or((roster.settings.store != self.reloads.store)
                .then_some("\"store\" waits for a restart of rollcall"));
        *self.reloads.error.lock() = waiting.map(String::from);
        relay.context.replace_settings(roster.settings);
        let mut changes = self.replace_servers(roster.servers);
        self.apply_settings(&before);
        if changes.is_empty() {
            changes.push("no server changed".into());
        }
        changes.extend(waiting.map(String::from));
        tracing::info!("reloaded the config: {}", changes.join(", "));
        self.emit_reload(&changes.join(", "));
        async move {
            let patience = relay.context.settings().startup_wait;
            relay::until_deadlines(&relay, |server| (!server.is_settled()).then(|| server.since + patience))
                .await;
            drop(deferral);
        }
    }

    /// Notes that the config on disk cannot be read. The servers stay as they are.
    pub fn refuse_reload(&self, reason: impl Display) {
        let reason = clean(&reason.to_string());
        *self.reloads.error.lock() = Some(reason.clone());
        tracing::warn!("the edited config is not in force: {reason}");
        self.emit_reload(&format!("refused: {reason}"));
        self.relay.context.changed.notify_waiters();
    }

    /// Why the last roster is not in force, or not all of it.
    pub fn reload_error(&self) -> Option<String> {
        self.reloads.error.lock().clone()
    }

    /// Says how [`reread`](Self::reread) gets the roster. `read` runs on a thread of its own.
    pub(crate) fn reread_with(&self, read: impl Fn() -> Result<Roster, ConfigError> + Send + Sync + 'static) {
        self.reloads.read.get_or_init(|| Arc::new(read));
    }

    /// Reads the config again, and reloads it or says why not.
    pub(crate) async fn reread(&self) -> Result<(), String> {
        let Some(read) = self.reloads.read.get().cloned() else { return Ok(()) };
        let _turn = self.reloads.turn.lock().await;
        let read = blocking(move || read().map_err(|error| error.to_string())).await;
        let roster = read
            .map_err(|error| error.to_string())
            .flatten()
            .inspect_err(|reason| self.refuse_reload(reason))?;
        self.relay.context.tasks.spawn(self.reload(roster));
        Ok(())
    }

    /// [`restart`](Self::restart) for a person's command. A wrapper does not watch its entry, so it reads it now.
    pub(crate) async fn reread_and_restart(&self, name: &str) -> Result<(), RestartError> {
        let before = self.relay.select(&[name.into()])?;
        if self.relay.context.mode == Mode::Wrap {
            self.reread().await.map_err(RestartError::Unreadable)?;
        }
        let is_served = |server: &Arc<Server>| self.relay.servers().iter().any(|it| Arc::ptr_eq(it, server));
        // A server that the reading has replaced is starting already.
        if before.iter().any(is_served) {
            self.restart(name)?;
        }
        Ok(())
    }

    /// Says what it did to each server.
    fn replace_servers(&self, configs: Vec<ServerConfig>) -> Vec<String> {
        let (mut old, mut changes, mut servers) = (self.relay.servers().to_vec(), Vec::new(), Vec::new());
        for config in configs.into_iter().map(Arc::new) {
            let name = &config.name;
            let before = old.extract_if(.., |server| server.name() == name).next();
            let options_differ =
                before.as_ref().is_some_and(|before| before.config().options != config.options);
            if let Some(kept) = before.as_ref().filter(|before| before.reconfigure(&config)) {
                for instance in self.with_instances(kept).iter().filter(|it| it.audience.is_instance()) {
                    instance.reconfigure(&config);
                }
                changes.extend(options_differ.then(|| format!("updated {name}")));
                servers.push(kept.clone());
                continue;
            }
            changes.push(format!("{} {name}", if before.is_some() { "restarted" } else { "added" }));
            servers.push(self.launch(config, before.clone()));
            before.inspect(|before| self.retire(before));
        }
        for gone in &old {
            changes.push(format!("removed {}", gone.name()));
            self.retire(gone);
        }
        self.relay.set_servers(servers);
        for gone in &old {
            self.telemetry().forget(gone.name());
        }
        changes
    }

    /// Acts on the settings that are not simply read anew at each use.
    fn apply_settings(&self, before: &Settings) {
        let now = self.settings();
        self.direct_audit_log();
        self.relay.announce_rights(before);
        for server in &self.relay.select(&[]).unwrap_or_default() {
            if now.shared_capabilities != before.shared_capabilities && server.audience.is_shared() {
                server.declare(Declared::shared(&now));
            }
            if (now.max_name_length, &now.search) != (before.max_name_length, &before.search) {
                self.relay.announce(server, &[List::Tools, List::Prompts]);
            }
        }
    }

    fn retire(&self, server: &Arc<Server>) {
        self.relay.announce(server, &List::ALL);
        let name = Some(server.name().into());
        self.telemetry().emit(Event { server: name, tools: Some(0), ..Event::of(EventKind::Catalog) });
        let mut retiring = self.reloads.retiring.lock();
        retiring.retain(|server| !server.has_ended());
        for server in self.with_instances(server) {
            retiring.push(server.clone());
            // Each call has its own deadline, so the wait is bounded.
            self.relay.context.tasks.spawn(server.retire());
        }
    }

    fn with_instances(&self, server: &Server) -> Vec<Arc<Server>> {
        self.relay.select(&[server.name().into()]).unwrap_or_default()
    }

    fn emit_reload(&self, message: &str) {
        self.telemetry().emit(Event { message: Some(clean(message)), ..Event::of(EventKind::Reload) });
    }
}
