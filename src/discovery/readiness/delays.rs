//! How long to wait before each retry. The only use of the `backoff` crate.

use std::time::Duration;

use backoff::{ExponentialBackoff, ExponentialBackoffBuilder, backoff::Backoff};

const SHORTEST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(60);

/// Delays that double from 250 ms to 60 s, with jitter so that servers do not retry in step.
#[derive(Debug)]
pub struct Delays(ExponentialBackoff);

impl Default for Delays {
    fn default() -> Self {
        let mut schedule = ExponentialBackoffBuilder::new();
        schedule.with_initial_interval(SHORTEST).with_max_interval(LONGEST).with_multiplier(2.0);
        Self(schedule.with_randomization_factor(0.2).with_max_elapsed_time(None).build())
    }
}

impl Delays {
    pub fn next(&mut self) -> Duration {
        self.0.next_backoff().unwrap_or(LONGEST).clamp(SHORTEST, LONGEST)
    }
}
