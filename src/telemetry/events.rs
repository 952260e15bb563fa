//! The event bus: a ring of recent events that each reader follows at its own pace.

use std::{
    collections::VecDeque,
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use strum::{Display, EnumIter, EnumString, IntoStaticStr};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::report::{
    ServerReport, State,
    api::{Event, ToolChanges},
    redact::clean,
};

const KEPT: usize = 1024;
const MOST_NAMES: usize = 100;
/// The least time between two `calls` events.
const CALLS_PACE: Duration = Duration::from_millis(500);

/// What an [`Event`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    /// A server's state, stage or failure changed.
    State,
    /// What a server offers changed.
    Catalog,
    /// The config was read again.
    Reload,
    /// A session repeats a call and gets the same answer.
    NoProgress,
    /// A session's context was compacted.
    Compaction,
    /// A steer was queued.
    SteerAccepted,
    /// A steer was written to its session.
    SteerDelivered,
    /// The reader fell behind and lost `count` events.
    Missed,
    /// Calls have begun or ended. Only for a reader that asks, as the page does.
    Calls,
}

impl Event {
    /// An event with no details yet: `Event { session, ..Event::of(kind) }`.
    pub fn of(kind: EventKind) -> Self {
        Self { kind: kind.to_string(), ..Self::default() }
    }

    /// What the event is about; none for a kind that this version does not know.
    pub fn kind(&self) -> Option<EventKind> {
        self.kind.parse().ok()
    }

    /// The new state of the server that a `state` event is about.
    pub fn server_state(&self) -> Option<State> {
        self.state.as_ref()?.parse().ok()
    }

    /// The `state` event that says where a server stands now.
    pub fn state_of(server: &ServerReport) -> Self {
        Self {
            server: Some(server.name.clone()),
            state: Some(server.state.clone()),
            stage: server.stage.clone(),
            failure: server.failure.clone(),
            tools: Some(server.tools),
            retry_in_ms: server.retry_in_ms,
            ..Self::of(EventKind::State)
        }
    }
}

impl ToolChanges {
    /// The names, masked and bounded; none if nothing changed.
    pub fn new(added: &[String], removed: &[String], changed: &[String]) -> Option<Self> {
        let lists = [added, removed, changed];
        let omitted = lists.iter().map(|names| names.len().saturating_sub(MOST_NAMES) as u32).sum();
        let is_news = lists.iter().any(|names| !names.is_empty());
        let [added, removed, changed] =
            lists.map(|names| names.iter().take(MOST_NAMES).map(|name| clean(name)).collect());
        is_news.then_some(Self { added, removed, changed, omitted })
    }
}

impl fmt::Display for ToolChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [("added", &self.added), ("removed", &self.removed), ("changed", &self.changed)];
        let lists = lists.iter().filter(|(_, names)| !names.is_empty());
        let more = (self.omitted > 0).then(|| format!("and {} more", self.omitted));
        let parts = lists.map(|(what, names)| format!("{what} {}", names.join(", "))).chain(more);
        f.write_str(&parts.collect::<Vec<_>>().join("; "))
    }
}

#[derive(Default)]
pub(super) struct Bus {
    ring: watch::Sender<Ring>,
    calls: watch::Sender<()>,
}

#[derive(Default)]
struct Ring {
    events: VecDeque<Arc<Event>>,
    /// How many events have left the ring.
    gone: u64,
    closed: bool,
}

impl Bus {
    pub fn publish(&self, mut event: Event) -> Arc<Event> {
        for text in [&mut event.session, &mut event.message, &mut event.tool].into_iter().flatten() {
            *text = clean(text);
        }
        let mut event = Arc::new(event);
        self.ring.send_modify(|ring| {
            let stamped = Arc::make_mut(&mut event);
            stamped.seq = (ring.gone + ring.events.len() as u64 + 1) as u32;
            stamped.time = now();
            if ring.events.len() == KEPT {
                ring.events.pop_front();
                ring.gone += 1;
            }
            ring.events.push_back(event.clone());
        });
        event
    }

    pub fn subscribe(&self) -> Subscription {
        let ring = self.ring.subscribe();
        let read = ring.borrow().gone;
        Subscription { ring, read, calls: None }
    }

