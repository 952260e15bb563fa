//! Who listens for list changes and updates, and what each has been told.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    bridge::put_meta,
    client::ClientState,
    outbox::{Outbox, Outgoing},
};
use crate::{
    config::{Access, ServerConfig},
    discovery::{Audience, Context, Interest, List, Server, Topic},
    wire::{Id, Notification, json, meta},
};

pub struct Subscriptions {
    context: Arc<Context>,
    state: Mutex<State>,
    /// Ends every listen.
    pub closing: CancellationToken,
}

#[derive(Default)]
struct State {
    listeners: HashMap<ListenerId, Listener>,
    /// How often each kind of list has been asked for.
    listings: [u64; KINDS],
    /// While a reload runs, the changes that are kept for its end.
    deferred: Option<Vec<(Arc<ServerConfig>, List)>>,
}

/// A client, and for a stateless one the id of its listen.
pub(super) type ListenerId = (u64, Option<Id>);

/// The kinds of `list_changed`. Resources and their templates share one.
const KINDS: usize = 3;

fn kind_of(list: List) -> usize {
    match list {
        List::Tools => 0,
        List::Resources | List::Templates => 1,
        List::Prompts => 2,
    }
}

struct Listener {
    client: Arc<ClientState>,
    /// A listen's own stream. A session's may be replaced, so it is looked up.
    stream: Option<Arc<Outbox>>,
    lists: [Option<Told>; KINDS],
    /// By the client's own name for each.
    topics: HashMap<String, Interest>,
    /// The update of each topic that was queued although the client was behind, until it is written.
    late_updates: HashMap<String, Weak<()>>,
}

/// The last notification of one kind to one listener.
#[derive(Default)]
struct Told {
    at_listing: Option<u64>,
    unsent: Weak<()>,
}

/// Why clients should list again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reason {
    /// The list is different.
    Changed,
    /// It may be. Clients that know so already, and have not listed since, are not told again.
    Stale,
}

impl Subscriptions {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context, state: Mutex::default(), closing: CancellationToken::new() }
    }

    pub(super) fn join_session(&self, client: &Arc<ClientState>) {
        self.join((client.id, None), client, None, &List::ALL, HashMap::new());
    }

    pub(super) fn join(
        &self,
        id: ListenerId,
        client: &Arc<ClientState>,
        stream: Option<Arc<Outbox>>,
        lists: &[List],
        topics: HashMap<String, Interest>,
    ) {
        let mut listener = Listener {
            client: client.clone(),
            stream,
            lists: Default::default(),
            topics,
            late_updates: HashMap::new(),
        };
        for &list in lists {
            listener.lists[kind_of(list)] = Some(Told::default());
        }
        let _replaced = self.state.lock().listeners.insert(id, listener);
    }

    pub(super) fn leave(&self, id: &ListenerId) {
        let _left = self.state.lock().listeners.remove(id);
    }

    pub(super) fn session(&self, client: u64) -> Option<Arc<ClientState>> {
        self.state.lock().listeners.get(&(client, None)).map(|listener| listener.client.clone())
    }

    pub(super) fn sessions(&self) -> Vec<Arc<ClientState>> {
        self.state
            .lock()
            .listeners
            .values()
            .filter(|listener| listener.stream.is_none())
            .map(|listener| listener.client.clone())
            .collect()
    }

    /// Tells each listener for whose client `has_changed` holds that all its lists have.
    pub(super) fn announce_to(&self, has_changed: impl Fn(&ClientState) -> bool) {
        let mut state = self.state.lock();
        let changed: HashSet<_> =
            state.listeners.values().filter(|it| has_changed(&it.client)).map(|it| it.client.id).collect();
        state.announce(Reason::Changed, |client, kind| {
            List::ALL.into_iter().find(|&list| kind_of(list) == kind && changed.contains(&client.id))
        });
    }

    /// Changes the subscriptions of a session, if it has one.
    pub(super) fn with_topics<T>(
        &self,
        client: u64,
        change: impl FnOnce(&mut HashMap<String, Interest>) -> T,
    ) -> Option<T> {
        self.state.lock().listeners.get_mut(&(client, None)).map(|listener| change(&mut listener.topics))
    }

    /// Renews each subscription with what `successor` gives for it, if anything.
    pub(super) fn move_to(&self, successor: impl Fn(&Arc<ClientState>, &Server) -> Option<Arc<Server>>) {
        let mut held = Vec::new();
        for (id, listener) in &self.state.lock().listeners {
            let topics = listener.topics.iter();
            held.extend(topics.map(|(name, held)| {
                (id.clone(), listener.client.clone(), name.clone(), held.server.clone(), held.topic.clone())
            }));
        }
        // Starting a successor announces its lists, so the lock is not held meanwhile.
        for (id, client, name, server, topic) in held {
            let Some(successor) = successor(&client, &server) else { continue };
            let renewed = successor.subscriptions().subscribe_later(topic);
            successor.demand();
            let _outdated = self
                .state
                .lock()
                .listeners
                .get_mut(&id)
                .map(|listener| listener.topics.insert(name, renewed));
        }
    }

    /// Notes a list request. A stateless one cannot be tied to its listener, so it counts for all.
    pub(super) fn listed(&self, list: List) {
        self.state.lock().listings[kind_of(list)] += 1;
    }

    pub(super) fn announce(&self, server: &Server, lists: &[List], reason: Reason) {
        let (config, settings) = (server.config(), self.context.settings());
        let mut state = self.state.lock();
        if let Some(kept) = state.deferred.as_mut().filter(|_| !server.audience.is_instance()) {
            kept.retain(|(known, list)| known.name != config.name || !lists.contains(list));
            return kept.extend(lists.iter().map(|&list| (config.clone(), list)));
        }
        state.announce(reason, |client, kind| {
            let is_its_own = match &server.audience {
                Audience::Instance { client: owner, .. } => *owner == client.owner().id,
                Audience::User(user) => user.name.as_ref() == client.principal(),
                Audience::Everyone | Audience::OnlyClient(_) => true,
            };
            let is_concerned = |list| is_its_own && sees(&settings.access, client, &config, list);
            lists.iter().copied().find(|&list| kind_of(list) == kind && is_concerned(list))
        });
    }

    /// Keeps list changes back until the value is dropped, so that a reload is announced once.
    pub fn defer_changes(self: &Arc<Self>) -> impl Drop + use<> {
        struct Deferral(Arc<Subscriptions>);
        impl Drop for Deferral {
            fn drop(&mut self) {
                self.0.announce_deferred();
            }
        }
        self.state.lock().deferred.get_or_insert_default();
        Deferral(self.clone())
    }

    fn announce_deferred(&self) {
        let (settings, mut state) = (self.context.settings(), self.state.lock());
        let kept = state.deferred.take().unwrap_or_default();
        state.announce(Reason::Changed, |client, kind| {
            kept.iter()
                .find(|(server, list)| {
                    kind_of(*list) == kind && sees(&settings.access, client, server, *list)
                })
                .map(|(_, list)| *list)
        });
    }

    /// Sends an update to those who subscribed to `updated`, whose name stands under `key`, or to its parent.
    pub(super) fn update(
        &self,
        server: &Arc<Server>,
        updated: &Topic,
        key: &'static str,
        notification: &Notification,
    ) {
        let (config, settings) = (server.config(), self.context.settings());
        let list = if matches!(updated, Topic::Resource(_)) { List::Resources } else { List::Tools };
        for ((_, tag), listener) in &mut self.state.lock().listeners {
            let of_server =
                listener.topics.iter().filter(|(_, interest)| Arc::ptr_eq(&interest.server, server));
            let name = of_server
                .filter_map(|(name, interest)| Some((part_below(&interest.topic, updated)?, name)))
                .min_by_key(|(part, _)| part.len());
            // The rules may have changed since the client subscribed.
            let name = name.filter(|_| sees(&settings.access, &listener.client, &config, list));
            let Some(((part, name), stream)) = name.zip(listener.stream()) else { continue };
            let of = |name: &str| {
                let mut notification = notification.clone();
                notification.params.set(key, json::string(name));
                tagged(notification, tag.as_ref())
            };
            // For a client that is too far behind, one update of the whole topic stands for all.
            if !of(&format!("{name}{part}")).offer(&stream) {
                listener.late_updates.retain(|_, unsent| unsent.strong_count() > 0);
                listener.late_updates.entry(name.clone()).or_insert_with(|| of(name).push_watched(&stream));
            }
        }
    }
}

