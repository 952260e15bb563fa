//! The record of opening servers: a root, an attempt for each try at a server, and its stages.

use std::{env, sync::Arc, time::Duration};

use super::{
    SpanRef, Telemetry, names,
    record::{Clock, DiscoveryRecord, Record, StageRecord},
};
use crate::report::{Failure, Stage};

/// The `mcp.discovery` span. Clones share it, and attempts may go on under it after it has ended.
#[derive(Clone)]
pub struct Discovery(Arc<Root>);

struct Root {
    telemetry: Telemetry,
    span: SpanRef,
    open: parking_lot::Mutex<Option<DiscoveryRecord>>,
}

impl Discovery {
    pub(super) fn begin(telemetry: Telemetry) -> Self {
        let parent = SpanRef::current().or_else(|| SpanRef::parse(&env::var("TRACEPARENT").ok()?));
        let record =
            DiscoveryRecord { span: telemetry.entry_span(parent), ..begin(names::DISCOVERY, parent, "") };
        telemetry.0.recorder.keep_discovery(&Arc::new(record.clone()));
        Self(Arc::new(Root { telemetry, span: record.span, open: Some(record).into() }))
    }

    /// Begins an attempt at `server`. The wait before a retry is its first stage, [`Stage::Backoff`].
    pub fn attempt(&self, server: &str) -> Attempt {
        let telemetry = self.0.telemetry.clone();
        let mut record = begin(names::ATTEMPT, Some(self.0.span), server);
        record.number = Some(telemetry.0.recorder.next_attempt(server));
        let attempt = Attempt { telemetry, record };
        attempt.show();
        attempt
    }

    /// Records and logs a failure outside any attempt: a crash, a lost connection, a failed relisting.
    pub fn incident(&self, server: &str, failure: &Failure) -> SpanRef {
        let mut record = begin(names::INCIDENT, Some(self.0.span), server);
        record.failure = Some(Arc::new(failure.clone()));
        conclude(&self.0.telemetry, record)
    }

    /// Ends the span, once every server has had its first attempt. Later calls do nothing, and dropping
    /// the last clone does the same.
    pub fn finish(&self) {
        self.0.finish();
    }
}

impl Root {
    fn finish(&self) {
        if let Some(record) = self.open.lock().take() {
            conclude(&self.telemetry, record);
        }
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.finish();
    }
}

/// One try at opening a server: an `mcp.server.discovery` span, with a span for each stage.
///
/// Dropping an unfinished attempt records it as cancelled.
pub struct Attempt {
    telemetry: Telemetry,
    record: DiscoveryRecord,
}

impl Attempt {
    /// Begins `stage`, unless it is under way. The lists may overlap; any other stage ends here, and
    /// counts as given up if this is a step back.
    pub fn enter(&mut self, stage: Stage) {
        let now = self.record.clock.elapsed();
        if self.under_way().any(|open| open.stage == stage) {
            return;
        }
        for open in self.under_way().filter(|open| open.stage.min(stage) < Stage::ToolsList) {
            open.end = Some(now);
            open.cancelled = open.stage > stage;
        }
        self.push(stage, now);
        self.show();
    }

    /// Ends `stage`, with its failure if it had one.
    pub fn leave(&mut self, stage: Stage, failure: Option<&Failure>) {
        let now = self.record.clock.elapsed();
        if let Some(open) = self.under_way().find(|open| open.stage == stage) {
            open.end = Some(now);
            open.failure = failure.cloned().map(Arc::new);
        }
        self.show();
    }

    /// Ends the attempt and its stages, and logs the outcome. `failure` is what left the server failed
    /// or degraded; the span of its stage gets it too, whether or not that stage was entered or left.
    pub fn finish(mut self, failure: Option<&Failure>) -> SpanRef {
        if let Some(failure) = failure.cloned().map(Arc::new) {
            let failed = match self.record.stages.iter_mut().rfind(|past| past.stage == failure.stage) {
                Some(entered) => entered,
                None => self.push(failure.stage, self.record.clock.elapsed()),
            };
            failed.failure = Some(failure.clone());
            self.record.failure = Some(failure);
        }
        self.end()
    }

    fn end(&mut self) -> SpanRef {
        let now = self.record.clock.elapsed();
        let cut_short = self.record.cancelled || self.record.failure.is_some();
        for open in self.under_way() {
            open.end = Some(now);
            open.cancelled = cut_short && open.failure.is_none();
        }
        self.record.end = Some(now);
        conclude(&self.telemetry, self.record.clone())
    }

    fn push(&mut self, stage: Stage, start: Duration) -> &mut StageRecord {
        let span = SpanRef::under(Some(self.record.span));
        self.record.stages.push_mut(StageRecord {
            stage,
            span,
            start,
            end: None,
            cancelled: false,
            failure: None,
        })
    }

    fn under_way(&mut self) -> impl Iterator<Item = &mut StageRecord> {
        self.record.stages.iter_mut().filter(|stage| stage.end.is_none())
    }

    /// Lets `rollcall trace` see the attempt while it runs, so that a hang shows where it hangs.
    fn show(&self) {
        self.telemetry.0.recorder.keep_discovery(&Arc::new(self.record.clone()));
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if self.record.end.is_some() {
            return;
        }
        if self.record.stages.iter().all(|past| past.stage == Stage::Backoff) {
            // Nothing was tried.
            self.telemetry.0.recorder.discard(&self.record);
        } else {
            self.record.cancelled = true;
            self.end();
        }
    }
}

fn begin(name: &'static str, parent: Option<SpanRef>, server: &str) -> DiscoveryRecord {
    DiscoveryRecord {
        name,
        span: SpanRef::under(parent),
        parent,
        server: server.to_owned(),
        number: None,
        clock: Clock::start(),
        end: None,
        cancelled: false,
        stages: Vec::new(),
        failure: None,
    }
}

fn conclude(telemetry: &Telemetry, mut record: DiscoveryRecord) -> SpanRef {
    record.end.get_or_insert(record.clock.elapsed());
    let record = Arc::new(record);
    let is_repeat = telemetry.0.recorder.keep_discovery(&record);
    if record.name != names::DISCOVERY && !record.cancelled {
        telemetry.0.metrics.discovery(&record);
        log(&record, is_repeat);
    }
    telemetry.export(record.span, || Record::Discovery(record.clone()));
    record.span
}

fn log(record: &DiscoveryRecord, is_repeat: bool) {
    let (server, trace_id) = (&record.server, record.span.trace);
    let Some(Failure { stage, cause, message, hint, finding, .. }) = record.failure.as_deref() else {
        return tracing::info!(server, %trace_id, "{server} is ready");
    };
    if is_repeat {
        tracing::debug!(server, %stage, %cause, %trace_id, "{server} failed again at {stage}: {message}");
    } else {
        let fix = Some(hint).filter(|hint| !hint.is_empty());
        let finding = finding.map(<&str>::from);
        tracing::warn!(server, %stage, %cause, finding, fix, %trace_id, "{server} failed at {stage}: {message}");
    }
}
