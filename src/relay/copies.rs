//! `"sharing": "per-session"`: a copy of the server for each client that calls it.

use std::{
    hash::{BuildHasher, RandomState},
    num::NonZero,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use lru::LruCache;
use parking_lot::Mutex;

use super::{Client, Relay, answer::NoResult, caller::Caller};
use crate::{
    catalog::Catalog,
    config::Sharing,
    discovery::{Audience, Declared, Server},
    report::State,
    upstream::Fault,
    wire::Notification,
};

const MAX_STAND_INS: NonZero<usize> = NonZero::new(1024).unwrap();

/// All copies, of all clients.
pub(super) struct Copies {
    all: Mutex<Vec<Weak<Server>>>,
    are_wanted: AtomicBool,
    /// Stateless clients have no session, so those that look alike share copies through a stand-in.
    stand_ins: Mutex<LruCache<u64, Arc<Client>>>,
    secret: RandomState,
}

/// One client's copies, which end with it.
#[derive(Default)]
pub(super) struct OwnCopies {
    servers: Vec<Arc<Server>>,
    /// The catalog in which they stand for their originals, and its edition.
    catalog: Option<(u64, Arc<Catalog>)>,
}

impl Drop for OwnCopies {
    fn drop(&mut self) {
        for server in &self.servers {
            server.abandon();
        }
    }
}

impl Default for Copies {
    fn default() -> Self {
        Self {
            all: Mutex::default(),
            are_wanted: AtomicBool::new(false),
            secret: RandomState::new(),
            stand_ins: Mutex::new(LruCache::sparse(MAX_STAND_INS)),
        }
    }
}

impl Copies {
    pub fn all(&self) -> Vec<Arc<Server>> {
        let mut all = self.all.lock();
        all.retain(|copy| copy.strong_count() > 0);
        all.iter().filter_map(Weak::upgrade).collect()
    }

    /// Gives a lone request its stand-in, where any server has copies.
    pub fn find_stand_in(&self, caller: &Caller) {
        if caller.client.lasting.is_none() && self.are_wanted.load(Ordering::Relaxed) {
            self.owner_for(caller);
        }
    }

    /// Notes whether any of these servers has copies.
    pub fn expect_for(&self, servers: &[Arc<Server>]) {
        let are_wanted = servers.iter().any(|server| server.config.options.sharing == Sharing::PerSession);
        self.are_wanted.store(are_wanted, Ordering::Relaxed);
    }

    fn owner_for<'a>(&self, caller: &'a Caller) -> &'a Client {
        let client = &caller.client;
        if client.lasting.is_some() {
            return client;
        }
        client.stand_in.get_or_init(|| {
            let in_meta = caller.meta.as_ref().and_then(|meta| meta.get("rollcall/session"));
            let session = in_meta.or(caller.named_session.as_deref().map(str::as_bytes));
            let key = self.secret.hash_one((&client.scope, caller.capabilities(), session));
            let stand_in = || Client::with_session(client.scope.clone(), &format!("{key:016x}"));
            self.stand_ins.lock().get_or_insert(key, stand_in).clone()
        })
    }
}

fn needs_copy(server: &Server) -> bool {
    let config = &server.config;
    config.options.sharing == Sharing::PerSession
        && matches!(server.audience, Audience::Everyone)
        && config.enabled
        && config.target.is_ok()
}

impl Relay {
    /// Each configured server or, where calls go to copies and none of those is usable, one that has failed.
    pub fn spokesmen(&self) -> Vec<Arc<Server>> {
        let copies = self.copies.all();
        let spokesman = |original: &Arc<Server>| {
            let own = || copies.iter().filter(|copy| Arc::ptr_eq(&copy.config, &original.config));
            let none_runs = own().all(|copy| !matches!(copy.state(), State::Ready | State::Degraded));
            own().rfind(|copy| none_runs && copy.state() == State::Failed).unwrap_or(original).clone()
        };
        self.servers().iter().map(spokesman).collect()
    }

