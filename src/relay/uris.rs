//! Leads a URI back to its server, also one that stood only in a result and in no list.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{REMEMBERED, caller::Caller};
use crate::{catalog::Catalog, discovery::Server};

/// The name of the first server that handed out each URI to each user, by the hash of both.
pub(super) struct HandedOutUris(Mutex<LruCache<u64, Arc<str>>>);

impl Default for HandedOutUris {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(REMEMBERED)))
    }
}

impl HandedOutUris {
    /// The server that a client's URI leads to, and that server's own form of it.
    pub fn locate(&self, caller: &Caller, catalog: &Catalog, uri: &str) -> Option<(Arc<Server>, String)> {
        if let Some((member, own)) = catalog.locate_uri(uri) {
            return Some((catalog.members[member].server.clone(), own));
        }
        let giver = self.0.lock().get(&key_of(caller, uri)).cloned()?;
        let member = catalog.members.iter().find(|member| *member.server.name() == *giver)?;
        Some((member.server.clone(), uri.into()))
    }

    /// Notes that `server` gave out `uri`, and gives the form that leads back to it if that is another.
    pub fn hand_out(&self, caller: &Caller, catalog: &Catalog, server: &Server, uri: &str) -> Option<String> {
        let member = catalog.members.iter().position(|member| member.server.name() == server.name())?;
        if catalog.locate_uri(uri).is_some() {
            return catalog.expose_uri(member, uri);
        }
        let mut givers = self.0.lock();
        let first = givers.get_or_insert(key_of(caller, uri), || server.name().into());
        (**first != *server.name()).then(|| catalog.mark_uri(member, uri))
    }
}

fn key_of(caller: &Caller, uri: &str) -> u64 {
    xxh3_64_with_seed(uri.as_bytes(), caller.client.principal().map_or(0, |user| xxh3_64(user.as_bytes())))
}
