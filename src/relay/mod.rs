//! A request's way there and back, between any client and any server.
//!
//! `dispatch` takes a client's message and `caller` checks it. The gateway answers some itself
//! (`greeting`, `lists`, `listen`, `own_tools`); for the rest `routing` finds the server and `flight`
//! sees the request through, while `translate`, `questions`, `rounds` and `parking` bridge the eras.
//! What servers say unasked goes from `observer` through the `hub`.

mod answer;
mod caller;
mod capabilities;
mod client;
mod content;
mod copies;
mod dispatch;
mod flight;
mod greeting;
mod hub;
mod introduction;
mod listen;
mod lists;
mod observer;
mod outbox;
mod own_tools;
mod parking;
mod questions;
mod requests;
mod rounds;
mod routing;
mod selection;
mod settling;
mod tasks;
mod tools;
mod translate;

use std::{
    num::NonZero,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

pub use caller::Arrival;
pub use client::Client;
pub use dispatch::{Reply, Standing};
use foldhash::HashMap;
use lru::LruCache;
pub use outbox::{Outbox, Outgoing};
use parking_lot::{Mutex, RwLock};
pub use selection::NoSuchServer;

use self::{copies::Copies, hub::Hub, parking::Parking, tasks::TaskTable};
use crate::{
    catalog::{Catalog, Index, Scope},
    discovery::{Context, Declared, Observer, Server},
    guard::Guard,
    report::Report,
};

/// How many handed-out URIs, tasks and URL elicitations are remembered, of each.
const REMEMBERED: NonZero<usize> = NonZero::new(16_384).unwrap();

/// Serves a gateway's servers to its clients.
pub struct Relay {
    pub context: Arc<Context>,
    pub guard: Guard,
    servers: RwLock<Arc<[Arc<Server>]>>,
    catalogs: Mutex<HashMap<Scope, Arc<Catalog>>>,
    /// That of each scope's last catalog.
    indexes: Mutex<HashMap<Scope, Arc<Index>>>,
    /// Rises whenever catalogs are outdated.
    edition: AtomicU64,
    /// The last edition in which every server was found settled.
    settled_in: AtomicU64,
    /// The client on stdio, and what it said that it can do.
    only_client: OnceLock<Weak<Client>>,
    declared: Mutex<Option<Declared>>,
    hub: Hub,
    copies: Copies,
    parking: Parking,
    tasks: TaskTable,
    /// The server whose result named a URI that no list shows, by the URI's hash.
    handed_out: Mutex<LruCache<u64, Arc<str>>>,
    /// The client that was sent a server's URL elicitation, by the hash of both.
    elicited: Mutex<LruCache<u64, Weak<Client>>>,
}

impl Relay {
    /// A relay that observes the servers of `context`, and has none yet.
    pub fn new(context: Arc<Context>, guard: Guard) -> Arc<Self> {
        let relay = Arc::new(Self {
            context,
            guard,
            servers: RwLock::default(),
            catalogs: Mutex::default(),
            indexes: Mutex::default(),
            edition: AtomicU64::new(0),
            settled_in: AtomicU64::new(u64::MAX),
            only_client: OnceLock::new(),
            declared: Mutex::default(),
            hub: Hub::default(),
            copies: Copies::default(),
            parking: Parking::default(),
            tasks: TaskTable::default(),
            handed_out: Mutex::new(LruCache::sparse(REMEMBERED)),
            elicited: Mutex::new(LruCache::sparse(REMEMBERED)),
        });
        relay.context.observe(Arc::downgrade(&relay) as Weak<dyn Observer>);
        relay
    }

    /// Every configured server, in the order of the config.
    pub fn servers(&self) -> Arc<[Arc<Server>]> {
        self.servers.read().clone()
    }

    /// Serves these servers from now on. Subscriptions pass to those that replace others.
    pub fn set_servers(&self, servers: Vec<Arc<Server>>) {
        self.hub.move_subscriptions(|client, server| self.successor(client, server, &servers));
        self.copies.expect_for(&servers);
        *self.servers.write() = servers.into();
        self.indexes.lock().clear();
        self.outdate_catalogs();
        self.context.changed.notify_waiters();
    }

    /// Where the servers in `scope` stand.
    pub fn report(&self, scope: &Scope) -> Report {
        let servers = self.spokesmen();
        let in_scope = servers.iter().filter(|server| scope.includes(server.name()));
        Report { servers: in_scope.map(|server| server.report()).collect() }
    }

    /// What the servers in `scope` offer now.
    pub fn catalog(&self, scope: &Scope) -> Arc<Catalog> {
        let mut catalogs = self.catalogs.lock();
        if let Some(catalog) = catalogs.get(scope) {
            return catalog.clone();
        }
        let (longest, earlier) = (self.context.settings().max_name_length, self.indexes.lock().remove(scope));
        let catalog = Arc::new(Catalog::new(&self.servers(), scope, longest, earlier));
        self.indexes.lock().insert(scope.clone(), catalog.index.clone());
        catalogs.insert(scope.clone(), catalog.clone());
        catalog
    }

    /// Ends what clients hold open: listens get their result, and parked calls are cancelled.
    pub fn close(&self) {
        self.hub.close();
        self.parking.clear();
    }

    fn outdate_catalogs(&self) {
        self.edition.fetch_add(1, Ordering::Release);
        let outdated = std::mem::take(&mut *self.catalogs.lock());
        drop(outdated);
    }
}
