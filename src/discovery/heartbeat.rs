//! Watches over a running server: whether it still answers, and whether it is still needed.

use std::{sync::Arc, time::Instant};

use tokio::time::{sleep, sleep_until, timeout};

use super::{Declared, Server, readiness::Input};
use crate::{
    tasks::until,
    upstream::{Connection, Fault, process},
    wire::{Method, Revision},
};

/// Asks a quiet server for a sign of life, until it is found dead or frozen.
pub(super) async fn beat(server: &Server, connection: &Arc<Connection>, declared: &Declared) -> Fault {
    loop {
        let settings = server.context.settings();
        sleep(settings.heartbeat_interval).await;
        if connection.take_heard() {
            continue;
        }
        let method = if connection.revision().is_some_and(Revision::is_stateless) {
            Method::Discover
        } else {
            Method::Ping
        };
        let mut answer = std::pin::pin!(connection.request(method, declared.params(connection.revision())));
        let silence = Fault::Unresponsive { limit: settings.heartbeat_timeout };
        let mut was_busy = false;
        let answer = loop {
            let had_calls = server.shared.lock().calls > 0;
            if let Ok(answer) = timeout(settings.heartbeat_timeout, &mut answer).await {
                break answer.map(drop);
            }
            // Some servers never answer a ping, and show that they live by answering calls.
            if connection.take_heard() {
                break Ok(());
            }
            // A server that works on one thing at a time cannot answer during a long call.
            let is_busy = had_calls || server.shared.lock().calls > 0;
            if !is_busy || connection.pid().is_some_and(process::is_stopped) {
                return silence;
            }
            if !std::mem::replace(&mut was_busy, true) {
                server.tell(Input::Busy(Some(Arc::new(server.explain(&silence)))));
            }
        };
        if was_busy {
            server.tell(Input::Busy(None));
        }
        match answer {
            Err(fault) if shows_death(&fault, server.shared.lock().calls > 0) => return fault,
            _ => drop(connection.take_heard()),
        }
    }
}

/// A refusal of the heartbeat itself is still a sign of life.
fn shows_death(fault: &Fault, is_busy: bool) -> bool {
    match fault {
        Fault::Status(answer) => !is_busy && matches!(answer.status.as_u16(), 401 | 403 | 404 | 502..=504),
        Fault::Invalid { .. } | Fault::Rpc { .. } => false,
        fault => !is_busy || fault.spares_open_requests(),
    }
}

/// Stops the server once it has had no call and no subscriber for its idle timeout.
pub(super) async fn rest_when_idle(server: &Server) {
    let Some(idle_timeout) = server.policy.idle_timeout else { return };
    server.shared.lock().last_call = Instant::now();
    loop {
        let unused_since = until(&server.changed, || {
            let shared = server.shared.lock();
            (shared.calls == 0 && server.interests.is_empty()).then_some(shared.last_call)
        });
        let unused_since = unused_since.await;
        sleep_until((unused_since + idle_timeout).into()).await;
        let rested = server.update(|shared| {
            let is_unused =
                shared.calls == 0 && shared.last_call == unused_since && server.interests.is_empty();
            (is_unused.then(|| shared.handle(Input::Rest)), Vec::new())
        });
        if rested.is_some() {
            return;
        }
    }
}
