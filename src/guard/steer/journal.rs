//! Steers on disk, shared by all of a user's gateways and hooks.
//!
//! Each waiting steer is a file that never changes. To claim it is to lock the file, and to settle
//! it is to remove the file, so a claim ends with its process and nothing needs recovery.
//! All of it blocks, but for [`Journal::mark_written`].

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    path::PathBuf,
    sync::Arc,
};

use parking_lot::Mutex;

use super::Steer;
use crate::{
    guard::stored,
    state::{self, StateDir, naming},
};

/// A steer that this process alone may deliver or cancel. Dropping the claim lets others have it.
pub struct Claim {
    pub id: u32,
    _lock: File,
}

pub enum Attempt {
    Claimed(Claim),
    /// Someone else is delivering it.
    Busy,
    /// It has been delivered or cancelled.
    Gone,
}

pub struct Journal {
    folder: Option<PathBuf>,
    /// Delivered steers whose files could not be removed.
    spent: Mutex<BTreeSet<u32>>,
    /// Delivered steers whose files have yet to be removed.
    written: Mutex<Vec<Claim>>,
    /// Held while those are removed, so that whoever else settles them waits until they are gone.
    settling: Mutex<()>,
}

impl Journal {
    pub fn new(state: Option<&StateDir>) -> Self {
        Self {
            folder: state.map(|state| state.join("steers")),
            spent: Mutex::default(),
            written: Mutex::default(),
            settling: Mutex::default(),
        }
    }

    /// Every waiting steer, in order, and the errors met in reading them.
    pub fn read(&self) -> (Vec<Arc<Steer>>, Vec<io::Error>) {
        self.settle_written();
        let (mut steers, mut errors) = (Vec::new(), Vec::new());
        let ids = self.ids().unwrap_or_else(|error| {
            errors.push(error);
            BTreeSet::new()
        });
        for id in ids {
            match self.load(id) {
                Ok(steer) => steers.extend(steer.map(Arc::new)),
                Err(error) => errors.push(io::Error::new(
                    error.kind(),
                    format!("{error}; `rollcall steer --cancel {id}` removes it"),
                )),
            }
        }
        (steers, errors)
    }

    /// Whether a steer still waits. In doubt, it does.
    pub fn holds(&self, id: u32) -> bool {
        !self.spent.lock().contains(&id) && self.file_of(id).and_then(fs::exists).unwrap_or(true)
    }

    /// Blocks until no other process is adding a steer.
    pub fn lock(&self) -> io::Result<File> {
        state::lock(&self.path("lock")?)
    }

    /// Takes the next id, under the [lock](Self::lock).
    pub fn next_id(&self) -> io::Result<u32> {
        let counter = self.path("last-id")?;
        let warn =
            |error: &io::Error| tracing::warn!(%error, "steers are numbered on from the last one that waits");
        let counted = stored::load::<u32>(&counter).inspect_err(warn).ok().flatten().unwrap_or(0);
        let last = self.ids()?.last().map_or(counted, |&waiting| waiting.max(counted));
        let id = last.checked_add(1).ok_or_else(|| io::Error::other("steer ids have run out"))?;
        stored::save(&counter, id)?;
        Ok(id)
    }

    /// Returns once the steer would survive a power cut.
    pub fn add(&self, steer: &Steer) -> io::Result<()> {
        let path = self.file_of(steer.id)?;
        let saved = stored::save(&path, steer.report(false));
        if saved.is_err() {
            // The sync can fail after the file is in place, and a refused steer must not be delivered.
            fs::remove_file(&path).ok();
        }
        saved
    }

    /// Does not wait for another holder, and does not read the file, which may be damaged.
    pub fn claim(&self, id: u32) -> io::Result<Attempt> {
        self.settle_written();
        let path = self.file_of(id)?;
        stored::refuse_special(&path)?;
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Attempt::Gone),
            opened => opened.map_err(naming(&path))?,
        };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(Attempt::Busy),
            locked => locked.map_err(|error| naming(&path)(error.into()))?,
        }
        // Whoever held the lock last may have settled the steer after this opened it.
        if !self.holds(id) {
            return Ok(Attempt::Gone);
        }
        #[cfg(split_lock)]
        {
            file.unlock()?;
            crate::guard::tests::let_others_run();
            if file.try_lock().is_err() {
                return Ok(Attempt::Busy);
            }
        }
        Ok(Attempt::Claimed(Claim { id, _lock: file }))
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

    /// Takes a steer out of the journal for good. Claim it first, if its file can be opened.
    pub fn remove(&self, id: u32) -> io::Result<()> {
        let path = self.file_of(id)?;
        let removed = if path.is_dir() { fs::remove_dir(&path) } else { fs::remove_file(&path) };
        removed.map_err(naming(&path))
    }

    /// Notes a delivery. The steer stays claimed until it is [settled](Self::settle_written).
    pub fn mark_written(&self, claim: Claim) {
        self.written.lock().push(claim);
    }

    pub fn has_unsettled(&self) -> bool {
        !self.written.lock().is_empty()
    }

    /// Removes the steers that have been delivered. If the disk refuses, at least this process will not repeat them.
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

    /// None if it does not wait.
    pub fn load(&self, id: u32) -> io::Result<Option<Steer>> {
        let path = self.file_of(id)?;
        let steer = stored::load(&path)?.map(Steer::from_report).transpose();
        Ok(steer.map_err(|error| naming(&path)(io::Error::other(error)))?.map(|steer| Steer { id, ..steer }))
    }

    fn ids(&self) -> io::Result<BTreeSet<u32>> {
        let names = self.folder.as_deref().map_or(Ok(Vec::new()), stored::names_in)?;
        let ids: BTreeSet<u32> = names.iter().filter_map(|name| name.parse().ok()).collect();
        Ok(&ids - &self.spent.lock())
    }

    fn path(&self, name: &str) -> io::Result<PathBuf> {
        let folder =
            self.folder.as_ref().ok_or_else(|| io::Error::other("this gateway has no state folder"))?;
        Ok(folder.join(name))
    }

    fn file_of(&self, id: u32) -> io::Result<PathBuf> {
        self.path(&format!("{id}.json"))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.settle_written();
    }
}
