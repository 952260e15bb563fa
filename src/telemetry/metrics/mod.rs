//! The metrics, and what each record and event adds to them.

mod family;
mod prometheus;

use std::time::Duration;

pub use family::{BOUNDS, Family, Kind};
pub use prometheus::CONTENT_TYPE;
use strum::IntoEnumIterator;
use tokio::runtime::Handle;

use super::{
    EventKind, names,
    record::{CallRecord, DiscoveryRecord, Side, Text},
};
use crate::report::{Cause, State, api::Event};

pub struct Metrics {
    served: Family,
    relayed: Family,
    sessions: Family,
    upstream_sessions: Family,
    states: Family,
    tools: Family,
    attempts: Family,
    failures: Family,
    guard: Family,
    dropped: Family,
    tasks: Family,
    /// The one in which the gateway was made.
    runtime: Option<Handle>,
}

impl Default for Metrics {
    fn default() -> Self {
        let histogram = |name, help| Family::new(Kind::Histogram, name, help);
        let gauge = |name, help| Family::new(Kind::Gauge, name, help);
        let counter = |name, help| Family::new(Kind::Counter, name, help);
        Self {
            served: histogram("mcp.server.operation.duration", "Time from a client's request to its answer."),
            relayed: histogram("mcp.client.operation.duration", "Time that a server took to answer."),
            sessions: histogram("mcp.server.session.duration", "How long a client's session lasted."),
            upstream_sessions: histogram(
                "mcp.client.session.duration",
                "How long a server stayed connected.",
            ),
            states: gauge("rollcall.server.state", "1 for the state that a server is in, 0 for the others."),
            tools: gauge("rollcall.server.tools", "How many tools a server offers."),
            attempts: counter("rollcall.discovery.attempts", "Attempts to open a server."),
            failures: counter(
                "rollcall.discovery.failures",
                "Failures of a server, by stage, cause and finding.",
            ),
            guard: counter("rollcall.guard.events", "What the session guard noticed and did."),
            dropped: counter("rollcall.export.dropped_spans", "Spans that did not reach the collector."),
            tasks: gauge("rollcall.tasks", "How many asynchronous tasks are alive."),
            runtime: Handle::try_current().ok(),
        }
    }
}

impl Metrics {
    /// Every metric, as it stands now.
    pub fn families(&self) -> [&Family; 11] {
        if let Some(runtime) = &self.runtime {
            self.tasks.record(&[], runtime.metrics().num_alive_tasks() as f64);
        }
        [
            &self.served,
            &self.relayed,
            &self.sessions,
            &self.upstream_sessions,
            &self.states,
            &self.tools,
            &self.attempts,
            &self.failures,
            &self.guard,
            &self.dropped,
            &self.tasks,
        ]
    }

    pub fn prometheus_text(&self) -> String {
        prometheus::text(&self.families())
    }

    pub fn call(&self, call: &CallRecord) {
        let record = |family: &Family, target: &str, side: Option<Side>, error, code, took: Duration| {
            let target = if call.listed { target } else { names::OTHER };
            let only_for = |method, value| if call.method == method { value } else { "" };
            let labels = [
                (names::METHOD, call.method),
                (names::SERVER, call.texts.get(Text::Server)),
                (names::OPERATION, only_for(names::TOOLS_CALL, "execute_tool")),
                (names::TOOL, only_for(names::TOOLS_CALL, target)),
                (names::PROMPT, only_for(names::PROMPTS_GET, target)),
                (names::ERROR_TYPE, error),
                (names::STATUS_CODE, code),
                (names::PROTOCOL, side.map_or("", |side| side.protocol)),
                (names::TRANSPORT, side.map_or("", |side| side.transport.network())),
            ];
            family.record(&labels, took.as_secs_f64());
        };
        let (target, ending) = (call.texts.get(Text::Target), &call.ending);
        record(&self.served, target, call.client, ending.served_error_type(), ending.code(), call.end);
        for round in &call.rounds {
            let (took, ending) = (round.end.unwrap_or(call.end) - round.start, &round.ending);
            record(
                &self.relayed,
                call.upstream_target(),
                call.upstream,
                ending.error_type(),
                ending.code(),
                took,
            );
        }
    }

    pub fn discovery(&self, record: &DiscoveryRecord) {
        let server = (names::SERVER, &*record.server);
        if record.name == names::ATTEMPT {
            self.attempts.record(&[server], 1.);
        }
        if let Some(failure) = &record.failure {
            let (stage, cause) = (failure.stage.into(), failure.cause.into());
            let finding = (names::FINDING, failure.finding.map_or("", Into::into));
            self.failures.record(&[server, (names::STAGE, stage), (names::ERROR_TYPE, cause), finding], 1.);
        }
    }

    pub fn event(&self, event: &Event) {
        use EventKind::{Compaction, NoProgress, SteerAccepted, SteerDelivered};
        if let Some(NoProgress | Compaction | SteerAccepted | SteerDelivered) = event.kind() {
            self.guard(&event.kind);
        }
        let Some(server) = event.server.as_deref().map(|name| (names::SERVER, name)) else { return };
        if let Some(now) = &event.state {
            for state in State::iter().map(<&str>::from) {
                self.states.record(&[server, (names::STATE, state)], f64::from(state == now));
            }
        }
        if let Some(tools) = event.tools {
            self.tools.record(&[server], tools.into());
        }
    }

    pub fn forget(&self, server: &str) {
        let server = (names::SERVER, server);
        self.tools.remove(&[server]);
        for state in State::iter() {
            self.states.remove(&[server, (names::STATE, state.into())]);
        }
    }

    pub fn guard(&self, kind: &str) {
        self.guard.record(&[(names::EVENT_KIND, kind)], 1.);
    }

    pub fn dropped(&self, spans: usize) {
        self.dropped.record(&[], spans as f64);
    }

    pub fn session(&self, side: Side, lasted: Duration) {
        let labels = [(names::PROTOCOL, side.protocol), (names::TRANSPORT, side.transport.network())];
        self.sessions.record(&labels, lasted.as_secs_f64());
    }

    pub fn upstream_session(&self, server: &str, side: Side, lasted: Duration, cause: Option<Cause>) {
        let labels = [
            (names::SERVER, server),
            (names::PROTOCOL, side.protocol),
            (names::TRANSPORT, side.transport.network()),
            (names::ERROR_TYPE, cause.map_or("", Into::into)),
        ];
        self.upstream_sessions.record(&labels, lasted.as_secs_f64());
    }
}
