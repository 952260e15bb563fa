//! The configured servers, and the catalog of each scope, which is made when it is first needed.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::{
    catalog::{Catalog, Index, LastLists, Scope},
    discovery::{Context, Server},
};

pub(super) struct Catalogs {
    context: Arc<Context>,
    servers: RwLock<Arc<[Arc<Server>]>>,
    current: Mutex<HashMap<Scope, Arc<Catalog>>>,
    /// Each scope's last index. The next catalog reuses it if only servers' states have changed.
    indexes: Mutex<HashMap<Scope, Arc<Index>>>,
    edition: AtomicU64,
    pub last_lists: LastLists,
}

impl Catalogs {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            servers: RwLock::default(),
            current: Mutex::default(),
            indexes: Mutex::default(),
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

    pub fn set_servers(&self, servers: Vec<Arc<Server>>) {
        *self.servers.write() = servers.into();
        let servers = self.servers();
        let is_served =
            |scope: &Scope| *scope == Scope::All || servers.iter().any(|it| scope.includes(it.name()));
        self.indexes.lock().retain(|scope, _| is_served(scope));
        self.outdate();
    }

    pub fn get(&self, scope: &Scope) -> Arc<Catalog> {
        let mut current = self.current.lock();
        if let Some(catalog) = current.get(scope) {
            return catalog.clone();
        }
        let earlier = self.indexes.lock().remove(scope);
        let catalog = self.make(&self.servers(), scope, earlier);
        self.indexes.lock().insert(scope.clone(), catalog.index.clone());
        current.insert(scope.clone(), catalog.clone());
        catalog
    }

    pub fn make(&self, servers: &[Arc<Server>], scope: &Scope, earlier: Option<Arc<Index>>) -> Arc<Catalog> {
        Arc::new(Catalog::new(servers, scope, self.context.settings().max_name_length, earlier))
    }

    /// A number that rises whenever catalogs made so far cease to be true.
    pub fn edition(&self) -> u64 {
        self.edition.load(Ordering::Acquire)
    }

    pub fn outdate(&self) {
        self.edition.fetch_add(1, Ordering::Release);
        // A large catalog takes a while to free, so that is done outside the lock.
        let outdated = std::mem::take(&mut *self.current.lock());
        drop(outdated);
    }
}