impl State {
    fn announce(&mut self, reason: Reason, concerns: impl Fn(&Arc<ClientState>, usize) -> Option<List>) {
        for ((_, tag), listener) in &mut self.listeners {
            let Some(stream) = listener.stream() else { continue };
            for (kind, told) in listener.lists.iter_mut().enumerate() {
                let Some((told, list)) = told.as_mut().zip(concerns(&listener.client, kind)) else {
                    continue;
                };
                let knows = told.at_listing.replace(self.listings[kind]) == Some(self.listings[kind])
                    && reason == Reason::Stale;
                if !knows && told.unsent.strong_count() == 0 {
                    told.unsent =
                        tagged(Notification::bare(list.changed()), tag.as_ref()).push_watched(&stream);
                }
            }
        }
    }
}

impl Listener {
    fn stream(&self) -> Option<Arc<Outbox>> {
        self.stream.clone().or_else(|| self.client.standalone())
    }
}

/// Whether `client` may be shown anything in that `list` of `server`.
fn sees(access: &Access, client: &ClientState, server: &ServerConfig, list: List) -> bool {
    client.scope.includes(&server.name)
        && client.user().is_none_or(|user| match list {
            List::Tools => access.shows(&user, server),
            _ => access.gives_whole(&user, server),
        })
}

/// What follows the subscribed name in the updated one: nothing, or the path to a resource within it.
fn part_below<'a>(subscribed: &Topic, updated: &'a Topic) -> Option<&'a str> {
    match (subscribed, updated) {
        (Topic::Resource(parent), Topic::Resource(uri)) => uri
            .strip_prefix(parent)
            .filter(|part| part.is_empty() || parent.ends_with('/') || part.starts_with(['/', '#', '?'])),
        _ => (subscribed == updated).then_some(""),
    }
}

/// A notification with the id of the listen that it goes to, and never the server's own.
pub(super) fn tagged(mut notification: Notification, tag: Option<&Id>) -> Outgoing {
    let mut meta = notification.params.object(meta::META).unwrap_or_default();
    meta.set_or_remove(meta::SUBSCRIPTION, tag.map(|tag| tag.raw().clone()));
    put_meta(&mut notification.params, meta);
    notification.encode().into()
}
