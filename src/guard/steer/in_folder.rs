//! Steers in the state folder, shared by all of a user's gateways and hooks.
//!
//! Each waiting steer is a file that never changes. To claim it is to lock the file, and to settle
//! it is to remove the file, so a claim ends with its process and nothing needs recovery.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    path::PathBuf,
};

use super::{
    Steer,
    storage::{Attempt, Claim, Storage},
};
use crate::{
    guard::stored,
    os::contended,
    state::{self, StateDir, naming},
};

pub(super) struct InFolder(Option<PathBuf>);

impl InFolder {
    pub fn new(state: Option<&StateDir>) -> Self {
        Self(state.map(|state| state.join("steers")))
    }

    fn ids(&self) -> io::Result<BTreeSet<u32>> {
        let names = self.0.as_deref().map_or(Ok(Vec::new()), stored::names_in)?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    fn path(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.0.as_ref().ok_or_else(|| io::Error::other("this gateway has no state folder"))?;
        Ok(folder.join(name))
    }

    fn file_of(&self, id: u32) -> io::Result<PathBuf> {
        self.path(&format!("{id}.json"))
    }
}

impl Storage for InFolder {
    fn read(&self) -> io::Result<Vec<(u32, io::Result<Steer>)>> {
        Ok(self.ids()?.into_iter().filter_map(|id| Some((id, self.load(id).transpose()?))).collect())
    }

    fn load(&self, id: u32) -> io::Result<Option<Steer>> {
        let path = self.file_of(id)?;
        let steer = stored::load(&path)?.map(Steer::from_report).transpose();
        Ok(steer.map_err(|error| naming(&path)(io::Error::other(error)))?.map(|steer| Steer { id, ..steer }))
    }

    fn holds(&self, id: u32) -> io::Result<bool> {
        fs::exists(self.file_of(id)?)
    }

    fn lock(&self) -> io::Result<Option<File>> {
        state::lock(&self.path("lock")?).map(Some)
    }

    fn next_id(&self) -> io::Result<u32> {
        let counter = self.path("last-id")?;
        let warn =
            |error: &io::Error| tracing::warn!(%error, "steers are numbered on from the last one that waits");
        let counted = stored::load::<u32>(&counter).inspect_err(warn).ok().flatten().unwrap_or(0);
        let last = self.ids()?.last().map_or(counted, |&waiting| waiting.max(counted));
        let id = last.checked_add(1).ok_or_else(|| io::Error::other("steer ids have run out"))?;
        stored::save(&counter, id)?;
        Ok(id)
    }

    fn add(&self, steer: &Steer) -> io::Result<Option<String>> {
        stored::save(&self.file_of(steer.id)?, steer.report(false)).map(|()| None)
    }

    fn claim(&self, id: u32) -> io::Result<Attempt> {
        let path = self.file_of(id)?;
        stored::refuse_special(&path)?;
        let file = match contended::claim(&path) {
            Ok(file) => file,
            Err(TryLockError::WouldBlock) => return Ok(Attempt::Busy),
            Err(TryLockError::Error(error)) if error.kind() == ErrorKind::NotFound => {
                return Ok(Attempt::Gone);
            }
            Err(TryLockError::Error(error)) => return Err(naming(&path)(error)),
        };
        // Whoever held the lock last may have settled the steer after this opened it.
        if !self.holds(id)? {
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
        Ok(Attempt::Claimed(Claim { id, _hold: Box::new(file) }))
    }

    fn remove(&self, id: u32) -> io::Result<()> {
        let path = self.file_of(id)?;
        match if path.is_dir() { fs::remove_dir(&path) } else { fs::remove_file(&path) } {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(naming(&path)),
        }
    }
}
