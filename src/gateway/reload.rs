//! Puts an edited roster in force, touching only the servers that changed.

use std::{fmt::Display, sync::Arc};

use super::Gateway;
use crate::{
    config::{Roster, ServerConfig},
    discovery::Server,
    relay,
    report::{api::Event, redact::clean},
    telemetry::EventKind,
};

impl Gateway {
    /// Starts the servers that are new or changed, and stops those that are gone or changed once their calls
    /// have finished. Clients are told once, when the new ones have settled, and then this returns.
    pub async fn reload(&self, roster: Roster) {
        let relay = &self.relay;
        relay.context.replace_settings(roster.settings);
        *self.reload_error.lock() = None;
        let _announced_once = relay.subscriptions.defer_changes();
        let changes = self.replace_servers(roster.servers);
        self.announce(if changes.is_empty() { "no server changed".into() } else { changes.join(", ") });
        let patience = relay.context.settings().startup_wait;
        relay::until_settled(relay, |server| server.since + patience, |_| false).await;
    }

    /// Notes that the config on disk cannot be read. The servers stay as they are.
    pub fn refuse_reload(&self, reason: impl Display) {
        let reason = clean(&reason.to_string());
        *self.reload_error.lock() = Some(reason.clone());
        tracing::warn!("the edited config is not in force: {reason}");
        self.telemetry()
            .emit(Event { message: Some(format!("refused: {reason}")), ..Event::of(EventKind::Reload) });
        self.relay.context.changed.notify_waiters();
    }

    /// Why the last reload was refused, unless a later one worked.
    pub fn reload_error(&self) -> Option<String> {
        self.reload_error.lock().clone()
    }

    /// Says what it did to each server.
    fn replace_servers(&self, configs: Vec<ServerConfig>) -> Vec<String> {
        let (mut old, mut changes) = (self.relay.servers().to_vec(), Vec::new());
        let mut servers = Vec::new();
        for config in configs {
            let before = old
                .iter()
                .position(|server| server.name() == config.name)
                .map(|index| old.swap_remove(index));
            if let Some(same) = before.as_ref().filter(|server| is_same(&server.config, &config)) {
                servers.push(same.clone());
                continue;
            }
            changes.push(format!("{} {}", if before.is_some() { "restarted" } else { "added" }, config.name));
            servers.push(self.launch(config, before.clone()));
            if let Some(before) = &before {
                self.retire(before);
            }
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

    fn retire(&self, server: &Arc<Server>) {
        let context = &self.relay.context;
        self.relay.announce_removal(server);
        context.telemetry.emit(Event {
            server: Some(server.name().into()),
            tools: Some(0),
            ..Event::of(EventKind::Catalog)
        });
        let mut retiring = self.retiring.lock();
        retiring.retain(|server| !server.has_ended());
        for server in self.relay.select(&[server.name().into()]).unwrap_or_default() {
            retiring.push(server.clone());
            // Each call has its own deadline, so the wait is bounded.
            context.tasks.spawn(server.retire());
        }
    }

    fn announce(&self, changes: String) {
        tracing::info!("reloaded the config: {changes}");
        self.telemetry().emit(Event { message: Some(clean(&changes)), ..Event::of(EventKind::Reload) });
    }
}

fn is_same(old: &ServerConfig, new: &ServerConfig) -> bool {
    old.enabled == new.enabled && old.target == new.target && old.options == new.options
}
