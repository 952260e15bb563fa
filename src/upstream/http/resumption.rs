//! Where an event stream left off, and when to ask for the rest.

use std::time::{Duration, Instant};

use http::HeaderValue;

use super::Replies;

/// A stream that lasted this long worked, and is picked up at once.
const STEADY_AFTER: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Streams in a row with nothing new, from a server that has not asked to be polled.
const MAX_EMPTY: u32 = 4;

/// What carries over from one stream to the one that resumes it.
#[derive(Default)]
pub(super) struct Resumption {
    pub last_id: Option<HeaderValue>,
    asked_pause: Option<Duration>,
    pause: Duration,
    opens_at: Option<Instant>,
    empty: u32,
}

impl Resumption {
    /// Notes where a stream ended, and gives the wait before the next.
    pub fn after(&mut self, ended: &Replies) -> Duration {
        let (last_id, asked_pause) = ended.position();
        self.empty = if last_id.is_some() && last_id != self.last_id { 0 } else { self.empty + 1 };
        self.last_id = last_id.or(self.last_id.take());
        self.asked_pause = asked_pause.or(self.asked_pause);
        self.next_pause()
    }

    /// The server's own wait, or else one that grows while streams end as soon as they open.
    pub fn next_pause(&mut self) -> Duration {
        if self.opens_at.is_some_and(|opened| opened.elapsed() > STEADY_AFTER) {
            (self.pause, self.empty) = (Duration::ZERO, 0);
        }
        let pause = self.asked_pause.map_or(self.pause, |asked| asked.clamp(FIRST_PAUSE, 60 * LONGEST_PAUSE));
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.opens_at = Some(Instant::now() + pause);
        pause
    }

    /// Whether an answer can still be hoped for.
    pub fn may_bring_more(&self) -> bool {
        self.asked_pause.is_some() || self.empty < MAX_EMPTY
    }
}
