//! What the journal needs of the place where steers wait.

use std::{fs::File, io};

use super::Steer;

/// A steer that this process alone may deliver or cancel. Dropping the claim lets others have it.
pub struct Claim {
    pub id: u32,
    pub(super) _hold: Box<dyn Send + Sync>,
}

pub enum Attempt {
    Claimed(Claim),
    /// Someone else is delivering it.
    Busy,
    /// It has been delivered or cancelled.
    Gone,
}

/// All of it blocks.
pub(super) trait Storage {
    /// Every waiting steer in order, or why it cannot be read.
    fn read(&self) -> io::Result<Vec<(u32, io::Result<Steer>)>>;

    /// None if it does not wait.
    fn load(&self, id: u32) -> io::Result<Option<Steer>>;

    fn holds(&self, id: u32) -> io::Result<bool>;

    /// Keeps other processes from adding a steer, where they could take the same id.
    fn lock(&self) -> io::Result<Option<File>>;

    fn next_id(&self) -> io::Result<u32>;

    /// Returns once the steer would survive a power cut, or with the reason why it never will.
    fn add(&self, steer: &Steer) -> io::Result<Option<String>>;

    /// Does not wait for another holder, and does not read the steer, which may be damaged.
    fn claim(&self, id: u32) -> io::Result<Attempt>;

    /// It is no error if the steer is gone already.
    fn remove(&self, id: u32) -> io::Result<()>;
}
