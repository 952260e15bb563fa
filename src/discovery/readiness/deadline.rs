//! The time limit of one stage.

use std::time::{Duration, Instant};

use crate::discovery::policy::Allowance;

/// When a stage becomes overdue, and then when it is given up. The default never passes.
#[derive(Debug, Default)]
pub(super) struct Deadline {
    running: Option<(Instant, Allowance)>,
    is_overdue: bool,
}

/// A limit that a stage has reached.
pub(super) enum Passed {
    Overdue(Duration),
    Expired(Duration),
}

impl Deadline {
    pub fn start(allowance: Allowance, now: Instant) -> Self {
        Self { running: Some((now, allowance)), is_overdue: false }
    }

    pub fn is_overdue(&self) -> bool {
        self.is_overdue
    }

    /// Makes the stage overdue ahead of its timeout.
    pub fn mark_overdue(&mut self) {
        self.is_overdue = true;
    }

    /// Leaves `time` out of what the stage has taken.
    pub fn postpone(&mut self, time: Duration) {
        if let Some((began, _)) = &mut self.running {
            *began += time;
        }
    }

    pub fn next(&self) -> Option<Instant> {
        let (began, allowance) = self.running?;
        began.checked_add(self.limit(allowance))
    }

    /// The limit that has passed since this was last asked, if any.
    pub fn passed(&mut self, now: Instant) -> Option<Passed> {
        let (_, allowance) = self.running.filter(|_| self.next().is_some_and(|next| next <= now))?;
        let limit = self.limit(allowance);
        if limit < allowance.patience {
            self.is_overdue = true;
            return Some(Passed::Overdue(limit));
        }
        self.running = None;
        Some(Passed::Expired(limit))
    }

    fn limit(&self, Allowance { timeout, patience }: Allowance) -> Duration {
        if self.is_overdue { patience.max(timeout) } else { timeout }
    }
}
