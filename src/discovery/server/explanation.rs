//! One failure for the many calls that one fault ends.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{report::Failure, upstream::Fault};

/// A failure quotes the process's output, which may have grown by then.
const GOOD_FOR: Duration = Duration::from_secs(1);

/// The failure that was last made, with its fault as text and its time.
#[derive(Default)]
pub(super) struct LastExplanation(Mutex<Option<(String, Instant, Arc<Failure>)>>);

impl LastExplanation {
    /// The last failure if it was made for an equal fault a moment ago, or else what `explain` makes.
    pub fn of(&self, fault: &Fault, explain: impl FnOnce() -> Failure) -> Arc<Failure> {
        let fault = format!("{fault:?}");
        let mut last = self.0.lock();
        last.take_if(|(explained, made, _)| *explained != fault || made.elapsed() >= GOOD_FOR);
        let (.., failure) = last.get_or_insert_with(|| {
            let failure = Arc::new(explain());
            (fault, Instant::now(), failure)
        });
        failure.clone()
    }

    /// Notes that there is a new process, whose faults have other reasons.
    pub fn forget(&self) {
        self.0.lock().take();
    }
}
