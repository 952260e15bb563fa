//! Tells apart the programs behind stateless HTTP requests, which have no session.

use std::{hash::BuildHasher, num::NonZero, sync::Arc};

use foldhash::quality::RandomState;
use lru::LruCache;
use parking_lot::Mutex;

use crate::relay::{
    caller::Caller,
    client::{ClientState, Link},
};

const MAX_SENDERS: NonZero<usize> = NonZero::new(4096).unwrap();

/// A lasting client for each sender, by a randomly keyed hash.
pub(super) struct Senders {
    known: Mutex<LruCache<u64, Arc<ClientState>>>,
    secret: RandomState,
}

impl Default for Senders {
    fn default() -> Self {
        Self { known: Mutex::new(LruCache::sparse(MAX_SENDERS)), secret: RandomState::default() }
    }
}

impl Senders {
    /// The sender of a request: the session that it names, or else its program, as far as that can be told.
    pub fn of(&self, caller: &Caller) -> Arc<ClientState> {
        let scope = &caller.client.scope;
        let key = match named_session(caller) {
            Some(name) => self.secret.hash_one((scope, name, caller.info())),
            None => {
                let origin = caller.connection.as_ref().map(|it| (it.address.ip(), &it.process));
                self.secret.hash_one((scope, origin, caller.info()))
            }
        };
        let new = || ClientState::new(scope.clone(), Link::HttpSession(format!("{key:016x}")), None, None);
        self.known.lock().get_or_insert(key, new).clone()
    }
}

pub(super) fn named_session(caller: &Caller) -> Option<std::borrow::Cow<'_, str>> {
    let in_meta = caller.meta.as_ref().and_then(|meta| meta.str("rollcall/session"));
    // An empty name, as from a variable that is not set, would pool all who send it.
    in_meta.into_iter().chain(caller.named_session.as_deref().map(Into::into)).find(|name| !name.is_empty())
}
