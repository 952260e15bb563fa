//! What a replica leaves in the store, so that another can take over a user's sessions.
//!
//! That is the steers, and the ring of a session whose calls repeat. Other calls leave nothing.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use redis::Commands;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Guard,
    detect::StoredRing,
    session::{KeyedBy, RunId, Session, SessionId},
};
use crate::{
    store::{Store, key},
    tasks::blocking,
    wire::json,
};

/// For how many of one user's sessions a checkpoint is brought back.
const KEPT: isize = 1024;

/// A session, as it was after a call that repeated an earlier one.
#[derive(Serialize, Deserialize)]
struct Checkpoint {
    session: SessionId,
    keyed_by: KeyedBy,
    client: String,
    run: RunId,
    ring: StoredRing,
    unix_millis: i64,
}

impl Guard {
    /// Keeps steers and checkpoints in `store`, as the replica of that address. Set once, before any call.
    pub fn share_through(&self, store: &Arc<Store>, replica: Arc<str>) {
        self.0.journal.move_to(store.clone(), replica);
        self.0.store.get_or_init(|| store.clone());
    }

    /// The store of a replica.
    pub fn store(&self) -> Option<&Arc<Store>> {
        self.0.store.get()
    }

    /// Goes on from where the last home of `user` ended. The owner's name is empty.
    pub async fn take_over(&self, user: &str) -> io::Result<()> {
        let (Some(store), index) = (self.store(), index_of(user)) else { return Ok(()) };
        let stored = store.run(move |store| {
            let keys: Vec<String> = store.zrange(index, 0, -1)?;
            if keys.is_empty() { Ok(Vec::new()) } else { redis::cmd("MGET").arg(keys).query(store) }
        });
        let oldest_first: Vec<Option<Vec<u8>>> = stored.await?;
        let guard = self.clone();
        let problems = blocking(move || {
            let (mut problems, now) = (guard.reload_steers(), (Instant::now(), Timestamp::now()));
            for text in oldest_first.iter().flatten() {
                match serde_json::from_slice(text) {
                    Ok(checkpoint) => guard.restore(checkpoint, now),
                    Err(error) => problems.push(format!("a stored loop cannot be read: {error}")),
                }
            }
            problems
        });
        problems.await?.iter().for_each(|problem| tracing::warn!("{problem}"));
        Ok(())
    }

    /// Stores a session's ring. A call waits for this, so that no loop is reported by two replicas.
    pub(super) async fn checkpoint(&self, store: &Arc<Store>, id: &SessionId, now: Instant) {
        let describe = |session: &mut Session| {
            Some(Checkpoint {
                session: id.clone(),
                keyed_by: session.keyed_by,
                client: session.client.to_string(),
                run: session.run()?.id,
                ring: session.ring.stored(now),
                unix_millis: Timestamp::now().as_millisecond(),
            })
        };
        let Some(checkpoint) = self.locked(|memory| memory.sessions.if_known(id, now, describe)).flatten()
        else {
            return;
        };
        let (user, seconds) =
            (id.principal.as_deref().unwrap_or_default(), self.0.settings.window.as_secs() + 1);
        let own = key(&format!("loop:{:016x}:{user}", xxh3_64(id.name.as_bytes())));
        let (index, mut write) = (index_of(user), redis::pipe());
        write.set_ex(&own, &json::encode(&checkpoint)[..], seconds).zadd(&index, own, checkpoint.unix_millis);
        write.zremrangebyrank(&index, 0, -KEPT - 1).expire(&index, seconds as i64);
        let stored = store.run(move |store| write.exec(store));
        if let Err(error) = stored.await {
            tracing::debug!("another replica would count this session's repeats anew: {error}");
        }
    }

    /// `now` is one moment on both clocks, which keeps checkpoints in their order.
    fn restore(&self, checkpoint: Checkpoint, now: (Instant, Timestamp)) {
        let Checkpoint { session, keyed_by, client, run, ring, unix_millis } = checkpoint;
        let age = now.1.as_millisecond().saturating_sub(unix_millis).try_into().unwrap_or(0);
        let Some(at) = now.0.checked_sub(Duration::from_millis(age)) else { return };
        self.locked(|memory| {
            memory.session(&session, keyed_by, at, |session| {
                // This replica may have been the home before, and know of later calls.
                if session.active <= at {
                    session.resume(&client, run, at);
                    session.ring = ring.restored(at);
                }
            });
        });
    }
}

/// The sorted set of the keys of a user's checkpoints, of which each session has one.
fn index_of(user: &str) -> String {
    key(&format!("loops:{user}"))
}
