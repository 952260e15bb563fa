//! The record of one request, written on the relay's hot path: no formatting, and no span yet.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use super::{
    Carrier, SpanRef, Telemetry, TraceParent, names,
    record::{
        CallRecord, Clock, Decision, Ending, Outcome, Record, Round, Side, Text, Texts, ToolList, Transport,
    },
    recorder::Recorder,
};
use crate::report::api::{Event, ToolChanges};

/// The W3C specification asks that a `tracestate` of this length be passed on.
const LONGEST_TRACESTATE: usize = 512;
/// Backends keep 128 links of a span.
const MOST_MISSING: usize = 128;

/// The connection on which a request goes to its server.
#[derive(Clone, Copy, Debug)]
pub struct Peer<'a> {
    /// How messages reach the server.
    pub transport: Transport,
    /// The revision agreed with it.
    pub protocol: &'static str,
    /// Its host and port, if it has a URL.
    pub address: Option<(&'a str, u16)>,
}

/// One request from a client: a SERVER span, with a CLIENT span for each request to the server.
///
/// Every setter is optional and copies a few bytes. Dropping an unfinished call records it as cancelled.
pub struct Call {
    telemetry: Telemetry,
    /// Taken when the call ends.
    record: Option<Box<CallRecord>>,
    parent_in_header: bool,
}

impl Call {
    pub(super) fn begin(
        telemetry: Telemetry,
        method: &'static str,
        meta: Carrier<'_>,
        header: Carrier<'_>,
    ) -> Self {
        let [in_meta, in_header] = [meta, header].map(|carrier| carrier.traceparent.and_then(SpanRef::parse));
        let parent = in_meta.or(in_header);

        let mut record = Box::new(CallRecord {
            method,
            span: telemetry.entry_span(parent),
            parent,
            links: in_header.filter(|_| in_header != parent).into_iter().collect(),
            clock: Clock::start(),
            end: Duration::ZERO,
            is_running: false,
            ending: Ending::Cancelled,
            texts: Texts::new(),
            listed: false,
            client: None,
            client_address: None,
            upstream: None,
            upstream_port: 0,
            result_bytes: 0,
            rounds: Default::default(),
            decisions: Vec::new(),
            tool_list: None,
        });
        let state = if in_meta.is_some() { meta.tracestate } else { in_header.and(header.tracestate) };
        if let Some(state) = state.filter(|state| state.len() <= LONGEST_TRACESTATE) {
            record.texts.set(Text::TraceState, state);
        }
        Self { telemetry, record: Some(record), parent_in_header: in_meta.is_none() && in_header.is_some() }
    }

    /// The id of the trace that the caller named, if it named one.
    pub fn parent_trace(&self) -> Option<u128> {
        Some(u128::from_be_bytes(self.record.as_ref()?.parent?.trace.to_bytes()))
    }

    /// How the client is connected, the revision that it speaks, and its address if it has one.
    pub fn client(&mut self, transport: Transport, protocol: &'static str, address: Option<SocketAddr>) {
        let record = self.record();
        record.client = Some(Side { transport, protocol });
        record.client_address = address;
    }

    /// The request's id, as the client's JSON spells it.
    pub fn request_id(&mut self, id: &str) {
        let unquoted = id.strip_prefix('"').and_then(|id| id.strip_suffix('"'));
        self.record().texts.set(Text::RequestId, unquoted.unwrap_or(id));
    }

    /// The guard's session, by which `rollcall trace --session` filters.
    pub fn session(&mut self, session: &str) {
        self.record().texts.set(Text::Session, session);
    }

    /// The user for whom the client acts.
    pub fn user(&mut self, name: &str) {
        self.record().texts.set(Text::User, name);
    }

    /// Says, for operators, why the access rules or a rate kept the request back.
    pub fn refused(&mut self, reason: &str) {
        self.record().texts.set(Text::Refusal, reason);
    }

    /// The `Mcp-Session-Id`.
    pub fn mcp_session(&mut self, id: &str) {
        self.record().texts.set(Text::McpSession, id);
    }

    /// The tool or prompt, as the client named it. One that is not `listed` in the catalog stays out
    /// of span names and metrics.
    pub fn target(&mut self, name: &str, listed: bool) {
        let record = self.record();
        record.texts.set(Text::Target, name);
        record.listed = listed;
    }

    /// The tool or prompt as its server names it, where that differs.
    pub fn upstream_target(&mut self, name: &str) {
        self.record().texts.set(Text::UpstreamTarget, name);
    }

    /// The resource that the request is about.
    pub fn uri(&mut self, uri: &str) {
        self.record().texts.set(Text::Uri, uri);
    }

    /// The server that the request is for.
    pub fn server(&mut self, name: &str) {
        self.record().texts.set(Text::Server, name);
    }

    /// Links to the discovery span that says why the server is down.
    pub fn link(&mut self, span: SpanRef) {
        self.record().links.push(span);
    }

    /// How many tools a `tools/list` gave.
    pub fn listed(&mut self, tools: usize) {
        self.tool_list().count = tools;
    }

    /// A server whose tools are not in the list, and the discovery span that says why.
    pub fn missing(&mut self, server: &str, cause: &str, span: Option<SpanRef>) {
        if self.tool_list().missing.len() < MOST_MISSING {
            self.tool_list().missing.push(format!("{server}: {cause}"));
            self.record().links.extend(span);
        }
    }

    /// How the list differs from the one before.
    pub fn tools_changed(&mut self, changes: ToolChanges) {
        self.tool_list().changes = changes;
    }

