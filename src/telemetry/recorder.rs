//! The bounded memory of what happened. Each kind of record has its own room, so that a flood of
//! calls pushes out no failure, and a server that keeps failing pushes out no other's history.

use std::{
    collections::VecDeque,
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use foldhash::HashMap;
use lru::LruCache;
use opentelemetry::trace::SpanId;
use parking_lot::Mutex;

use super::record::{CallRecord, DiscoveryRecord, Ending, Record};
use crate::report::Failure;

const LATEST_CALLS: usize = 128;
const NOTABLE_CALLS: usize = 128;
const RUNNING_CALLS: usize = 128;
const SLOW_CALLS: usize = 32;
const TOOL_LISTS: usize = 32;
const RECORDS_PER_SERVER: usize = 16;
const SERVERS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// A call that takes this long is not pushed out by quick ones.
pub const SLOW: Duration = Duration::from_secs(1);

pub struct Recorder {
    /// By server; the roots are under the empty name.
    histories: Mutex<LruCache<String, History>>,
    calls: Mutex<Calls>,
}

#[derive(Default)]
struct History {
    attempts: u32,
    records: Vec<Arc<DiscoveryRecord>>,
}

#[derive(Default)]
struct Calls {
    /// Those that wait for their server.
    running: HashMap<SpanId, CallRecord>,
    /// A second since 1970, and how many calls began in it.
    begun: (u64, usize),
    latest: VecDeque<Box<CallRecord>>,
    slow: VecDeque<Box<CallRecord>>,
    /// Those that the gateway could not get answered.
    failed: VecDeque<Box<CallRecord>>,
    /// Those answered with an error, cancelled, or remarked on by the guard.
    notable: VecDeque<Box<CallRecord>>,
    /// Those that gave an agent its tools.
    lists: VecDeque<Box<CallRecord>>,
}

impl Default for Recorder {
    fn default() -> Self {
        Self { histories: Mutex::new(LruCache::sparse(SERVERS)), calls: Mutex::default() }
    }
}

impl Recorder {
    /// Shows a call until it ends, so that one which hangs can be seen. False if there are too many.
    pub fn show_call(&self, call: &CallRecord) -> bool {
        let mut calls = self.calls.lock();
        let second = call.clock.began.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs());
        calls.begun = if calls.begun.0 == second { (second, calls.begun.1 + 1) } else { (second, 1) };
        // A busy gateway is spared the copy.
        let has_room = calls.begun.1 <= RUNNING_CALLS && calls.running.len() < RUNNING_CALLS;
        if has_room {
            calls
                .running
                .insert(call.span.span, CallRecord { is_running: true, ending: Ending::Ok, ..call.clone() });
        }
        has_room
    }

    /// Whether the call before this one ended in the same `failure`, less than a second ago.
    pub fn repeats(&self, failure: &Arc<Failure>) -> bool {
        self.calls.lock().failed.back().is_some_and(|last| {
            matches!(&last.ending, Ending::Failed(same) if Arc::ptr_eq(same, failure))
                && last.clock.elapsed().saturating_sub(last.end) < Duration::from_secs(1)
        })
    }

    pub fn keep_call(&self, call: Box<CallRecord>) {
        let mut calls = self.calls.lock();
        calls.running.remove(&call.span.span);
        let (ring, room) = match call.ending {
            Ending::Failed(_) => (&mut calls.failed, NOTABLE_CALLS),
            Ending::Ok if call.tool_list.is_some() => (&mut calls.lists, TOOL_LISTS),
            Ending::Ok if call.decisions.is_empty() && call.end < SLOW => (&mut calls.latest, LATEST_CALLS),
            Ending::Ok if call.decisions.is_empty() => (&mut calls.slow, SLOW_CALLS),
            _ => (&mut calls.notable, NOTABLE_CALLS),
        };
        if ring.len() == room {
            ring.pop_front();
        }
        ring.push_back(call);
    }

    /// The number of the attempt at `server` that begins now.
    pub fn next_attempt(&self, server: &str) -> u32 {
        self.with_history(server, |history| {
            history.attempts += 1;
            history.attempts
        })
    }

    /// Adds `record` or replaces its earlier self, and says whether it ended as the one before it did.
    pub fn keep_discovery(&self, record: &Arc<DiscoveryRecord>) -> bool {
        self.with_history(&record.server, |History { records, .. }| {
            records.retain(|kept| kept.span.span != record.span.span);
            let is_repeat = records.last().is_some_and(|last| alike(last, record));
            if records.len() == RECORDS_PER_SERVER {
                // Repeats go first: the moments at which something changed explain the most.
                let repeat = records.windows(2).position(|pair| alike(&pair[0], &pair[1]));
                records.remove(repeat.map_or(0, |at| at + 1));
            }
            records.push(record.clone());
            is_repeat
        })
    }

    /// Takes back an attempt that never got past waiting.
    pub fn discard(&self, record: &DiscoveryRecord) {
        self.with_history(&record.server, |history| {
            history.records.retain(|kept| kept.span.span != record.span.span);
            if record.number == Some(history.attempts) {
                history.attempts -= 1;
            }
        });
    }

    pub fn records(&self) -> Vec<Record> {
        let (histories, calls) = (self.histories.lock(), self.calls.lock());
        let discovery = histories.iter().flat_map(|(_, history)| &history.records);
        let running =
            calls.running.values().map(|call| CallRecord { end: call.clock.elapsed(), ..call.clone() });
        let rings = [&calls.failed, &calls.notable, &calls.lists, &calls.slow, &calls.latest];
        let calls = rings.into_iter().flatten().map(|call| CallRecord::clone(call)).chain(running);
        discovery
            .cloned()
            .map(Record::Discovery)
            .chain(calls.map(|call| Record::Call(Arc::new(call))))
            .collect()
    }

    fn with_history<T>(&self, server: &str, change: impl FnOnce(&mut History) -> T) -> T {
        change(self.histories.lock().get_or_insert_mut_ref(server, History::default))
    }
}

fn alike(one: &DiscoveryRecord, other: &DiscoveryRecord) -> bool {
    let outcome = |record: &DiscoveryRecord| {
        (record.cancelled, record.failure.as_ref().map(|failure| (failure.stage, failure.cause)))
    };
    outcome(one) == outcome(other)
}
