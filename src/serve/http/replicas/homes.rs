//! Which replica serves each user.

use std::{collections::HashMap, io, net::SocketAddr, num::NonZero, sync::Arc};

use lru::LruCache;
use parking_lot::Mutex;
use redis::{Commands, Script};
use tokio::sync::OnceCell;

use super::{
    ATTEMPTS,
    members::{MOVES, Members, REPLICAS},
    other::OtherReplica,
};
use crate::store::{Store, key};

/// Past this many users, the home of the one who has been quiet longest is asked for again.
const REMEMBERED: NonZero<usize> = NonZero::new(100_000).unwrap();

/// The hash from each user's name to a replica's address. The owner's name is empty.
const HOMES: &str = "homes";

/// Gives each user's home, which becomes the one proposed unless the last one is alive.
const SETTLE: &str = r"
local homes, replicas, moves, proposed, settled = KEYS[1], KEYS[2], KEYS[3], ARGV[1], {}
for i = 2, #ARGV do
  local home = redis.call('HGET', homes, ARGV[i])
  if not home or redis.call('HEXISTS', replicas, home) == 0 then
    home = proposed
    redis.call('HSET', homes, ARGV[i], home)
    redis.call('INCR', moves)
  end
  table.insert(settled, home)
end
return settled";

#[derive(Clone)]
pub(super) enum Home {
    Here,
    At(Arc<OtherReplica>),
}

pub(super) struct Homes {
    store: Arc<Store>,
    members: Arc<Members>,
    /// The homes that have been settled, so that a request asks the store nothing.
    settled: Mutex<LruCache<String, Arc<OnceCell<Home>>>>,
    /// A recent copy of all that the store has, which is followed while the store is down.
    copy: Mutex<HashMap<String, String>>,
}

impl Homes {
    pub fn new(store: Arc<Store>, members: Arc<Members>) -> Self {
        Self { store, members, settled: Mutex::new(LruCache::sparse(REMEMBERED)), copy: Mutex::default() }
    }

    /// The user's home, or an empty cell if it is unknown or has died. Requests share one look-up through it.
    pub fn of(&self, user: &str) -> Arc<OnceCell<Home>> {
        let mut settled = self.settled.lock();
        let home = settled.get_or_insert_mut_ref(user, Arc::default);
        if matches!(home.get(), Some(Home::At(other)) if !other.is_alive()) {
            *home = Arc::default();
        }
        home.clone()
    }

    /// Has the store asked again, unless the user is known to be at home here.
    pub fn doubt(&self, user: &str) {
        let mut settled = self.settled.lock();
        if settled.peek(user).is_some_and(|home| matches!(home.get(), Some(Home::At(_)))) {
            settled.pop(user);
        }
    }

    /// Asks the store for a user's home. If that names no living one, or is down, the user goes to this
    /// replica if it `volunteers`, and else where every replica would send them.
    pub async fn settle(&self, user: &str, volunteers: bool) -> Home {
        let volunteers = volunteers && !self.members.has_left();
        for _ in 0..ATTEMPTS {
            let proposed = if volunteers { self.members.own } else { self.propose(user).await };
            let settled = self.ask(vec![user.into()], proposed).await.unwrap_or_default();
            let address = settled.first().and_then(|address| address.parse().ok()).unwrap_or(proposed);
            if address == self.members.own {
                break;
            }
            if let Some(other) = self.members.find(address).await {
                return Home::At(other);
            }
        }
        Home::Here
    }

    async fn propose(&self, user: &str) -> SocketAddr {
        let last = self.copy.lock().get(user).and_then(|address| address.parse().ok());
        match last.filter(|last| self.members.addresses().contains(last)) {
            Some(last) => last,
            None => {
                self.members.refresh().await;
                self.members.choose_for(user)
            }
        }
    }

    /// Claims the users who are served here, and gives those whom another replica has taken meanwhile.
    /// Each user's next request settles anew.
    pub async fn reclaim(&self) -> io::Result<Vec<String>> {
        let if_here = |(user, home): (&String, &Arc<OnceCell<Home>>)| {
            matches!(home.get(), Some(Home::Here)).then(|| user.clone())
        };
        let users: Vec<_> = self.settled.lock().iter().filter_map(if_here).collect();
        let (homes, own) = (self.ask(users.clone(), self.members.own).await?, self.members.own.to_string());
        self.forget_all();
        Ok(users.into_iter().zip(homes).filter(|(_, home)| *home != own).map(|(user, _)| user).collect())
    }

    pub fn forget_all(&self) {
        self.settled.lock().clear();
    }

    pub async fn renew_copy(&self) -> io::Result<()> {
        let copy = self.store.run(|store| store.hgetall(key(HOMES))).await?;
        *self.copy.lock() = copy;
        Ok(())
    }

    async fn ask(&self, users: Vec<String>, proposed: SocketAddr) -> io::Result<Vec<String>> {
        let (keys, proposed) = ([HOMES, REPLICAS, MOVES].map(key), proposed.to_string());
        self.store
            .run(move |store| Script::new(SETTLE).key(&keys).arg(proposed).arg(users).invoke(store))
            .await
    }
}
