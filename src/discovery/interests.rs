//! What clients want to hear from a server. Each new connection is told of it again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use strum::{Display, EnumString};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{Agreement, Declared, List, Server, readiness::Input};
use crate::{
    tasks::{if_any, until},
    upstream::{Ask, Connection, Exchange, Fault},
    wire::{Message, Method, Object, json},
};

const RELISTEN_AFTER: Duration = Duration::from_secs(1);
const LONGEST_RELISTEN: Duration = Duration::from_secs(60);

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

struct Wanted {
    topics: BTreeSet<Topic>,
    level: Option<Level>,
    version: u64,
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
        drop(
            timeout(patience, until(&self.changed, || (self.state.lock().told >= version).then_some(())))
                .await,
        );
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

    async fn untold(&self) -> Wanted {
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

    fn mark_told(&self, version: u64) {
        self.state.lock().told = Some(version);
        self.changed.notify_waiters();
    }
}

/// Keeps one connection told, for as long as it lasts.
pub(super) struct Teller<'a> {
    pub server: &'a Server,
    pub connection: &'a Arc<Connection>,
    pub agreement: &'a Agreement,
    pub declared: &'a Declared,
}

impl Teller<'_> {
    pub async fn run(self) {
        if self.agreement.revision.is_stateless() {
            self.keep_listening().await
        } else {
            self.keep_subscribed().await
        }
    }

    async fn keep_subscribed(&self) {
        let interests = &self.server.interests;
        let (mut held, mut level) = (BTreeSet::new(), None);
        loop {
            let wanted = interests.untold().await;
            if let Some(wanted) =
                wanted.level.filter(|_| wanted.level != level && self.agreement.capabilities.has("logging"))
            {
                level = Some(wanted);
                self.ask(Method::SetLevel, "level", &wanted.to_string()).await;
            }
            for topic in held.symmetric_difference(&wanted.topics) {
                let Topic::Resource(uri) = topic else { continue };
                if held.contains(topic) {
                    self.ask(Method::Unsubscribe, "uri", uri).await;
                } else if let Some(refusal) = self.ask(Method::Subscribe, "uri", uri).await {
                    let mut state = interests.state.lock();
                    if state.topics.contains_key(topic) {
                        state.refusals.insert(topic.clone(), refusal);
                    }
                }
            }
            held = wanted.topics;
            held.retain(|topic| !interests.state.lock().refusals.contains_key(topic));
            interests.mark_told(wanted.version);
        }
    }

    /// Gives the server's error, if it has one.
    async fn ask(&self, method: Method, key: &'static str, value: &str) -> Option<Object> {
        let limit = self.server.policy.list_timeout;
        let answer = timeout(
            limit,
            self.connection.request(method.clone(), Object::default().with(key, json::string(value))),
        )
        .await;
        match answer.unwrap_or(Err(Fault::Timeout { setting: "listTimeout", limit })) {
            Ok(outcome) => outcome.err(),
            Err(fault) => {
                self.complain(&method, fault);
                None
            }
        }
    }

    async fn keep_listening(&self) {
        let interests = &self.server.interests;
        let (mut listen, mut pause) = (None, Duration::ZERO);
        loop {
            let since = Instant::now();
            tokio::select! {
                wanted = interests.untold() => {
                    // The new stream opens before the old one closes, so that nothing falls between them.
                    listen = match self.listen(&wanted.topics).await {
                        Ok(opened) => opened,
                        Err(fault) => (self.complain(&Method::Listen, fault), None).1,
                    };
                    interests.mark_told(wanted.version);
                }
                () = if_any(listen.as_mut().map(ended)) => {
                    listen = None;
                    if since.elapsed() > RELISTEN_AFTER {
                        pause = Duration::ZERO;
                    }
                    sleep(pause).await;
                    pause = (pause * 2).clamp(RELISTEN_AFTER / 10, LONGEST_RELISTEN);
                    interests.forget_told();
                    List::ALL.into_iter().for_each(|list| self.server.tell(Input::Stale(list)));
                    self.server.announce_stale(&List::ALL);
                }
            }
        }
    }

    /// Opens a stream, and waits for its acknowledgement. None if there is nothing to listen for.
    async fn listen(&self, topics: &BTreeSet<Topic>) -> Result<Option<Exchange>, Fault> {
        let mut filter = Object::default();
        for (capability, key) in [
            ("tools", "toolsListChanged"),
            ("resources", "resourcesListChanged"),
            ("prompts", "promptsListChanged"),
        ] {
            if self.agreement.can(capability, "listChanged") {
                filter.set(key, "true");
            }
        }
        let (mut uris, mut tasks) = (Vec::new(), Vec::new());
        topics.iter().for_each(|topic| match topic {
            Topic::Resource(uri) => uris.push(uri),
            Topic::Task(id) => tasks.push(id),
        });
        let mut declared = self.declared.clone();
        if !tasks.is_empty() {
            filter.set("taskIds", json::encode(&tasks));
            declared.capabilities = r#"{"extensions":{"io.modelcontextprotocol/tasks":{}}}"#.into();
        }
        if !uris.is_empty() {
            filter.set("resourceSubscriptions", json::encode(&uris));
        }
        if filter.is_empty() {
            return Ok(None);
        }
        let params = declared.params(Some(self.agreement.revision)).with("notifications", filter);
        let mut exchange =
            Exchange::start(self.connection, Ask::own(self.connection, Method::Listen, params))
                .map_err(|broken| broken.fault)?;
        match timeout(self.server.policy.list_timeout, exchange.next()).await {
            Ok(Ok(Message::Response(response))) => {
                response.outcome.map(|_| None).map_err(|error| Fault::rpc(&Method::Listen, &error))
            }
            Ok(Err(broken)) => Err(broken.fault),
            // Without an acknowledgement, notifications may still come.
            Ok(Ok(_)) | Err(_) => Ok(Some(exchange)),
        }
    }

    fn complain(&self, method: &Method, fault: Fault) {
        if fault.spares_open_requests() {
            self.connection.fail(fault);
        } else if self.connection.fault().is_none() {
            self.connection.warn(format!("{method} failed: {}", self.server.explain(&fault).message));
        }
    }
}

/// A listen ends with its result, a cancellation, or a broken stream.
async fn ended(listen: &mut Exchange) {
    while matches!(listen.next().await, Ok(Message::Notification(notification)) if notification.method != Method::Cancelled)
    {
    }
}