    pub fn subscribe_with_calls(&self) -> Subscription {
        Subscription { calls: Some((self.calls.subscribe(), Instant::now())), ..self.subscribe() }
    }

    pub fn calls_changed(&self) {
        // With no reader this fails, at the cost of one atomic load.
        self.calls.send(()).ok();
    }

    pub fn close(&self) {
        self.ring.send_modify(|ring| ring.closed = true);
    }
}

/// One reader's place among the events. It begins at the oldest that is still kept.
pub struct Subscription {
    ring: watch::Receiver<Ring>,
    read: u64,
    /// The sign that calls have begun or ended, and the earliest time to tell of it.
    calls: Option<(watch::Receiver<()>, Instant)>,
}

impl Subscription {
    /// The next event, if it has happened. A reader that fell behind gets one of kind `missed` first.
    pub fn try_next(&mut self) -> Option<Arc<Event>> {
        let ring = self.ring.borrow();
        if self.read < ring.gone {
            let count = Some((ring.gone - self.read) as u32);
            self.read = ring.gone;
            let seq = ring.gone as u32;
            return Some(Arc::new(Event { seq, time: now(), count, ..Event::of(EventKind::Missed) }));
        }
        let event = ring.events.get((self.read - ring.gone) as usize)?;
        self.read += 1;
        Some(event.clone())
    }

    /// Waits for the next event; `None` once the gateway has shut down. Safe to cancel.
    pub async fn next(&mut self) -> Option<Arc<Event>> {
        let read = self.read;
        let has_news = |ring: &Ring| ring.closed || ring.gone + ring.events.len() as u64 > read;
        let calls = async {
            let (ended, not_before) = self.calls.as_mut()?;
            sleep_until(*not_before).await;
            ended.changed().await.ok()?;
            *not_before = Instant::now() + CALLS_PACE;
            Some(Event { seq: read as u32, time: now(), ..Event::of(EventKind::Calls) })
        };
        tokio::select! {
            biased;
            // A bus that is gone leaves its last events to be read.
            _ = self.ring.wait_for(has_news) => {}
            Some(event) = calls => return Some(Arc::new(event)),
        }
        self.try_next()
    }
}

pub(super) fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    #[tokio::test]
    async fn a_reader_gets_the_recent_events_then_the_new_ones_then_the_end() {
        let bus = Bus::default();
        bus.publish(Event::of(EventKind::State));
        let mut reader = bus.subscribe();
        assert_eq!(reader.next().await.unwrap().seq, 1);
        let (next, _) = tokio::join!(reader.next(), async { bus.publish(Event::of(EventKind::Reload)) });
        assert_eq!(next.unwrap().kind, "reload");
        bus.publish(Event::of(EventKind::Catalog));
        bus.close();
        assert_eq!(reader.next().await.unwrap().seq, 3);
        assert_eq!(reader.next().await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn calls_are_announced_at_a_pace_and_only_on_request() {
        let bus = Bus::default();
        let (mut page, mut plain) = (bus.subscribe_with_calls(), bus.subscribe());
        let start = Instant::now();
        for waited in [Duration::ZERO, CALLS_PACE] {
            for _ in 0..100 {
                bus.calls_changed();
            }
            assert_eq!(page.next().await.unwrap().kind, "calls");
            assert_eq!(start.elapsed(), waited);
        }
        bus.close();
        assert_eq!(plain.next().await, None);
    }

    #[test]
    fn a_slow_reader_is_told_how_many_it_missed() {
        let bus = Bus::default();
        let mut reader = bus.subscribe();
        for _ in 0..KEPT + 7 {
            bus.publish(Event::of(EventKind::State));
        }
        let events: Vec<_> = iter::from_fn(|| reader.try_next()).collect();
        assert_eq!((&*events[0].kind, events[0].count), ("missed", Some(7)));
        assert!(events.iter().map(|event| event.seq).eq(7..=KEPT as u32 + 7));
    }

    #[test]
    fn absent_details_stay_out_of_the_line() {
        let event = Event { session: Some("s".into()), ..Event::of(EventKind::Compaction) };
        let line = serde_json::to_string(&event).unwrap();
        assert_eq!(line, r#"{"seq":0,"time":"","kind":"compaction","session":"s"}"#);
    }
}
