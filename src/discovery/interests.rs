//! What clients want to hear from a server. Each new connection is sent it again.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use parking_lot::Mutex;
use strum::{Display, EnumString};
use tokio::{sync::Notify, time::timeout};

use crate::{tasks::until, wire::Object};

/// The severity of a log message, from the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

/// Something whose updates can be subscribed to, by the server's own name for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    Resource(String),
    Task(String),
}

/// Each change gets a version, so that a caller can wait until the server has been sent its own.
#[derive(Default)]
pub(super) struct Interests {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// How many clients want each.
    topics: BTreeMap<Topic, usize>,
    /// The lowest that any client has asked for. Each client's own is applied by the relay.
    level: Option<Level>,
    refusals: BTreeMap<Topic, Object>,
    version: u64,
    /// The version that the current connection has been sent.
    synced: Option<u64>,
}

/// What clients wanted at one moment.
pub(super) struct Wanted {
    pub topics: BTreeSet<Topic>,
    pub level: Option<Level>,
    pub version: u64,
}

impl Interests {
    pub fn is_empty(&self) -> bool {
        self.state.lock().topics.is_empty()
    }

    pub fn add(&self, topic: &Topic) {
        self.change(|state| {
            let shares = state.topics.entry(topic.clone()).or_default();
            *shares += 1;
            // A topic that was refused is asked for again, since the resource may have come about.
            *shares == 1 || state.refusals.contains_key(topic)
        });
    }

    pub fn remove(&self, topic: &Topic) {
        self.change(|state| match state.topics.get_mut(topic) {
            Some(shares @ 2..) => {
                *shares -= 1;
                false
            }
            _ => {
                state.refusals.remove(topic);
                state.topics.remove(topic).is_some()
            }
        });
    }

    pub fn want_logs(&self, level: Level) {
        self.change(|state| {
            let lowest = Some(state.level.map_or(level, |set| set.min(level)));
            std::mem::replace(&mut state.level, lowest) != lowest
        });
    }

    /// Keeps the server's latest error for a topic, for those who subscribe to it, or with none forgets it.
    pub fn answered(&self, topic: &Topic, error: Option<Object>) {
        let mut state = self.state.lock();
        match error.filter(|_| state.topics.contains_key(topic)) {
            Some(error) => state.refusals.insert(topic.clone(), error),
            None => state.refusals.remove(topic),
        };
    }

    pub fn refusal(&self, topic: &Topic) -> Option<Object> {
        self.state.lock().refusals.get(topic).cloned()
    }

    /// Waits, for `patience` at most, until the connection has been sent what is wanted now.
    pub async fn synced(&self, patience: Duration) {
        let version = Some(self.state.lock().version);
        let synced = until(&self.changed, || (self.state.lock().synced >= version).then_some(()));
        drop(timeout(patience, synced).await);
    }

    /// Waits until there is something that the connection has not been sent.
    pub async fn unsynced(&self) -> Wanted {
        until(&self.changed, || {
            let state = self.state.lock();
            let wanted = || Wanted {
                topics: state.topics.keys().cloned().collect(),
                level: state.level,
                version: state.version,
            };
            (state.synced != Some(state.version)).then(wanted)
        })
        .await
    }

    pub fn mark_synced(&self, version: u64) {
        self.state.lock().synced = Some(version);
        self.changed.notify_waiters();
    }

    /// Notes that there is a new connection or stream, which knows nothing.
    pub fn mark_unsynced(&self) {
        self.state.lock().synced = None;
    }

    /// Makes an edit, which says whether the server needs to hear of it.
    fn change(&self, edit: impl FnOnce(&mut State) -> bool) {
        let mut state = self.state.lock();
        if edit(&mut state) {
            state.version += 1;
            self.changed.notify_waiters();
        }
    }
}
