//! Steers in the store, shared by a gateway's replicas.
//!
//! The waiting steers are one hash. A claim is a key that expires, so it outlasts a dead replica only briefly.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use redis::{Commands, Script};

use super::{
    Steer,
    storage::{Attempt, Claim, Storage},
};
use crate::{
    store::{PATIENCE, Store, key},
    wire::json,
};

const STEERS: &str = "steers";
/// The key that holds the latest id. Replicas read the steers again when it changes.
pub const LAST_STEER: &str = "last-steer";

/// Gives the claim's holder, or nothing if the steer is gone.
const CLAIM: &str = r"
local steers, claim, id, replica = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
if redis.call('HEXISTS', steers, id) == 0 then return nil end
local holder = redis.call('GET', claim) or replica
if holder == replica then redis.call('SET', claim, replica, 'EX', 10) end
return holder";

pub(super) struct InStore {
    store: Arc<Store>,
    replica: Arc<str>,
    /// This replica's own claims, which the store cannot tell apart.
    claims: Mutex<HashMap<u32, Weak<()>>>,
}

impl InStore {
    pub fn new(store: Arc<Store>, replica: Arc<str>) -> Self {
        Self { store, replica, claims: Mutex::default() }
    }

    fn claim_here(&self, id: u32) -> Option<Arc<()>> {
        let (mut claims, hold) = (self.claims.lock(), Arc::new(()));
        claims.retain(|_, hold| hold.strong_count() > 0);
        claims.entry(id).or_insert(Arc::downgrade(&hold)).ptr_eq(&Arc::downgrade(&hold)).then_some(hold)
    }
}

impl Storage for InStore {
    fn read(&self) -> io::Result<Vec<(u32, io::Result<Steer>)>> {
        let steers: BTreeMap<u32, Vec<u8>> = self.store.with(|store| store.hgetall(key(STEERS)))?;
        Ok(steers.into_iter().map(|(id, text)| (id, parse(&text))).collect())
    }

    fn load(&self, id: u32) -> io::Result<Option<Steer>> {
        let text: Option<Vec<u8>> = self.store.with(|store| store.hget(key(STEERS), id))?;
        text.as_deref().map(parse).transpose()
    }

    fn holds(&self, id: u32) -> io::Result<bool> {
        self.store.check()?;
        self.store.with(|store| store.hexists(key(STEERS), id))
    }

    fn lock(&self) -> io::Result<Option<File>> {
        Ok(None)
    }

    fn next_id(&self) -> io::Result<u32> {
        self.store.with(|store| store.incr(key("steer-ids"), 1))
    }

    fn add(&self, steer: &Steer) -> io::Result<Option<String>> {
        let text = json::encode(&steer.report(false));
        let synced = self.store.with(|store| {
            let mut add = redis::pipe();
            add.atomic().hset(key(STEERS), steer.id, &text[..]).set(key(LAST_STEER), steer.id).exec(store)?;
            // Valkey syncs its file once a second unless it is told to do more.
            let wait = PATIENCE.as_millis() as u64 * 9 / 10;
            match redis::cmd("WAITAOF").arg(1).arg(0).arg(wait).query::<(u32, u32)>(store) {
                Err(error) if error.is_io_error() => Err(error),
                answer => Ok(answer),
            }
        })?;
        match synced {
            Ok((0, _)) => Err(io::Error::other(format!("{} did not sync its file in time", self.store))),
            Ok(_) => Ok(None),
            Err(refusal) => Ok(Some(format!(
                "{} cannot vouch for its disk, so its restart may lose this steer; give it `appendonly yes` ({refusal})",
                self.store
            ))),
        }
    }

    fn claim(&self, id: u32) -> io::Result<Attempt> {
        self.store.check()?;
        let Some(hold) = self.claim_here(id) else { return Ok(Attempt::Busy) };
        let holder: Option<String> = self.store.with(|store| {
            let claim = key(&format!("claim:{id}"));
            Script::new(CLAIM).key(key(STEERS)).key(claim).arg(id).arg(&*self.replica).invoke(store)
        })?;
        Ok(match holder {
            None => Attempt::Gone,
            Some(holder) if holder == *self.replica => Attempt::Claimed(Claim { id, _hold: Box::new(hold) }),
            Some(_) => Attempt::Busy,
        })
    }

    fn remove(&self, id: u32) -> io::Result<()> {
        self.store.with(|store| store.hdel(key(STEERS), id))
    }
}

fn parse(text: &[u8]) -> io::Result<Steer> {
    Steer::from_report(serde_json::from_slice(text)?).map_err(io::Error::other)
}
