//! What clients want to hear from a server. Each new connection is told of it again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use strum::{Display, EnumString};
use tokio::{sync::Notify, time::timeout};

use super::Server;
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

/// One client's share in a subscription. Dropping the last share ends it.
pub struct Interest {
    pub server: Arc<Server>,
    pub topic: Topic,
}

#[derive(Default)]
pub(super) struct Interests {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    topics: BTreeMap<Topic, usize>,
    /// The lowest that any client has asked for. Each client's own is applied by the relay.
    level: Option<Level>,
    refusals: BTreeMap<Topic, Object>,
    version: u64,
    /// The version that the current connection has been told.
    told: Option<u64>,
}

/// What clients wanted at one moment.
pub(super) struct Wanted {
    pub topics: BTreeSet<Topic>,
    pub level: Option<Level>,
    pub version: u64,
}

impl Server {
    /// Subscribes, and waits until the server knows. The error is the server's own.
    pub async fn subscribe(self: &Arc<Self>, topic: Topic) -> Result<Interest, Object> {
        let interest = self.subscribe_later(topic);
        self.is_told().await;
        let refusal = self.interests.state.lock().refusals.get(&interest.topic).cloned();
        refusal.map_or(Ok(interest), Err)
    }

    /// Subscribes as soon as the server runs.
    pub fn subscribe_later(self: &Arc<Self>, topic: Topic) -> Interest {
        self.interests.change(|state| {
            let shares = state.topics.entry(topic.clone()).or_default();
            *shares += 1;
            *shares == 1
        });
        Interest { server: self.clone(), topic }
    }

    /// Has a handshake-era server log at `level` or lower.
    pub fn want_logs(&self, level: Level) {
        self.interests.change(|state| {
            let lowest = Some(state.level.map_or(level, |set| set.min(level)));
            std::mem::replace(&mut state.level, lowest) != lowest
        });
    }

    /// Waits until the server has been told all that clients want.
    pub async fn is_told(&self) {
        if self.policy.persistent {
            self.interests.told(self.policy.list_timeout).await;
        }
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.server.interests.change(|state| {
            let shares = state.topics.get_mut(&self.topic).expect("a share is counted until it is dropped");
            *shares -= 1;
            let is_last = *shares == 0;
            if is_last {
                state.topics.remove(&self.topic);
                state.refusals.remove(&self.topic);
            }
            is_last
        });
        self.server.changed.notify_waiters();
    }
}

impl Interests {
    pub fn is_empty(&self) -> bool {
        self.state.lock().topics.is_empty()
    }

    /// A server that does not answer in `patience` is told in the background.
    pub async fn told(&self, patience: Duration) {
        let version = Some(self.state.lock().version);
        let told = until(&self.changed, || (self.state.lock().told >= version).then_some(()));
        drop(timeout(patience, told).await);
    }

    /// Notes that there is a new connection, which knows nothing.
    pub fn forget_told(&self) {
        self.state.lock().told = None;
    }

    fn change(&self, is_news: impl FnOnce(&mut State) -> bool) {
        let mut state = self.state.lock();
        if is_news(&mut state) {
            state.version += 1;
            self.changed.notify_waiters();
        }
    }

    /// Keeps the server's error for a topic, for those who subscribe to it.
    pub fn refuse(&self, topic: &Topic, error: Object) {
        let mut state = self.state.lock();
        if state.topics.contains_key(topic) {
            state.refusals.insert(topic.clone(), error);
        }
    }

    pub fn is_refused(&self, topic: &Topic) -> bool {
        self.state.lock().refusals.contains_key(topic)
    }

    /// Waits until there is something that the connection has not been told.
    pub async fn untold(&self) -> Wanted {
        until(&self.changed, || {
            let state = self.state.lock();
            let wanted = || Wanted {
                topics: state.topics.keys().cloned().collect(),
                level: state.level,
                version: state.version,
            };
            (state.told != Some(state.version)).then(wanted)
        })
        .await
    }

    pub fn mark_told(&self, version: u64) {
        self.state.lock().told = Some(version);
        self.changed.notify_waiters();
    }
}
