//! The steers that wait: in the state folder or, among replicas, in their store.
//!
//! All of it blocks, but for [`Journal::mark_written`].

use std::{
    collections::BTreeSet,
    io,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use super::{
    Steer,
    in_folder::InFolder,
    in_store::InStore,
    storage::{Attempt, Claim, Storage},
};
use crate::{state::StateDir, store::Store};

pub struct Journal {
    folder: InFolder,
    /// Takes the folder's place once it is set.
    store: OnceLock<InStore>,
    /// Steers that are over, and could not be removed.
    spent: Mutex<BTreeSet<u32>>,
    /// Delivered steers that have yet to be removed.
    written: Mutex<Vec<Claim>>,
    /// Held while those are removed, so that whoever else settles them waits until they are gone.
    settling: Mutex<()>,
    adding: Mutex<()>,
}

impl Journal {
    pub fn new(state: Option<&StateDir>) -> Self {
        Self {
            folder: InFolder::new(state),
            store: OnceLock::new(),
            spent: Mutex::default(),
            written: Mutex::default(),
            settling: Mutex::default(),
            adding: Mutex::default(),
        }
    }

    /// Keeps steers in `store` from now on, and claims them in the name of `replica`.
    pub fn move_to(&self, store: Arc<Store>, replica: Arc<str>) {
        self.store.get_or_init(|| InStore::new(store, replica));
    }

    /// Every waiting steer, in order, and the errors met in reading them.
    pub fn read(&self) -> (Vec<Arc<Steer>>, Vec<io::Error>) {
        self.settle_written();
        let spent = self.spent.lock().clone();
        let (mut steers, mut errors) = (Vec::new(), Vec::new());
        let stored = self.storage().read().unwrap_or_else(|error| {
            errors.push(error);
            Vec::new()
        });
        for (id, steer) in stored {
            match steer {
                _ if spent.contains(&id) => self.remove_spent(id),
                Ok(steer) => steers.push(Arc::new(steer)),
                Err(error) => errors.push(io::Error::new(
                    error.kind(),
                    format!("{error}; `rollcall steer --cancel {id}` removes it"),
                )),
            }
        }
        (steers, errors)
    }

    /// None if it does not wait.
    pub fn load(&self, id: u32) -> io::Result<Option<Steer>> {
        self.storage().load(id)
    }

    /// Whether a steer still waits. In doubt, it does.
    pub fn holds(&self, id: u32) -> bool {
        !self.is_spent(id) && self.storage().holds(id).unwrap_or(true)
    }

    /// Blocks until nobody else is adding a steer.
    pub fn lock(&self) -> io::Result<impl Sized> {
        Ok((self.storage().lock()?, self.adding.lock()))
    }

    /// Takes the next id, under the [lock](Self::lock).
    pub fn next_id(&self) -> io::Result<u32> {
        // A store that has lost its data counts from the start again.
        self.storage().next_id().inspect(|id| _ = self.spent.lock().remove(id))
    }

    /// Returns once the steer would survive a power cut, or with the reason why it never will.
    pub fn add(&self, steer: &Steer) -> io::Result<Option<String>> {
        // The error can come after the steer is in place, and a refused steer must not be delivered.
        self.storage().add(steer).inspect_err(|_| {
            self.spent.lock().insert(steer.id);
            self.remove_spent(steer.id);
        })
    }

    /// Does not wait for another holder, and does not read the steer, which may be damaged.
    pub fn claim(&self, id: u32) -> io::Result<Attempt> {
        self.settle_written();
        // Asked last, since the holder before may have failed to remove it just now.
        self.storage().claim(id).map(|attempt| if self.is_spent(id) { Attempt::Gone } else { attempt })
    }

    /// Claims `steers` up to the first that cannot be had, since none may overtake it.
    pub fn claim_in_order<'a>(
        &self,
        steers: impl IntoIterator<Item = &'a Arc<Steer>>,
        mut gone: impl FnMut(&Steer),
    ) -> Vec<(Arc<Steer>, Claim)> {
        let mut claims = Vec::new();
        for steer in steers {
            match self.claim(steer.id) {
                Ok(Attempt::Claimed(claim)) => claims.push((steer.clone(), claim)),
                Ok(Attempt::Gone) => gone(steer),
                Ok(Attempt::Busy) => break,
                Err(error) => {
                    tracing::warn!(steer = steer.id, %error, "a steer could not be claimed, and waits on");
                    break;
                }
            }
        }
        claims
    }

    /// Takes a steer out of the journal for good. Claim it first, if that can be done.
    pub fn remove(&self, id: u32) -> io::Result<()> {
        self.storage().remove(id)
    }

    /// Notes a delivery. The steer stays claimed until it is [settled](Self::settle_written).
    pub fn mark_written(&self, claim: Claim) {
        self.written.lock().push(claim);
    }

    pub fn has_unsettled(&self) -> bool {
        !self.written.lock().is_empty()
    }

    /// Removes the steers that have been delivered. If that fails, at least this process will not repeat them.
    pub fn settle_written(&self) {
        let _settling = self.settling.lock();
        let written = std::mem::take(&mut *self.written.lock());
        for claim in written {
            if let Err(error) = self.remove(claim.id) {
                tracing::warn!(steer = claim.id, %error, "a delivery could not be recorded, and may be repeated");
                self.spent.lock().insert(claim.id);
            }
        }
    }

    fn is_spent(&self, id: u32) -> bool {
        self.spent.lock().contains(&id)
    }

    /// The first failure has been reported, and each read tries again.
    fn remove_spent(&self, id: u32) {
        if self.remove(id).is_ok() {
            self.spent.lock().remove(&id);
        }
    }

    fn storage(&self) -> &dyn Storage {
        self.store.get().map_or(&self.folder, |store| store)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.settle_written();
    }
}
