//! Which of a server's lists are being fetched, have failed, or are stale.

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
    time::{Duration, Instant},
};

use super::deadline::Deadline;
use crate::{discovery::List, report::Failure};

/// A list that failed is asked for again after this long, at the next list request.
const FAILED_LIST_TTL: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Lists([Progress; 4]);

/// Where one list stands.
#[derive(Debug, Default)]
pub(super) struct Progress {
    pub offered: bool,
    pub fetching: bool,
    pub deadline: Deadline,
    /// A fetch has ended on this connection, with the list or with a failure.
    pub has_ended: bool,
    /// Somebody said that the list may have changed.
    pub marked: bool,
    pub expires: Option<Instant>,
    pub failure: Option<Arc<Failure>>,
}

impl Progress {
    pub fn is_stale(&self, now: Instant) -> bool {
        self.offered && (self.marked || self.expires.is_some_and(|expires| expires <= now))
    }

    pub fn is_reported_overdue(&self) -> bool {
        self.deadline.is_overdue() && self.failure.is_some()
    }

    pub fn begin(&mut self, deadline: Deadline) {
        // A mark that comes during the fetch stays: the answer may predate the change.
        self.marked = false;
        self.fetching = true;
        self.deadline = deadline;
        self.expires = None;
    }

    pub fn end(&mut self, ttl: Option<Duration>, failure: Option<Arc<Failure>>, now: Instant) {
        let ttl = if failure.is_some() { Some(FAILED_LIST_TTL) } else { ttl };
        self.fetching = false;
        self.has_ended = true;
        self.deadline = Deadline::default();
        self.failure = failure;
        self.expires = ttl.and_then(|ttl| now.checked_add(ttl));
    }
}

impl Lists {
    /// The first list that is being fetched, and has not been reported as overdue.
    pub fn fetching(&self) -> Option<List> {
        List::ALL.into_iter().find(|&list| self[list].fetching && !self[list].is_reported_overdue())
    }

    /// The failure of the first list that has one.
    pub fn failure(&self) -> Option<&Arc<Failure>> {
        self.0.iter().find_map(|progress| progress.failure.as_ref())
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.iter().filter_map(|progress| progress.deadline.next()).min()
    }
}

impl Index<List> for Lists {
    type Output = Progress;

    fn index(&self, list: List) -> &Progress {
        &self.0[list as usize]
    }
}

impl IndexMut<List> for Lists {
    fn index_mut(&mut self, list: List) -> &mut Progress {
        &mut self.0[list as usize]
    }
}
