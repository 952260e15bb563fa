//! Keeping each server's last tools, failure and stderr in the history, and recalling the failure.

use std::{sync::Arc, time::SystemTime};

use super::Gateway;
use crate::{
    discovery::{List, Server},
    history::{Kept, Stderr, Tools, Writer, millis},
    report::{
        ServerReport, State,
        api::{FailureReport, PastFailure},
        redact::clean,
    },
    state::StateDir,
    tasks::blocking,
    telemetry::EventKind,
};

/// The lines of a server's stderr that outlast its gateway.
const STDERR_LINES: usize = 200;

impl Gateway {
    /// Records what becomes known of the servers, until the gateway shuts down.
    pub(crate) fn keep_history(&self, writer: &Writer) {
        let (mut events, relay, writer) = (self.events(), Arc::downgrade(&self.relay), writer.clone());
        self.relay.context.tasks.spawn(async move {
            while let Some((event, relay)) = events.next().await.zip(relay.upgrade()) {
                let servers = relay.servers();
                let Some(server) = servers.iter().find(|it| event.server.as_deref() == Some(it.name()))
                else {
                    continue;
                };
                match (event.kind(), &event.failure) {
                    (Some(EventKind::State), Some(failure)) => {
                        writer.keep(server.name(), failure.clone());
                        keep_stderr(server, &writer);
                    }
                    (Some(EventKind::Catalog), _) => keep_tools(server, &writer),
                    _ => {}
                }
            }
        });
    }

    /// The servers' reports, each idle one with the last failure that the history in `state` has for its name.
    pub(crate) async fn report_with_past(&self, state: Option<&StateDir>) -> Vec<ServerReport> {
        let mut servers = self.report().servers;
        let Some(state) = state else { return servers };
        for server in servers.iter_mut().filter(|server| server.state.parse() == Ok(State::Idle)) {
            let (state, name) = (state.clone(), server.name.clone());
            match blocking(move || Kept::<FailureReport>::of(&state, &name)).await.flatten() {
                Ok(kept) => {
                    server.last_failure = kept.map(|Kept { time, value, .. }| PastFailure {
                        age_seconds: (millis(SystemTime::now()).saturating_sub(time) / 1000) as u32,
                        failure: Some(value),
                    });
                }
                Err(error) => {
                    server.warnings.push(clean(&format!("its last failure cannot be read: {error}")))
                }
            }
        }
        servers
    }

    /// After [`shutdown`](Self::shutdown), records the servers' last words and waits briefly for the disk.
    pub(crate) async fn finish_history(&self, writer: &Writer) {
        for server in self.relay.servers().iter() {
            keep_stderr(server, writer);
        }
        writer.flush().await;
    }
}

fn keep_tools(server: &Server, writer: &Writer) {
    let offer = server.status().offer;
    let sizes = offer[List::Tools]
        .entries
        .iter()
        .map(|tool| (clean(&tool.key), tool.definition.original().len() as u64));
    // A server that is down offers nothing, which says nothing of what it has.
    if offer[List::Tools].is_fetched() {
        writer.keep(server.name(), Tools(sizes.collect()));
    }
}

fn keep_stderr(server: &Server, writer: &Writer) {
    let mut lines = server.output().map(|output| output.follow().0).unwrap_or_default();
    if !lines.is_empty() {
        lines.drain(..lines.len().saturating_sub(STDERR_LINES));
        writer.keep(server.name(), Stderr { lines });
    }
}
