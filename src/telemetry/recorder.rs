//! The bounded memory of what happened. Each kind of record has its own room, so that a flood of
//! calls pushes out no failure, and a server that keeps failing pushes out no other's history.

use std::{collections::VecDeque, sync::Arc};

use lru::LruCache;
use parking_lot::Mutex;

use super::record::{CallRecord, DiscoveryRecord, Ending, Record};

const LATEST_CALLS: usize = 128;
const NOTABLE_CALLS: usize = 128;
const RECORDS_PER_SERVER: usize = 16;
const SERVERS: usize = 4096;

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
    latest: VecDeque<Arc<CallRecord>>,
    /// Those that the gateway could not get answered.
    failed: VecDeque<Arc<CallRecord>>,
    /// Those answered with an error, cancelled, or remarked on by the guard.
    notable: VecDeque<Arc<CallRecord>>,
}

impl Default for Recorder {
    fn default() -> Self {
        // Unbounded only so that it starts empty: `with_history` keeps the limit.
        Self { histories: Mutex::new(LruCache::unbounded()), calls: Mutex::default() }
    }
}

impl Recorder {
    pub fn keep_call(&self, call: Arc<CallRecord>) {
        let mut calls = self.calls.lock();
        let (ring, room) = match call.ending {
            Ending::Ok if call.decisions.is_empty() => (&mut calls.latest, LATEST_CALLS),
            Ending::Failed(_) => (&mut calls.failed, NOTABLE_CALLS),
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
    pub fn keep_discovery(&self, record: Arc<DiscoveryRecord>) -> bool {
        self.with_history(&record.server.clone(), |History { records, .. }| {
            records.retain(|kept| kept.span.span != record.span.span);
            let is_repeat = records.last().is_some_and(|last| alike(last, &record));
            if records.len() == RECORDS_PER_SERVER {
                // Repeats go first: the moments at which something changed explain the most.
                let repeat = records.windows(2).position(|pair| alike(&pair[0], &pair[1]));
                records.remove(repeat.map_or(0, |at| at + 1));
            }
            records.push(record);
            is_repeat
        })
    }

    /// Takes back an attempt that never got past waiting.
    pub fn discard(&self, record: &DiscoveryRecord) {
        self.with_history(&record.server, |history| {
            history.records.retain(|kept| kept.span.span != record.span.span);
            history.attempts -= u32::from(record.number == Some(history.attempts));
        });
    }

    pub fn records(&self) -> Vec<Record> {
        let (histories, calls) = (self.histories.lock(), self.calls.lock());
        let discovery = histories.iter().flat_map(|(_, history)| &history.records);
        let calls = calls.failed.iter().chain(&calls.notable).chain(&calls.latest);
        discovery.cloned().map(Record::Discovery).chain(calls.cloned().map(Record::Call)).collect()
    }

    fn with_history<T>(&self, server: &str, change: impl FnOnce(&mut History) -> T) -> T {
        let mut histories = self.histories.lock();
        if histories.len() > SERVERS {
            histories.pop_lru();
        }
        change(histories.get_or_insert_mut_ref(server, History::default))
    }
}

fn alike(one: &DiscoveryRecord, other: &DiscoveryRecord) -> bool {
    let outcome = |record: &DiscoveryRecord| {
        (record.cancelled, record.failure.as_ref().map(|failure| (failure.stage, failure.cause)))
    };
    outcome(one) == outcome(other)
}
