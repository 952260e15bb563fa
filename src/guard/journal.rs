//! Steers on disk, shared by all of a user's gateways and hooks.
//!
//! Each waiting steer is a file that never changes. To claim it is to lock the file, and to settle
//! it is to remove the file, so a claim ends with its process and nothing needs recovery.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    path::PathBuf,
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{identity::SessionId, stored};
use crate::{
    report::api,
    state::{self, StateDir, naming},
};

#[derive(Debug, PartialEq)]
pub struct Steer {
    /// Rises with each steer in the state folder, and so gives their order.
    pub id: u32,
    pub session: SessionId,
    pub run: String,
    pub text: String,
    pub accepted: Timestamp,
}

impl Steer {
    pub fn report(&self, late: bool) -> api::Steer {
        api::Steer {
            id: self.id,
            session: self.session.name.to_string(),
            principal: self.session.principal.as_deref().map(String::from),
            run: self.run.clone(),
            text: self.text.clone(),
            accepted: self.accepted.to_string(),
            late,
        }
    }

    pub fn from_report(report: api::Steer) -> Result<Self, jiff::Error> {
        Ok(Self {
            id: report.id,
            session: SessionId::new(&report.session, report.principal.as_deref()),
            accepted: report.accepted.parse()?,
            run: report.run,
            text: report.text,
        })
    }

    pub fn age_ms(&self) -> u32 {
        Timestamp::now().duration_since(self.accepted).as_millis().clamp(0, u32::MAX.into()) as u32
    }

    pub fn warn_late(&self, why: &str) {
        let session = &*self.session.name;
        tracing::warn!(session, steer = self.id, age_ms = self.age_ms(), "a steer is late: {why}");
    }
}

/// A steer that this process alone may deliver or cancel. Dropping the claim lets others have it.
pub struct Claim {
    pub steer: Arc<Steer>,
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
}

impl Journal {
    pub fn new(state: Option<&StateDir>) -> Self {
        Self { folder: state.map(|state| state.join("steers")), spent: Mutex::default() }
    }

    /// Every waiting steer, in order, and the errors met in reading them.
    pub fn read(&self) -> (Vec<Arc<Steer>>, Vec<io::Error>) {
        let (mut steers, mut errors) = (Vec::new(), Vec::new());
        let ids = self.ids().unwrap_or_else(|error| {
            errors.push(error);
            BTreeSet::new()
        });
        for id in ids {
            match self.load(id) {
                Ok(steer) => steers.push(Arc::new(steer)),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => errors.push(error),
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
        let counted = stored::load::<u32>(&counter).unwrap_or_else(|error| {
            if error.kind() != ErrorKind::NotFound {
                tracing::warn!(%error, "steers are numbered on from the last one that waits");
            }
            0
        });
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

    /// Never blocks.
    pub fn claim(&self, steer: &Arc<Steer>) -> io::Result<Attempt> {
        let path = self.file_of(steer.id)?;
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Attempt::Gone),
            opened => opened.map_err(naming(&path))?,
        };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(Attempt::Busy),
            locked => locked.map_err(|error| naming(&path)(error.into()))?,
        }
        // Whoever held the lock last may have settled the steer after this opened it.
        if !self.holds(steer.id) {
            return Ok(Attempt::Gone);
        }
        #[cfg(split_lock)]
        {
            file.unlock()?;
            super::tests::let_others_run();
            if file.try_lock().is_err() {
                return Ok(Attempt::Busy);
            }
        }
        Ok(Attempt::Claimed(Claim { steer: steer.clone(), _lock: file }))
    }

    /// Claims `steers` up to the first that cannot be had, since none may overtake it.
    pub fn claim_in_order<'a>(
        &self,
        steers: impl IntoIterator<Item = &'a Arc<Steer>>,
        mut gone: impl FnMut(&Steer),
    ) -> Vec<Claim> {
        let mut claims = Vec::new();
        for steer in steers {
            match self.claim(steer) {
                Ok(Attempt::Claimed(claim)) => claims.push(claim),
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

    /// Takes a claimed steer out of the journal for good.
    pub fn remove(&self, claim: &Claim) -> io::Result<()> {
        let path = self.file_of(claim.steer.id)?;
        fs::remove_file(&path).map_err(naming(&path))
    }

    /// Records a delivery. If the disk refuses, at least this process will not repeat it.
    pub fn settle(&self, claim: Claim) -> Arc<Steer> {
        if let Err(error) = self.remove(&claim) {
            tracing::warn!(steer = claim.steer.id, %error, "a delivery could not be recorded, and may be repeated");
            self.spent.lock().insert(claim.steer.id);
        }
        claim.steer
    }

    fn ids(&self) -> io::Result<BTreeSet<u32>> {
        let names = self.folder.as_deref().map_or(Ok(Vec::new()), stored::names_in)?;
        let ids: BTreeSet<u32> =
            names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect();
        Ok(&ids - &self.spent.lock())
    }

    fn load(&self, id: u32) -> io::Result<Steer> {
        let path = self.file_of(id)?;
        let steer = Steer::from_report(stored::load(&path)?)
            .map_err(|error| naming(&path)(io::Error::other(error)))?;
        Ok(Steer { id, ..steer })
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