    /// The server that takes this caller's requests: `server` itself, or the caller's copy of it.
    pub(super) fn server_for(&self, caller: &Caller, server: &Arc<Server>) -> Result<Arc<Server>, NoResult> {
        let server = match needs_copy(server) {
            true => self.copy_for(self.copies.owner_for(caller), server, || caller.declared())?,
            false => server.clone(),
        };
        if matches!(server.audience, Audience::Copy { .. }) && server.is_dormant() {
            self.make_room(&server)?;
        }
        Ok(server)
    }

    /// What takes the place of a client's `server` among reloaded `servers`, if it has been replaced.
    pub(super) fn successor(
        &self,
        client: &Client,
        server: &Server,
        servers: &[Arc<Server>],
    ) -> Option<Arc<Server>> {
        let successor = servers
            .iter()
            .find(|new| new.name() == server.name() && !Arc::ptr_eq(&new.config, &server.config))?;
        match &server.audience {
            Audience::Copy { declared, .. } if needs_copy(successor) => {
                self.copy_for(client.owner(), successor, || declared.clone()).ok()
            }
            _ => Some(successor.clone()),
        }
    }

    fn copy_for(
        &self,
        owner: &Client,
        original: &Arc<Server>,
        declared: impl FnOnce() -> Declared,
    ) -> Result<Arc<Server>, NoResult> {
        let copies = &owner.lasting.as_ref().expect("an owner of copies lasts").copies;
        if let Some(copy) =
            copies.lock().servers.iter().find(|copy| Arc::ptr_eq(&copy.config, &original.config))
        {
            return Ok(copy.clone());
        }
        self.make_room(original)?;
        let audience = Audience::Copy { client: owner.id, declared: declared() };
        let copy = Server::start(original.config.clone(), audience, &self.context, None);
        self.copies.all.lock().push(Arc::downgrade(&copy));
        // An outdated copy is left to the reload, which lets its calls finish.
        let servers = &mut copies.lock().servers;
        servers.retain(|outdated| outdated.name() != copy.name());
        servers.push(copy.clone());
        Ok(copy)
    }

    fn make_room(&self, server: &Arc<Server>) -> Result<(), NoResult> {
        let limit = self.context.settings().limits.instances;
        match self
            .copies
            .all()
            .iter()
            .filter(|copy| copy.name() == server.name() && !copy.is_dormant())
            .count()
        {
            running if running < limit => Ok(()),
            _ => Err(NoResult::unavailable(
                server,
                server.explain(&Fault::Limit { setting: "limits.instances", limit }).into(),
            )),
        }
    }

    /// What the client sees: the common catalog, unless it has copies whose lists may differ.
    pub(super) fn catalog_of(&self, client: &Client) -> Arc<Catalog> {
        let copies = client.owner().lasting.as_ref().map(|lasting| lasting.copies.lock());
        let Some(mut copies) = copies.filter(|copies| !copies.servers.is_empty()) else {
            return self.catalog(&client.scope);
        };
        let edition = self.edition.load(Ordering::Acquire);
        if let Some((_, catalog)) = copies.catalog.as_ref().filter(|(made_in, _)| *made_in == edition) {
            return catalog.clone();
        }
        let stands_in = |copy: &&Arc<Server>, original: &Server| {
            Arc::ptr_eq(&copy.config, &original.config) && copy.is_settled()
        };
        let originals = self.servers();
        let servers: Vec<_> = originals
            .iter()
            .map(|original| {
                copies.servers.iter().find(|copy| stands_in(copy, original)).unwrap_or(original).clone()
            })
            .collect();
        let earlier = copies.catalog.as_ref().map(|(_, outdated)| outdated.index.clone());
        let catalog =
            Arc::new(Catalog::new(&servers, &client.scope, self.context.settings().max_name_length, earlier));
        copies.catalog = Some((edition, catalog.clone()));
        catalog
    }

    /// Sends a client's notification to the handshake-era servers that have no other client.
    pub(super) fn tell_own_servers(&self, client: &Client, notification: &Notification) {
        let catalog = self.catalog_of(client);
        let own =
            catalog.members.iter().filter(|member| !matches!(member.server.audience, Audience::Everyone));
        let connections = own.filter_map(|member| member.server.connection());
        for connection in connections
            .filter(|connection| connection.revision().is_some_and(|revision| !revision.is_stateless()))
        {
            connection.send(notification.encode());
        }
    }
}
