//! Where an event stream left off, and when to ask for the rest.

use std::time::{Duration, Instant};

use http::HeaderValue;

use super::replies::Replies;
use crate::upstream::{Fault, LoginError};

/// A stream that lasted this long worked, and is picked up at once.
const STEADY_AFTER: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The longest pause that a server may ask for.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);
/// Streams in a row with nothing new, from a server that has not asked to be polled.
const MAX_EMPTY: u32 = 4;
/// Requests in a row that opened no stream. Their pauses add up to at least three seconds.
const MAX_FAILED: u32 = 7;

/// What carries over from one stream to the one that resumes it.
#[derive(Default)]
pub(super) struct Resumption {
    pub last_id: Option<HeaderValue>,
    asked_pause: Option<Duration>,
    pause: Duration,
    opens_at: Option<Instant>,
    empty: u32,
    failed: u32,
}

impl Resumption {
    /// Notes where a stream ended, and gives the wait before the next.
    pub fn after(&mut self, ended: &Replies) -> Duration {
        let (last_id, asked_pause) = ended.position();
        self.empty = if last_id.is_some() && last_id != self.last_id { 0 } else { self.empty + 1 };
        self.last_id = last_id.or(self.last_id.take());
        self.asked_pause = asked_pause.or(self.asked_pause);
        self.failed = 0;
        if self.opens_at.is_some_and(|opened| opened.elapsed() > STEADY_AFTER) {
            (self.pause, self.empty) = (Duration::ZERO, 0);
        }
        // The server's own wait, or else one that grows while streams end as soon as they open.
        let pause =
            self.asked_pause.map_or(self.pause, |asked| asked.clamp(FIRST_PAUSE, LONGEST_ASKED_PAUSE));
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.opening_after(pause)
    }

    /// Notes that no stream could be opened, and gives the wait before the next try.
    pub fn after_failure(&mut self) -> Duration {
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.failed)).min(LONGEST_PAUSE);
        self.failed += 1;
        self.opening_after(pause.max(self.asked_pause.unwrap_or_default().min(LONGEST_PAUSE)))
    }

    fn opening_after(&mut self, pause: Duration) -> Duration {
        self.opens_at = Some(Instant::now() + pause);
        pause
    }

    /// Whether an answer can still be hoped for.
    pub fn may_bring_more(&self) -> bool {
        self.last_id.is_some()
            && self.failed < MAX_FAILED
            && (self.asked_pause.is_some() || self.empty < MAX_EMPTY)
    }
}

/// Whether the request for a stream may well succeed if it is made again.
pub(super) fn may_pass(fault: &Fault) -> bool {
    match fault {
        // With 409 a server says that it has not yet noticed the end of the stream before.
        Fault::Status(answer) => {
            matches!(answer.status.as_u16(), 408 | 409 | 425 | 429 | 502..=504 | 520..=524)
        }
        Fault::Dial(_) | Fault::Closed(_) | Fault::Timeout { .. } => true,
        Fault::Login(error) => matches!(error, LoginError::Unavailable { .. }),
        _ => false,
    }
}
