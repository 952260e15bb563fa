//! How long clients wait for servers that are still starting.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use tokio::time::timeout_at;

use super::Relay;
use crate::{catalog::Scope, discovery::Server, tasks::until};

const RELOAD_WAIT: Duration = Duration::from_secs(1);

impl Relay {
    /// Waits for the servers in `scope` that are still starting, for `startupWait` from the gateway's start.
    /// One that a reload has added holds clients up only for a moment.
    pub(super) async fn settled(&self, scope: &Scope, is_excused: impl Fn(&Server) -> bool) {
        let edition = self.edition.load(Ordering::Acquire);
        if self.settled_in.load(Ordering::Relaxed) == edition {
            return;
        }
        if self.servers().iter().all(|server| server.is_settled()) {
            return self.settled_in.store(edition, Ordering::Relaxed);
        }
        let (started, patience) = (self.context.started, self.context.settings().startup_wait);
        let deadline_of =
            |server: &Server| (started + patience).max(server.since + patience.min(RELOAD_WAIT));
        self.settled_by(deadline_of, |server| !scope.includes(server.name()) || is_excused(server)).await;
    }

    /// Waits until no server `is_awaited`.
    pub async fn until_none(&self, is_awaited: impl Fn(&Server) -> bool) {
        // Servers start in order, so from the back each look ends at once, until the last.
        let is_over = || !self.servers().iter().rev().any(|server| is_awaited(server));
        until(&self.context.changed, || is_over().then_some(())).await;
    }

    /// Waits for the servers that are still starting, each until its deadline.
    pub async fn settled_by(
        &self,
        deadline_of: impl Fn(&Server) -> Instant,
        is_excused: impl Fn(&Server) -> bool,
    ) {
        let is_awaited = |server: &Server| {
            !server.is_settled() && !is_excused(server) && deadline_of(server) > Instant::now()
        };
        let last_deadline =
            self.servers().iter().filter(|server| is_awaited(server)).map(|server| deadline_of(server)).max();
        if let Some(deadline) = last_deadline {
            drop(timeout_at(deadline.into(), self.until_none(is_awaited)).await);
        }
    }
}
