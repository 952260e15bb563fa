//! Tells apart the programs behind stateless HTTP requests, which have no session.

use std::{hash::BuildHasher, num::NonZero, sync::Arc};

use foldhash::quality::RandomState;
use lru::LruCache;
use parking_lot::Mutex;

use crate::{
    guard,
    relay::{
        caller::Caller,
        client::{ClientState, Link},
    },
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
    /// A client of replicas arrives through any of them, so `is_replica` leaves out where it comes from.
    pub fn of(&self, caller: &Caller, is_replica: bool) -> Arc<ClientState> {
        let (scope, user) = (&caller.client.scope, caller.client.principal());
        let key = match named_session(caller) {
            Some(name) => self.secret.hash_one((scope, user, name, caller.info())),
            None => {
                let origin = caller
                    .connection
                    .as_ref()
                    .filter(|_| !is_replica)
                    .map(|it| (it.address.ip(), &it.process));
                self.secret.hash_one((scope, user, origin, caller.info()))
            }
        };
        let link = || Link::HttpSession(format!("{key:016x}"));
        let new = || ClientState::new(scope.clone(), link(), None, caller.client.user());
        self.known.lock().get_or_insert(key, new).clone()
    }
}

pub(super) fn named_session(caller: &Caller) -> Option<std::borrow::Cow<'_, str>> {
    guard::named_session(caller.meta.as_ref(), caller.named_session.as_deref())
}
