//! Which replicas are alive. Each holds a lease in the store, and renews it with every beat.

use std::{
    collections::HashMap,
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use redis::{Commands, Script};
use xxhash_rust::xxh3::xxh3_64;

use super::other::OtherReplica;
use crate::{
    guard::LAST_STEER,
    store::{Store, key},
    upstream::dial::HttpError,
};

/// A replica that has missed its beats for this long is dead.
const LEASE: Duration = Duration::from_secs(5);

/// The hash from each replica's address to the time of its last beat and its certificate's digest.
pub(super) const REPLICAS: &str = "replicas";
/// The key that counts the changes of users' homes.
pub(super) const MOVES: &str = "moves";

/// Renews a lease or gives it up, and ends those that are older than the one given. All times are the store's own.
const RENEW: &str = r"
local replicas, secret, last_steer, moves = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local address, certificate, lease, new_secret = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
local now = redis.call('TIME')[1]
local is_new = 0
if ARGV[5] == 'leaving' then
  redis.call('HDEL', replicas, address)
else
  is_new = redis.call('HSET', replicas, address, now .. ' ' .. certificate)
end
local all, alive = redis.call('HGETALL', replicas), {}
for i = 1, #all, 2 do
  local beat, digest = string.match(all[i + 1], '(%d+) (.*)')
  if lease and now - beat > lease then
    redis.call('HDEL', replicas, all[i])
  else
    table.insert(alive, {all[i], digest})
  end
end
redis.call('SET', secret, new_secret, 'NX')
return {is_new, alive, redis.call('GET', secret), redis.call('GET', last_steer), redis.call('GET', moves)}";

type Renewed = (bool, Vec<(String, String)>, String, Option<u32>, Option<u64>);

pub(super) struct Members {
    pub own: SocketAddr,
    /// Of the certificate that this replica shows to the others. Empty without TLS.
    certificate: String,
    store: Arc<Store>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    others: HashMap<SocketAddr, Arc<OtherReplica>>,
    /// Since when every beat has reached the store, and has found this replica's lease there.
    steady_since: Option<Instant>,
    has_left: bool,
    /// What the store is given if it has none.
    secret: String,
}

/// What a beat has learnt, beside who is alive.
#[derive(Default)]
pub(super) struct Beat {
    /// What all replicas sign task ids with.
    pub secret: String,
    pub last_steer: Option<u32>,
    pub moves: Option<u64>,
    /// It changes whenever the store has been down, or has had no lease for this replica.
    pub steady_since: Option<Instant>,
}

impl Members {
    pub fn new(store: Arc<Store>, own: SocketAddr, certificate: String) -> Self {
        let state = State { secret: format!("{:032x}", rand::random::<u128>()), ..State::default() };
        Self { own, certificate, store, state: Mutex::new(state) }
    }

    /// Renews this replica's lease, and learns of the others.
    pub async fn beat(&self) -> io::Result<Beat> {
        let arguments = {
            let state = self.state.lock();
            let may_end_leases = state.is_steady() && self.store.outage().is_none();
            let lease = if may_end_leases { LEASE.as_secs().to_string() } else { String::new() };
            let standing = if state.has_left { "leaving" } else { "staying" };
            [self.own.to_string(), self.certificate.clone(), lease, state.secret.clone(), standing.into()]
        };
        let renewed = self.store.probe(move |store| {
            let keys = [REPLICAS, "secret", LAST_STEER, MOVES].map(key);
            Script::new(RENEW).key(&keys).arg(&arguments).invoke::<Renewed>(store)
        });
        let ((is_new, alive, secret, last_steer, moves), was_down) = renewed.await?;

        let mut state = self.state.lock();
        if is_new || was_down || state.steady_since.is_none() {
            state.steady_since = Some(Instant::now());
        }
        state.secret.clone_from(&secret);
        let alive = alive.into_iter().filter_map(|(address, digest)| Some((address.parse().ok()?, digest)));
        state.update(alive.filter(|(address, _)| *address != self.own).collect());
        Ok(Beat { secret, last_steer, moves, steady_since: state.steady_since })
    }

    /// Learns of what has changed since the last beat. A failure is noted as the store's outage.
    pub async fn refresh(&self) {
        if self.store.outage().is_none() {
            drop(self.beat().await);
        }
    }

    /// Gives up the requests that are still open at a replica which has been gone for longer than `grace`.
    pub fn forget_departed(&self, grace: Duration) {
        self.state.lock().others.retain(|_, other| !other.give_up_after(grace));
    }

    /// The living replica of that address, unless it is this one.
    fn get(&self, address: SocketAddr) -> Option<Arc<OtherReplica>> {
        self.state.lock().others.get(&address).filter(|other| other.is_alive()).cloned()
    }

    /// The same, also if it has joined since the last beat.
    pub async fn find(&self, address: SocketAddr) -> Option<Arc<OtherReplica>> {
        if self.get(address).is_none() {
            self.refresh().await;
        }
        self.get(address)
    }

    /// The living replicas, this one among them unless it has left.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let state = self.state.lock();
        let others = state.others.values().filter(|other| other.is_alive()).map(|other| other.address);
        let mut all: Vec<_> = others.chain((!state.has_left).then_some(self.own)).collect();
        all.sort();
        all
    }

    /// Where a user without a home should go. Replicas that know the same members choose alike, also
    /// without the store, and users spread evenly.
    pub fn choose_for(&self, user: &str) -> SocketAddr {
        let weight = |address: &SocketAddr| xxh3_64(format!("{address} {user}").as_bytes());
        self.addresses().into_iter().max_by_key(weight).unwrap_or(self.own)
    }

    /// Ends the lease of a replica that takes no connection. If it is alive, its next beat renews it.
    pub async fn evict(&self, other: &OtherReplica, why: &HttpError) {
        // It may have left, or have started anew with another certificate.
        self.refresh().await;
        if other.is_alive() {
            tracing::warn!("replica {} cannot be reached, so others take its users: {why}", other.address);
            other.set_alive(false);
            let address = other.address.to_string();
            if let Err(error) =
                self.store.run(move |store| store.hdel::<_, _, ()>(key(REPLICAS), address)).await
            {
                tracing::debug!("the lease of replica {} is left to run out: {error}", other.address);
            }
        }
    }

    /// Gives up this replica's lease. If that fails, the others go on counting on it, and so it stays.
    pub async fn leave(&self) -> io::Result<()> {
        self.store.check()?;
        self.state.lock().has_left = true;
        self.beat().await.map(drop).inspect_err(|_| self.state.lock().has_left = false)
    }

    pub fn has_left(&self) -> bool {
        self.state.lock().has_left
    }
}

impl State {
    /// After an outage every lease is old or gone. The others get the time to renew theirs.
    fn is_steady(&self) -> bool {
        self.steady_since.is_some_and(|since| since.elapsed() > LEASE)
    }

    fn update(&mut self, alive: HashMap<SocketAddr, String>) {
        for (address, other) in &self.others {
            match alive.get(address) {
                Some(certificate) => other.set_alive(*certificate == other.certificate),
                None if self.is_steady() => other.set_alive(false),
                None => {}
            }
        }
        for (address, certificate) in alive {
            if self.others.get(&address).is_none_or(|other| !other.is_alive()) {
                match OtherReplica::new(address, certificate) {
                    Ok(other) => {
                        tracing::info!("replica {address} is up");
                        self.others.insert(address, Arc::new(other));
                    }
                    Err(error) => tracing::warn!("replica {address} cannot be used: {error}"),
                }
            }
        }
    }
}
