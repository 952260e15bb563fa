//! How long clients wait for servers that are still starting.

use std::time::{Duration, Instant};

use tokio::time::timeout_at;

use super::{Relay, caller::Caller};
use crate::{discovery::Server, tasks::until};

const RELOAD_WAIT: Duration = Duration::from_secs(1);

/// Waits for the caller's servers that are still starting, for `startupWait` from the gateway's start.
/// One that a reload has added holds clients up only for a moment.
pub(super) async fn wait_for_start(relay: &Relay, caller: &Caller, is_excused: impl Fn(&Server) -> bool) {
    let (started, patience) = (relay.context.started, relay.context.settings().startup_wait);
    let deadline_of = |server: &Server| (started + patience).max(server.since + patience.min(RELOAD_WAIT));
    let is_excused = |server: &Server| !caller.client.scope.includes(server.name()) || is_excused(server);
    until_settled(relay, deadline_of, is_excused).await;
}

/// Waits for the servers that are still starting, each until its deadline.
pub async fn until_settled(
    relay: &Relay,
    deadline_of: impl Fn(&Server) -> Instant,
    is_excused: impl Fn(&Server) -> bool,
) {
    let is_awaited =
        |server: &Server| !server.is_settled() && !is_excused(server) && deadline_of(server) > Instant::now();
    let servers = relay.servers();
    let last_deadline =
        servers.iter().filter(|server| is_awaited(server)).map(|server| deadline_of(server)).max();
    if let Some(deadline) = last_deadline {
        drop(timeout_at(deadline.into(), until_none(relay, is_awaited)).await);
    }
}

/// Waits until no server `is_awaited`.
pub async fn until_none(relay: &Relay, is_awaited: impl Fn(&Server) -> bool) {
    // Servers start in the config's order, so the last is the likeliest to be still awaited.
    let is_over = || !relay.servers().iter().rev().any(|server| is_awaited(server));
    until(&relay.context.changed, || is_over().then_some(())).await;
}
