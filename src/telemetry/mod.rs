//! Spans, metrics, logs and events.
//!
//! Callers say each thing once, to a [`Discovery`], a [`Call`] or [`Telemetry::emit`]. That makes a
//! small record, from which the metrics, the log and the recorder are fed. Spans are built from the
//! records only when they are exported or shown.

mod call;
mod context;
mod discovery;
mod events;
mod export;
pub mod logs;
mod metrics;
mod names;
pub mod otlp_json;
mod record;
mod recorder;
mod saved;
mod spans;
#[cfg(test)]
mod tests;
mod troubles;
pub mod waterfall;

use std::{
    env, fmt, io,
    sync::{Arc, OnceLock},
    time::{Duration, Instant, SystemTime},
};

pub use call::{Call, Peer};
pub use context::{Carrier, SpanRef, TraceParent};
pub use discovery::{Attempt, Discovery};
pub use events::{EventKind, Subscription};
pub use metrics::CONTENT_TYPE as METRICS_CONTENT_TYPE;
use opentelemetry_sdk::trace::SpanData;
pub use record::{Outcome, Transport};
pub use saved::last_run;

use self::{
    events::Bus,
    export::Export,
    metrics::Metrics,
    record::{Record, Side},
    recorder::Recorder,
    troubles::Troubles,
};
use crate::{
    history,
    report::{Cause, api::Event},
    state::StateDir,
};

/// One gateway's telemetry. Clones share it. The default records in memory and exports nothing.
#[derive(Clone, Default)]
pub struct Telemetry(Arc<Shared>);

#[derive(Default)]
struct Shared {
    bus: Bus,
    metrics: Arc<Metrics>,
    recorder: Recorder,
    export: Option<Export>,
    captures_payloads: bool,
    history: OnceLock<history::Writer>,
    audit: history::Audit,
    troubles: Troubles,
}

impl Telemetry {
    /// Telemetry that exports as the `OTEL_*` variables say. Where they ask for no export, no thread
    /// starts and nothing is dialled. A setting that cannot work is logged, and stops only the export.
    pub fn from_env() -> Self {
        let metrics = Arc::<Metrics>::default();
        let capture = env::var("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").unwrap_or_default();
        Self(Arc::new(Shared {
            export: Export::from_env(&metrics),
            metrics,
            captures_payloads: ["true", "span_only", "span_and_event"].contains(&&*capture.to_lowercase()),
            ..Shared::default()
        }))
    }

    /// Has every tool call go into the history too. The first writer that is given stays.
    pub(crate) fn with_history(self, writer: Option<history::Writer>) -> Self {
        if let Some(writer) = writer {
            self.0.history.get_or_init(|| writer);
        }
        self
    }

    pub(crate) fn history(&self) -> Option<&history::Writer> {
        self.0.history.get()
    }

    pub(crate) fn audit(&self) -> &history::Audit {
        &self.0.audit
    }

    pub(crate) fn troubles(&self) -> &Troubles {
        &self.0.troubles
    }

    /// What is wrong with the gateway itself, the audit log included.
    pub(crate) fn all_troubles(&self) -> Vec<String> {
        self.audit().fault().into_iter().chain(self.troubles().all()).collect()
    }

    /// Begins the `mcp.discovery` span, under the caller's current `tracing` span or `TRACEPARENT`.
    pub(crate) fn discovery(&self) -> Discovery {
        Discovery::begin(self.clone())
    }

    /// Begins the record of a client's request or notification. Its parent is the context in `meta`,
    /// else that in the HTTP `header`; given both, the header's becomes a link.
    pub fn call(&self, method: &'static str, meta: Carrier<'_>, header: Carrier<'_>) -> Call {
        Call::begin(self.clone(), method, meta, header)
    }

    /// Numbers, dates and publishes `event`, and counts it in the metrics.
    pub fn emit(&self, event: Event) -> Arc<Event> {
        self.0.metrics.event(&event);
        if let Event { server: Some(server), changes: Some(changes), .. } = &event {
            tracing::info!(server, "the tools of {server} changed: {changes}");
        }
        if event.kind() == Some(EventKind::Reload) {
            self.audit_reload(event.message.as_deref().unwrap_or_default());
        }
        self.0.bus.publish(event)
    }

    /// The recent events, and then each new one, with no gap between them.
    pub fn subscribe(&self) -> Subscription {
        self.0.bus.subscribe()
    }

    /// As [`Self::subscribe`], with an event of kind `calls` at most twice a second while calls come and go.
    pub fn subscribe_with_calls(&self) -> Subscription {
        self.0.bus.subscribe_with_calls()
    }

    /// Takes a server that has left the config out of the gauges.
    pub(crate) fn forget(&self, server: &str) {
        self.0.metrics.forget(server);
    }

    /// Records the end of a client's session, which began at `since`.
    pub(crate) fn session_ended(&self, transport: Transport, protocol: &'static str, since: Instant) {
        self.0.metrics.session(Side { transport, protocol }, since.elapsed());
    }

    /// Records the end of a connection to `server`; `cause` is given if a failure ended it.
    pub(crate) fn upstream_session_ended(
        &self,
        server: &str,
        transport: Transport,
        protocol: &'static str,
        lasted: Duration,
        cause: Option<Cause>,
    ) {
        self.0.metrics.upstream_session(server, Side { transport, protocol }, lasted, cause);
    }

    /// The metrics in Prometheus's text format.
    pub fn metrics_text(&self) -> String {
        self.0.metrics.prometheus_text()
    }

    /// All that the recorder holds, as one line of OTLP JSON.
    pub fn trace_json(&self) -> String {
        otlp_json::write(self.spans())
    }

    /// Keeps the recorder's spans for `rollcall trace` to show when no gateway runs.
    pub fn save_last(&self, state: &StateDir) -> io::Result<()> {
        saved::save(state, &self.trace_json())
    }

    /// Ends the event subscriptions and sends what is not exported yet. Takes less than 2 s.
    pub async fn shutdown(&self) {
        self.0.bus.close();
        if let Some(export) = &self.0.export {
            export.shutdown().await;
        }
    }

    /// Who edited the config is not known, so the line has no user.
    fn audit_reload(&self, message: &str) {
        let mut call = history::Call { time: history::millis(SystemTime::now()), ..history::Call::default() };
        match message.strip_prefix("refused: ") {
            Some(reason) => (call.outcome, call.error) = (history::Outcome::Failed, reason),
            None => call.result = message,
        }
        let event = history::AuditEvent::Operator;
        self.audit().record(&call, history::AuditContext { event, method: "config", ..Default::default() });
    }

    fn spans(&self) -> Vec<SpanData> {
        spans::build(&self.0.recorder.records())
    }

    /// The export, if spans are part of it.
    fn span_export(&self) -> Option<&export::Spans> {
        self.0.export.as_ref()?.spans.as_ref()
    }

    /// The first of our spans under a caller's `parent`. The sampler's verdict holds for all below it.
    fn entry_span(&self, parent: Option<SpanRef>) -> SpanRef {
        let span = SpanRef::under(parent);
        SpanRef {
            sampled: self.span_export().map_or(span.sampled, |export| export.samples(span, parent)),
            ..span
        }
    }

    fn export(&self, span: SpanRef, record: impl FnOnce() -> Record) {
        if let Some(spans) = self.span_export().filter(|_| span.sampled) {
            spans.push(record());
        }
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry").field("exports", &self.0.export.is_some()).finish_non_exhaustive()
    }
}
