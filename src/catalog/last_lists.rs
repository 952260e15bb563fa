//! What each client's last list of tools held, so that the span of its next one can name what changed.

use std::{num::NonZero, sync::Arc};

use foldhash::HashMap;
use lru::LruCache;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::{Catalog, Scope};
use crate::{discovery::List, report::api::ToolChanges};

const REMEMBERED: NonZero<usize> = NonZero::new(256).unwrap();

/// A hash of each listed tool's definition, by its name.
pub(super) type Digests = Arc<HashMap<Arc<str>, u64>>;

/// A scope, a user and a session. A user's clients with no session count as one.
type Lister = (Scope, Option<Arc<str>>, Option<u64>);

pub struct LastLists(Mutex<LruCache<Lister, Digests>>);

impl Default for LastLists {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(REMEMBERED)))
    }
}

impl LastLists {
    /// Notes that a client is served the tools of `catalog`, and says how they differ from its last ones.
    pub fn serve(&self, lister: Lister, catalog: &Catalog) -> Option<ToolChanges> {
        let now = catalog.digests.get_or_init(|| {
            Arc::new(
                catalog.listed(List::Tools).map(|it| (it.name.clone(), xxh3_64(&it.entry.sent))).collect(),
            )
        });
        let before = self.0.lock().put(lister, now.clone()).filter(|it| !Arc::ptr_eq(it, now))?;
        let names = |of: &Digests, is_named: &dyn Fn(&Arc<str>, &u64) -> bool| {
            let mut names: Vec<_> =
                of.iter().filter(|(name, it)| is_named(name, it)).map(|it| it.0.to_string()).collect();
            names.sort();
            names
        };
        ToolChanges::new(
            &names(now, &|name, _| !before.contains_key(name)),
            &names(&before, &|name, _| !now.contains_key(name)),
            &names(now, &|name, digest| before.get(name).is_some_and(|old| old != digest)),
        )
    }
}
