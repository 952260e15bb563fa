//! Whether a local process's traces stand for its conversations.
//!
//! An MCP SDK makes a span for each request. In a program that has no span around the agent's run,
//! each of those is a trace of its own, and says less about the session than the process does.

use std::{num::NonZeroUsize, sync::Arc};

use lru::LruCache;

pub struct Traces {
    /// The processes that have sent a traced list request, as an SDK does before its first call.
    processes: LruCache<Arc<str>, Tracing>,
    /// The traces of those that are in doubt, and whether each began with a call.
    seen: LruCache<u128, bool>,
}

#[derive(Clone, Copy)]
enum Tracing {
    /// No call has been in the trace of an earlier request.
    InDoubt,
    /// One has. If that trace's first call went to the process's session, the trace stays there.
    Spanning { kept: Option<u128> },
}

impl Traces {
    pub fn new(capacity: NonZeroUsize) -> Self {
        Self { processes: LruCache::sparse(capacity), seen: LruCache::sparse(capacity) }
    }

    /// Notes a request, and says whether its trace is a better key for its session than its process.
    pub fn is_key(&mut self, process: &Arc<str>, trace: u128, is_call: bool) -> bool {
        if !is_call {
            self.processes.get_or_insert(process.clone(), || Tracing::InDoubt);
        }
        let Some(tracing) = self.processes.get_mut(process) else { return true };
        if let Tracing::InDoubt = tracing {
            match self.seen.peek(&trace) {
                Some(&had_call) if is_call => {
                    *tracing = Tracing::Spanning { kept: had_call.then_some(trace) }
                }
                Some(_) => {}
                None => drop(self.seen.put(trace, is_call)),
            }
        }
        matches!(*tracing, Tracing::Spanning { kept } if kept != Some(trace))
    }
}
