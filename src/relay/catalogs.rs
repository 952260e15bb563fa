//! The configured servers, and the catalog of each scope and set of rights, which is made when it is first needed.

use std::{
    num::NonZero,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use foldhash::HashMap;
use lru::LruCache;
use parking_lot::{Mutex, RwLock};

use crate::{
    catalog::{Catalog, Index, LastLists, Scope},
    config::Rights,
    discovery::{Context, Server},
};

/// Groups combine into many sets of rights, and each set has catalogs of its own.
const MAX_CATALOGS: NonZero<usize> = NonZero::new(4096).unwrap();

/// What a catalog shows. The owner has no rights to be looked up.
type Sight = (Scope, Option<Rights>);

pub(super) struct Catalogs {
    context: Arc<Context>,
    servers: RwLock<Arc<[Arc<Server>]>>,
    any_needs_user: AtomicBool,
    current: Mutex<HashMap<Sight, Arc<Catalog>>>,
    /// The last index of each. The next catalog reuses it if only servers' states have changed.
    indexes: Mutex<LruCache<Sight, Arc<Index>>>,
    edition: AtomicU64,
    pub last_lists: LastLists,
}

/// A catalog in which instances stand for configured servers, kept for as long as it is true.
#[derive(Default)]
pub(super) struct View(Option<(u64, Arc<Catalog>)>);

impl Catalogs {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            servers: RwLock::default(),
            any_needs_user: AtomicBool::new(false),
            current: Mutex::default(),
            indexes: Mutex::new(LruCache::sparse(MAX_CATALOGS)),
            edition: AtomicU64::new(0),
            last_lists: LastLists::default(),
        }
    }

    pub fn servers(&self) -> Arc<[Arc<Server>]> {
        self.servers.read().clone()
    }

    pub fn has_several_servers(&self) -> bool {
        self.servers.read().len() > 1
    }

    /// Whether any server is opened with its callers' own credentials.
    pub fn any_needs_user(&self) -> bool {
        self.any_needs_user.load(Ordering::Relaxed)
    }

    pub fn set_servers(&self, servers: Vec<Arc<Server>>) {
        self.any_needs_user.store(servers.iter().any(|it| it.config().needs_user()), Ordering::Relaxed);
        *self.servers.write() = servers.into();
        let servers = self.servers();
        let is_served =
            |scope: &Scope| *scope == Scope::All || servers.iter().any(|it| scope.includes(it.name()));
        // Rights do not outlast the reading of the config that they come from.
        self.indexes.lock().retain(|(scope, rights), _| rights.is_none() && is_served(scope));
        self.outdate();
    }

    pub fn get(&self, scope: &Scope, rights: Option<Rights>) -> Arc<Catalog> {
        let (mut current, sight) = (self.current.lock(), (scope.clone(), rights));
        if let Some(catalog) = current.get(&sight) {
            return catalog.clone();
        }
        if current.len() >= MAX_CATALOGS.get() {
            current.clear();
        }
        let earlier = self.indexes.lock().pop(&sight);
        let catalog = self.make(&self.servers(), scope, sight.1.clone(), earlier);
        self.indexes.lock().put(sight.clone(), catalog.index.clone());
        current.insert(sight, catalog.clone());
        catalog
    }

    /// The catalog in `view`, made anew from `servers` if it is no longer true.
    pub fn renew(
        &self,
        view: &mut View,
        scope: &Scope,
        rights: Option<Rights>,
        servers: impl FnOnce() -> Vec<Arc<Server>>,
    ) -> Arc<Catalog> {
        let edition = self.edition.load(Ordering::Acquire);
        if let Some((_, kept)) =
            view.0.as_ref().filter(|(made_in, it)| *made_in == edition && it.rights == rights)
        {
            return kept.clone();
        }
        let earlier = view.0.take().map(|(_, old)| old.index.clone());
        view.0.insert((edition, self.make(&servers(), scope, rights, earlier))).1.clone()
    }

    pub fn make(
        &self,
        servers: &[Arc<Server>],
        scope: &Scope,
        rights: Option<Rights>,
        earlier: Option<Arc<Index>>,
    ) -> Arc<Catalog> {
        Arc::new(Catalog::new(servers, scope, rights, self.context.settings().max_name_length, earlier))
    }

    /// Notes that the catalogs made so far have ceased to be true.
    #[expect(clippy::mutable_key_type, reason = "rights are compared by the addresses of their rules")]
    pub fn outdate(&self) {
        self.edition.fetch_add(1, Ordering::Release);
        // A large catalog takes a while to free, so that is done outside the lock.
        let outdated = std::mem::take(&mut *self.current.lock());
        drop(outdated);
    }
}
