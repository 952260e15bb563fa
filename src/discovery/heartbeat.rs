//! Checks that a quiet server still answers.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::{sleep, sleep_until, timeout};

use super::{Declared, Server, readiness::Input};
use crate::{
    os::process,
    upstream::{Connection, Fault},
    wire::{Method, Revision},
};

/// Asks for a sign of life at every interval, until the server is found dead or frozen.
pub(super) async fn beat(server: &Server, connection: &Arc<Connection>, declared: &Declared) -> Fault {
    loop {
        let settings = server.context.settings();
        sleep_until(server.context.next_beat(settings.heartbeat_interval)).await;
        if !connection.take_heard()
            && let Err(fault) = check(server, connection, declared, settings.heartbeat_timeout).await
        {
            return fault;
        }
    }
}

async fn check(
    server: &Server,
    connection: &Arc<Connection>,
    declared: &Declared,
    limit: Duration,
) -> Result<(), Fault> {
    let mut answer = pin!(ask(connection, declared, limit));
    let silence = Fault::Unresponsive { limit };
    let mut was_busy = false;
    let answer = loop {
        let had_calls = server.calls() > 0;
        if let Ok(answer) = timeout(limit, &mut answer).await {
            break answer;
        }
        if connection.take_heard() {
            break Ok(());
        }
        // A server that works on one thing at a time cannot answer during a long call.
        let is_busy = had_calls || server.calls() > 0;
        if !is_busy || connection.pid().is_some_and(process::is_stopped) {
            return Err(silence);
        }
        if !was_busy {
            was_busy = true;
            server.tell(Input::Busy(Some(Arc::new(server.explain(&silence)))));
        }
    };
    if was_busy {
        server.tell(Input::Busy(None));
    }
    // The answer itself must not excuse the next heartbeat.
    connection.take_heard();
    match answer {
        Err(fault) if shows_death(&fault, server.calls() > 0) => Err(fault),
        _ => Ok(()),
    }
}

/// Some servers ignore pings, so one that is silent for half of `limit` is asked for its tools as well.
async fn ask(connection: &Arc<Connection>, declared: &Declared, limit: Duration) -> Result<(), Fault> {
    let revision = connection.revision();
    let request = |method| connection.request(method, declared.params(revision));
    let ping = if revision.is_some_and(Revision::is_stateless) { Method::Discover } else { Method::Ping };
    let second_opinion = async {
        sleep(limit / 2).await;
        request(Method::ListTools).await
    };
    tokio::select! {
        answer = request(ping) => answer.map(drop),
        answer = second_opinion => answer.map(drop),
    }
}

/// A refusal of the heartbeat itself is still a sign of life.
fn shows_death(fault: &Fault, is_busy: bool) -> bool {
    match fault {
        Fault::Status(answer) => !is_busy && matches!(answer.status.as_u16(), 401 | 403 | 404 | 502..=504),
        Fault::Invalid { .. } | Fault::Rpc { .. } | Fault::TooLarge { .. } => false,
        fault => !is_busy || fault.spares_open_requests(),
    }
}
