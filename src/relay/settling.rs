//! How long clients wait for servers that are still starting.

use std::time::{Duration, Instant};

use tokio::time::timeout_at;

use super::{Relay, caller::Caller};
use crate::{
    agents::AgentProfile,
    catalog::Member,
    discovery::{Mode, Server},
    report::{Stage, State},
    tasks::until,
};

/// How long a server that a reload has added holds clients up.
const RELOAD_WAIT: Duration = Duration::from_secs(1);
/// An answer that says why a server is late must reach the client before that gives up.
const MARGIN: Duration = Duration::from_millis(1500);
/// Longer than any client waits.
const NO_LIMIT: Duration = Duration::from_secs(3600);

/// Waits until the caller's servers have got past `stage`, or for as long as the caller can be kept waiting.
pub(super) async fn wait_for(
    relay: &Relay,
    caller: &Caller,
    stage: Stage,
    is_excused: impl Fn(&Server) -> bool,
) {
    let is_starting = |server: &Server| !server.is_settled() || server.awaits_first(stage);
    if relay.catalogs.any_needs_user() {
        Box::pin(wait_for_own(relay, caller, &is_excused)).await;
    }
    let rights = relay.rights_of(&caller.client);
    let is_in_sight = |server: &Server| {
        caller.client.scope.includes(server.name())
            && !is_excused(server)
            && rights.as_ref().is_none_or(|rights| rights.grant(&server.config()).is_some())
    };
    if !relay.servers().iter().any(|server| is_starting(server) && is_in_sight(server)) {
        return;
    }
    let agent = AgentProfile::of_client(&caller.name());
    let deadline_of = |server: &Server| {
        (is_starting(server) && is_in_sight(server)).then(|| deadline(relay, agent, server)).flatten()
    };
    until_deadlines(relay, deadline_of).await;
}

/// Waits for the servers that are being opened with the caller's own credentials, of which nothing is stored.
async fn wait_for_own(relay: &Relay, caller: &Caller, is_excused: &impl Fn(&Server) -> bool) {
    let is_awaited = |Member { server, status, .. }: &Member| {
        server.audience.is_instance()
            && status.config.needs_user()
            && server.state() == State::Starting
            && !is_excused(server)
    };
    let settled = until(&relay.context.changed, || {
        (!relay.view(&caller.client).members.iter().any(is_awaited)).then_some(())
    });
    drop(timeout_at((caller.arrived + relay.context.settings().startup_wait).into(), settled).await);
}

/// Until when `agent` is kept waiting for a server that is starting. None if it need not wait.
fn deadline(relay: &Relay, agent: &AgentProfile, server: &Server) -> Option<Instant> {
    let (status, is_wrapped) = (server.status(), relay.context.mode == Mode::Wrap);
    let own_timeout = status.config.options.connect_timeout;
    let briefly = || {
        let wait = relay.context.settings().startup_wait;
        (relay.started + wait).max(server.since + wait.min(RELOAD_WAIT))
    };
    let within = |patience: Duration| relay.started + patience.saturating_sub(MARGIN);
    match agent.start_patience() {
        // The disk answers in a moment, or is given up on.
        _ if status.is_recalling => Some(server.since + NO_LIMIT),
        // Only a wrapper with no timeout of its own waits on for a server that has been found late.
        _ if status.state == State::Failed && (!is_wrapped || own_timeout.is_some()) => None,
        // What is stored will do for a client that can be told of a change later.
        _ if status.is_stored && !agent.lists_once => None,
        // A direct connection would be waited for as long. The entry's timeout may be the client's own.
        patience if is_wrapped => {
            Some(within(patience.map_or(NO_LIMIT, |usual| own_timeout.map_or(usual, |own| own.max(usual)))))
        }
        // This client would go without the server's tools for its whole session.
        Some(patience) if agent.lists_once && !status.is_stored => Some(within(patience).max(briefly())),
        _ => (agent.lists_once || !server.is_settled()).then(briefly),
    }
}

/// Waits until no server has a deadline that is still to come.
pub async fn until_deadlines(relay: &Relay, deadline_of: impl Fn(&Server) -> Option<Instant>) {
    let to_come = |server: &Server| deadline_of(server).filter(|deadline| *deadline > Instant::now());
    loop {
        // A change to a server can bring its deadline forward.
        let changed = relay.context.changed.notified();
        // Servers start in the config's order, so the last is the likeliest to be still awaited.
        let Some(deadline) = relay.servers().iter().rev().find_map(|server| to_come(server)) else { return };
        drop(timeout_at(deadline.into(), changed).await);
    }
}

/// Waits until no server `is_awaited`.
pub async fn until_none(relay: &Relay, is_awaited: impl Fn(&Server) -> bool) {
    // Servers start in the config's order, so the last is the likeliest to be still awaited.
    let is_over = || !relay.servers().iter().rev().any(|server| is_awaited(server));
    until(&relay.context.changed, || is_over().then_some(())).await;
}