    /// The first line of what a result with `isError` says.
    pub fn tool_error(&mut self, text: &str) {
        self.record().texts.set(Text::ToolError, text.trim_start().lines().next().unwrap_or_default());
    }

    /// A tool call's arguments, as JSON. Ignored unless the operator asked for payloads.
    pub fn arguments(&mut self, json: &[u8]) {
        self.payload(Text::Arguments, json);
    }

    /// A tool call's result, as JSON. Only its length is kept, unless the operator asked for payloads.
    pub fn result(&mut self, json: &[u8]) {
        self.record().result_bytes = json.len() as u64;
        self.payload(Text::Result, json);
    }

    /// Publishes a guard event, as [`Telemetry::emit`] does, and shows it on this call's span.
    pub fn emit(&mut self, event: Event) {
        let trace_id = Some(self.record().span.trace.to_string());
        let event = self.telemetry.emit(Event { trace_id, ..event });
        self.attach(event);
    }

    /// Shows a guard event that [`Telemetry::emit`] has already published on this call's span.
    pub fn attach(&mut self, event: Arc<Event>) {
        let record = self.record();
        record.decisions.push(Decision { at: record.clock.elapsed(), event });
    }

    /// Shows and counts a decision of the guard that is no event: `refused` or `handover`.
    pub fn decision(&mut self, kind: &'static str) {
        self.telemetry.0.metrics.guard(kind);
        self.attach(Arc::new(Event { kind: kind.into(), ..Event::default() }));
    }

    /// Begins a request to the server, and gives the `traceparent` to write into its `_meta`. With
    /// `None`, whatever the client put there passes untouched.
    pub fn upstream_start(&mut self, peer: Peer<'_>) -> Option<TraceParent> {
        self.upstream_end(Outcome::Ok);
        let (exports, parent_in_header) = (self.telemetry.span_export().is_some(), self.parent_in_header);
        let record = self.record();
        record.upstream = Some(Side { transport: peer.transport, protocol: peer.protocol });
        if let Some((host, port)) = peer.address {
            record.texts.set(Text::Host, host);
            record.upstream_port = port;
        }
        let span = SpanRef::under(Some(record.span));
        record.rounds.push(Round { span, start: record.clock.elapsed(), end: None, ending: Ending::Ok });
        let parent = if exports { Some(span) } else { record.parent.filter(|_| parent_in_header) };
        if let Some(record) = &self.record
            && self.telemetry.0.recorder.show_call(record)
        {
            self.telemetry.0.bus.calls_changed();
        }
        parent.map(TraceParent::from)
    }

    /// The `tracestate` to write beside the `traceparent`, when it came in a header and not in `_meta`.
    pub fn upstream_tracestate(&self) -> Option<&str> {
        let state = self.record.as_ref()?.texts.get(Text::TraceState);
        (self.parent_in_header && !state.is_empty()).then_some(state)
    }

    /// Ends the request to the server. Needed only if the call goes on, or ends otherwise than this.
    pub fn upstream_end(&mut self, outcome: Outcome<'_>) {
        let CallRecord { rounds, clock, .. } = self.record();
        if let Some(round) = rounds.last_mut().filter(|round| round.end.is_none()) {
            round.end = Some(clock.elapsed());
            round.ending = outcome.into();
        }
    }

    /// Ends the call, and with it any request to the server. A failure is logged, with the trace's id.
    pub fn finish(mut self, outcome: Outcome<'_>) {
        self.record().ending = outcome.into();
    }

    fn payload(&mut self, text: Text, json: &[u8]) {
        if self.telemetry.0.captures_payloads && self.record().method == names::TOOLS_CALL {
            self.record().texts.set(text, &String::from_utf8_lossy(json));
        }
    }

    fn tool_list(&mut self) -> &mut ToolList {
        self.record().tool_list.get_or_insert_default()
    }

    fn record(&mut self) -> &mut CallRecord {
        self.record.as_mut().expect("a call has its record until it ends")
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let Some(mut record) = self.record.take() else { return };
        record.end = record.clock.elapsed();
        if let Some(round) = record.rounds.last_mut().filter(|round| round.end.is_none()) {
            round.end = Some(record.end);
            round.ending = record.ending.clone();
        }
        log(&record, &self.telemetry.0.recorder);
        self.telemetry.0.metrics.call(&record);
        if let Some(history) = self.telemetry.0.history.get().filter(|_| record.method == names::TOOLS_CALL) {
            history.call(&record.for_history());
        }
        if self.telemetry.0.audit.is_on()
            && let Some((call, context)) = record.for_audit()
        {
            self.telemetry.0.audit.record(&call, context);
        }
        self.telemetry.export(record.span, || Record::of_call(&record));
        self.telemetry.0.recorder.keep_call(record);
        self.telemetry.0.bus.calls_changed();
    }
}

/// Of the calls that one failure ends together, only the first is a warning.
fn log(call: &CallRecord, recorder: &Recorder) {
    let (method, trace_id) = (call.method, call.span.trace);
    let text = |text| Some(call.texts.get(text)).filter(|text| !text.is_empty());
    match &call.ending {
        Ending::Failed(failure) if !recorder.repeats(failure) => tracing::warn!(
            server = text(Text::Server),
            name = text(Text::Target),
            stage = %failure.stage,
            cause = %failure.cause,
            %trace_id,
            "{method} failed: {}",
            failure.message
        ),
        ending => tracing::debug!(
            server = text(Text::Server),
            name = text(Text::Target),
            error = Some(ending.error_type()).filter(|error| !error.is_empty()),
            elapsed = ?call.end,
            %trace_id,
            "{method}"
        ),
    }
}
