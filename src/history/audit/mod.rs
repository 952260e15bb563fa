//! The audit log: the history's call records as JSON lines, with refusals and operators' actions.
//!
//! Lines that cannot be written wait, and are tried again. What has to be left out is counted, and the
//! count goes into the log in its place.

mod file;
mod line;

use std::{
    mem,
    num::NonZero,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use self::file::Unwritten;
pub use self::line::{AuditContext, AuditEvent};
use super::{
    Call, Outcome, millis,
    spool::{Locked, Sink, Spool},
    waiting::WaitingCalls,
};
use crate::report::redact::clean;

/// Records past this many waiting bytes are lost, and counted.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// The least time between two writes, so that a busy gateway writes in batches.
const PAUSE: Duration = Duration::from_millis(20);
/// The time between tries while the file cannot be written, and between counts of strangers.
const RETRY: Duration = Duration::from_secs(1);
/// A write that takes longer counts as a failure.
const STALL: Duration = Duration::from_secs(10);
/// Anybody can be refused, so lines about unknown callers are rationed: they must not fill the disk.
const STRANGERS: Quota =
    Quota::per_second(NonZero::new(10).unwrap()).allow_burst(NonZero::new(1000).unwrap());

/// One gateway's audit log, which is off until it has a file. Only [`flush`](Self::flush) waits for the disk.
pub struct Audit(Arc<Spool<Unwritten>>);

#[derive(Default)]
pub(super) struct Queue {
    is_on: bool,
    /// It stays when the log is switched off, for the lines that still wait.
    path: PathBuf,
    batch: Batch,
    strangers: Option<DefaultDirectRateLimiter>,
    /// Strangers who have had no line of their own, and when the first of them came.
    unlisted: Option<(usize, Instant)>,
    /// Set for a new file, which is opened at once to show whether it can be.
    is_untried: bool,
    writing_since: Option<Instant>,
    fault: Option<String>,
}

#[derive(Default)]
struct Batch {
    calls: WaitingCalls,
    contexts: Vec<AuditContext>,
    context_bytes: usize,
    lost: usize,
}

impl Audit {
    /// Sends the lines to `path` from now on, or nowhere.
    pub fn set_file(&self, path: Option<&Path>) {
        let mut queue = self.0.lock();
        let was_on = mem::replace(&mut queue.is_on, path.is_some());
        if let Some(path) = path.filter(|path| !was_on || queue.path != *path) {
            queue.path = path.to_owned();
            queue.is_untried = true;
            self.wake(queue);
        }
    }

    pub fn is_on(&self) -> bool {
        self.0.lock().is_on
    }

    /// Adds a line. Its texts are masked later, on the writing thread.
    pub fn record(&self, call: &Call<'_>, context: AuditContext) {
        let mut queue = self.0.lock();
        let Queue { is_on: true, batch, strangers, unlisted, .. } = &mut **queue else { return };
        let is_stranger = context.event == AuditEvent::Door && call.user.is_empty();
        if is_stranger && strangers.get_or_insert_with(|| RateLimiter::direct(STRANGERS)).check().is_err() {
            unlisted.get_or_insert_with(|| (0, Instant::now())).0 += 1;
        } else if batch.calls.bytes() + batch.context_bytes < MAX_WAITING_BYTES {
            batch.context_bytes += size_of_val(&context) + context.target.len();
            batch.calls.push(call);
            batch.contexts.push(context);
        } else {
            batch.lost += 1;
        }
        self.wake(queue);
    }

    /// Why lines are not reaching the file.
    pub fn fault(&self) -> Option<String> {
        let queue = Some(self.0.lock()).filter(|queue| queue.is_on)?;
        let stalled = queue.writing_since.filter(|since| since.elapsed() > STALL);
        let stall = stalled.map(|since| format!("a write has taken {}s so far", since.elapsed().as_secs()));
        let fault = stall.or_else(|| queue.fault.clone()).map(|why| queue.complaint(&why));
        // No line can make a thread start if none comes, and a gateway that is not ready gets no calls.
        if fault.is_some() {
            self.wake(queue);
        }
        fault
    }

    /// Waits until all is written, or has failed once more.
    pub async fn flush(&self) {
        let flushed = self.0.flush().await;
        let queue = self.0.lock();
        if let Some(why) = queue.fault.clone().or(flushed.err().map(|error| error.to_string())) {
            tracing::error!("{}; its last lines may be missing", queue.complaint(&why));
        }
    }

    fn wake(&self, mut queue: Locked<'_, Queue>) {
        if let Err(error) = self.0.wake(&mut queue) {
            queue.set_fault(Some(error.to_string()));
        }
    }
}

impl Default for Audit {
    fn default() -> Self {
        Self(Spool::new(Unwritten::default()))
    }
}

impl Drop for Audit {
    /// Lets a thread that keeps failing end.
    fn drop(&mut self) {
        self.0.lock().is_on = false;
    }
}

impl Sink for Unwritten {
    type Queue = Queue;
    const THREAD_NAME: &str = "audit";

    fn has_work(queue: &Queue) -> bool {
        let Batch { calls, lost, .. } = &queue.batch;
        !calls.is_empty()
            || *lost > 0
            || queue.unlisted.is_some()
            || queue.is_untried
            || queue.fault.is_some()
    }

    fn write_next(&mut self, queue: &mut Locked<'_, Queue>) -> Option<Duration> {
        let (path, is_last_try) = (queue.path.clone(), queue.is_flushing || !queue.is_on);
        // While older lines wait, newer ones stay in the queue, where they are bounded.
        let batch = self.lines.is_empty().then(|| mem::take(&mut queue.batch));
        let is_due = |(_, since): &mut (_, Instant)| is_last_try || since.elapsed() >= RETRY;
        let unlisted = queue.unlisted.take_if(|it| batch.is_some() && is_due(it)).map_or(0, |it| it.0);
        queue.is_untried = false;
        queue.writing_since = Some(Instant::now());
        let written = Locked::unlocked(queue, || {
            if let Some(batch) = batch {
                batch.write(unlisted, &mut self.lines);
            }
            self.append_to(&path)
        });
        queue.writing_since = None;
        queue.set_fault(written.err().map(|error| error.to_string()));
        if queue.fault.is_none() { Some(PAUSE) } else { (!is_last_try).then_some(RETRY) }
    }
}

impl Queue {
    /// Logs each change.
    fn set_fault(&mut self, fault: Option<String>) {
        match &fault {
            _ if fault == self.fault => {}
            Some(why) => tracing::error!("{}; its lines wait, and /readyz fails", self.complaint(why)),
            None => tracing::info!("the audit log can be written again"),
        }
        self.fault = fault;
    }

    fn complaint(&self, why: &str) -> String {
        clean(&format!("the audit log {} cannot be written: {why}", self.path.display()))
    }
}

impl Batch {
    fn write(self, unlisted: usize, out: &mut Vec<u8>) {
        let mut contexts = self.contexts.into_iter();
        self.calls.masked(|call| line::write(call, contexts.next().unwrap_or_default(), out));
        if self.lost > 0 {
            tracing::error!("{} lines are missing from the audit log, which could not take them", self.lost);
        }
        for (count, outcome, error) in [
            (self.lost, Outcome::Failed, "these lines were lost while the file could not take them"),
            (unlisted, Outcome::Refused, "these requests of unknown callers were too many to list"),
        ] {
            if count > 0 {
                let call = Call { time: millis(SystemTime::now()), outcome, error, ..Call::default() };
                let gap = AuditContext { event: AuditEvent::Gap, count: Some(count), ..Default::default() };
                line::write(&call, gap, out);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::Value;

    use super::*;

    /// How many events have a line of their own, and how many are counted in gaps.
    async fn listed_and_counted(audit: &Audit, path: &Path) -> (u64, u64) {
        while !audit.0.is_done() {
            audit.flush().await;
        }
        let text = fs::read_to_string(path).unwrap();
        let counts = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["count"].as_u64());
        counts.fold((0, 0), |(listed, counted), count| match count {
            Some(count) => (listed, counted + count),
            None => (listed + 1, counted),
        })
    }

    #[tokio::test]
    async fn strangers_past_their_ration_are_counted() {
        let (folder, audit) = (tempfile::tempdir().unwrap(), Audit::default());
        let path = folder.path().join("audit.jsonl");
        audit.set_file(Some(&path));
        for _ in 0..3000 {
            audit.record(&Call::default(), AuditContext { event: AuditEvent::Door, ..Default::default() });
        }
        let (listed, counted) = listed_and_counted(&audit, &path).await;
        assert!(listed >= 1000 && counted > 0 && listed + counted == 3000, "{listed} and {counted}");
    }

    #[tokio::test]
    async fn lines_past_the_bound_on_memory_are_counted() {
        let (folder, audit) = (tempfile::tempdir().unwrap(), Audit::default());
        let (path, error) = (folder.path().join("audit.jsonl"), "long ".repeat(MAX_WAITING_BYTES / 1000));
        // This holds the thread up, as a disk that hangs would.
        {
            let _hanging = audit.0.sink.lock();
            audit.set_file(Some(&path));
            for _ in 0..250 {
                audit.record(&Call { error: &error, ..Call::default() }, AuditContext::default());
            }
        }
        let (listed, counted) = listed_and_counted(&audit, &path).await;
        assert!(counted > 0 && listed + counted == 250, "{listed} and {counted}");
    }
}
