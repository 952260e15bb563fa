//! When a failed server is tried again.

use std::time::{Duration, Instant};

use super::delays::Delays;
use crate::report::{Cause, Failure, Stage};

/// After this many like failures a process is launched on demand only, since some open a browser.
const LIKE_FAILURES: u32 = 5;
/// Refreshes end a wait at most this often, so that twenty of them cost one attempt or two.
const REFRESH_GAP: Duration = Duration::from_secs(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// A run of failures, and the wait that follows the last.
#[derive(Debug, Default)]
pub(super) struct Retry {
    delays: Delays,
    last: Option<(Stage, Cause)>,
    alike: u32,
    /// No attempt starts before this.
    pub not_before: Option<Instant>,
    /// The next attempt also waits until somebody wants the server.
    pub on_demand: bool,
    /// A refresh has cut the wait short, and the attempt that follows has not failed.
    pub refreshed: bool,
    last_cut_short: Option<Instant>,
}

impl Retry {
    pub fn failed(&mut self, failure: &Failure, retry_after: Option<Duration>, launched: bool, now: Instant) {
        let kind = Some((failure.stage, failure.cause));
        self.alike = if self.last == kind { self.alike + 1 } else { 1 };
        self.last = kind;
        self.refreshed = false;
        self.on_demand = launched && self.alike >= LIKE_FAILURES;
        self.not_before =
            Some(now + self.delays.next().max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER)));
    }

    pub fn cut_short(&mut self, now: Instant) {
        let earliest = match self.last_cut_short {
            Some(last) if last > now => last,
            Some(last) => now.max(last + REFRESH_GAP),
            None => now,
        };
        self.last_cut_short = Some(earliest);
        self.not_before = self.not_before.min(Some(earliest));
        self.on_demand = false;
        self.refreshed = true;
    }
}
