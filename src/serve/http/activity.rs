//! What a connection is doing, and the one timer that serves all of its requests.
//!
//! A timer for each request would cost a small call a tenth of its time. This one ticks only while the
//! connection is busy; requests, which run in the connection's task, look at the count when it wakes.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep};

use crate::tasks::next_beat;

const TICK: Duration = Duration::from_secs(10);
/// A stream ticks with the default heartbeat, well within the minute that proxies let one be quiet.
const STREAM_TICK: Duration = Duration::from_secs(30);
/// A connection with no request for this long is closed.
const IDLE: Duration = Duration::from_secs(600);

/// What a connection and its current request know of each other.
#[derive(Default)]
pub(super) struct ConnectionActivity(Mutex<State>);

#[derive(Clone, Copy, Default)]
struct State {
    ticks: u32,
    /// How many requests have been read to their end.
    received: u32,
    is_between_requests: bool,
    response: Option<Response>,
    /// Since when the client has left some of a response unread.
    behind_since: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Response {
    Awaited,
    Streaming,
}

/// Held from the end of a request to the end of its response.
pub(super) struct Answering {
    activity: Arc<ConnectionActivity>,
    seen: u32,
}

impl ConnectionActivity {
    /// Notes that some of a request has come.
    pub fn receiving(&self) {
        self.0.lock().is_between_requests = false;
    }

    /// Notes that the whole request has come.
    pub fn received(self: &Arc<Self>) -> Answering {
        let mut state = self.0.lock();
        state.received = state.received.wrapping_add(1);
        state.is_between_requests = true;
        state.response = Some(Response::Awaited);
        Answering { seen: state.ticks, activity: self.clone() }
    }

    /// Notes whether the socket has refused more output, or has taken all that there was.
    pub fn set_behind(&self, is_behind: bool) {
        let since = &mut self.0.lock().behind_since;
        *since = is_behind.then(|| since.unwrap_or_else(Instant::now));
    }

    /// For how long the client has left some of a response unread.
    pub fn behind_for(&self) -> Duration {
        self.0.lock().behind_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn is_answering(&self) -> bool {
        self.0.lock().response.is_some()
    }
}

impl Answering {
    pub fn begin_stream(&self) {
        self.activity.0.lock().response = Some(Response::Streaming);
    }

    /// Whether the timer has ticked `count` times since this last said so.
    pub fn has_ticked(&mut self, count: u32) -> bool {
        let now = self.activity.0.lock().ticks;
        let has_ticked = now.wrapping_sub(self.seen) >= count;
        if has_ticked {
            self.seen = now;
        }
        has_ticked
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.activity.0.lock().response = None;
    }
}

/// What the timer is set for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Alarm {
    Tick,
    StreamTick,
    Idle,
    /// A request has taken too long to arrive. The number tells it from the connection's earlier ones.
    Request(u32),
}

pub(super) struct Timer<'a> {
    activity: &'a ConnectionActivity,
    sleep: Pin<Box<Sleep>>,
    set_for: Option<Alarm>,
    received_at_tick: u32,
}

impl<'a> Timer<'a> {
    pub fn new(activity: &'a ConnectionActivity) -> Self {
        Self { activity, sleep: Box::pin(sleep(IDLE)), set_for: None, received_at_tick: 0 }
    }

    /// Sets the timer for what the connection is doing now, and says what for when it rings.
    pub fn poll(&mut self, cx: &mut Context<'_>, request_timeout: impl FnOnce() -> Duration) -> Poll<Alarm> {
        let State { received, is_between_requests, response, behind_since, .. } = *self.activity.0.lock();
        let alarm = match response {
            Some(Response::Streaming) => Alarm::StreamTick,
            None if !is_between_requests => Alarm::Request(received),
            None if received == self.received_at_tick && behind_since.is_none() => Alarm::Idle,
            _ => Alarm::Tick,
        };
        if self.set_for.replace(alarm) != Some(alarm) {
            let due = match alarm {
                Alarm::Tick => Instant::now() + TICK,
                Alarm::StreamTick => next_beat(STREAM_TICK),
                Alarm::Idle => Instant::now() + IDLE,
                Alarm::Request(_) => Instant::now() + request_timeout(),
            };
            self.sleep.as_mut().reset(due);
        }
        ready!(self.sleep.as_mut().poll(cx));
        (self.set_for, self.received_at_tick) = (None, received);
        self.activity.0.lock().ticks += 1;
        Poll::Ready(alarm)
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_timer_follows_what_the_connection_does() {
        let (activity, start) = (Arc::<ConnectionActivity>::default(), Instant::now());
        let mut timer = Timer::new(&activity);
        let mut next = async || {
            (
                poll_fn(|cx| timer.poll(cx, || Duration::from_secs(3))).await,
                start.elapsed().as_secs_f64().round(),
            )
        };
        assert_eq!(next().await, (Alarm::Request(0), 3.0));

        let mut answering = activity.received();
        assert_eq!((next().await, answering.has_ticked(2)), ((Alarm::Tick, 13.0), false));
        assert_eq!((next().await, answering.has_ticked(2)), ((Alarm::Tick, 23.0), true));

        answering.begin_stream();
        let (alarm, on_the_beat) = next().await;
        assert_eq!((alarm, answering.has_ticked(1)), (Alarm::StreamTick, true));
        assert!((23.0..=53.0).contains(&on_the_beat));

        drop(answering);
        assert_eq!(next().await, (Alarm::Idle, on_the_beat + 600.0));
    }
}
