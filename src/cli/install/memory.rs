//! What `uninstall` cannot tell from a file, and `install` therefore keeps. It holds no value from an entry.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::state::{self, StateDir};

const VERSION: u32 = 1;

/// How one file looked before.
#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    version: u32,
    /// The lists and objects that were there and empty. Others go when `uninstall` has emptied them.
    pub were_empty: BTreeSet<String>,
    /// The remote entries that were wrapped.
    pub remotes: BTreeMap<String, RemoteShape>,
}

#[derive(Serialize, Deserialize)]
pub struct RemoteShape {
    /// The key that held the URL.
    pub url_key: String,
    /// The entry's `type`.
    pub kind: Option<String>,
}

impl Memory {
    /// A lost or damaged memory is an empty one: launched servers and hooks are undone without it.
    pub fn of(file: &Path) -> Self {
        let stored =
            place(file).and_then(fs::read).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        stored
            .filter(|memory: &Self| memory.version == VERSION)
            .unwrap_or(Self { version: VERSION, ..Self::default() })
    }

    pub fn keep(&self, file: &Path) -> io::Result<()> {
        let place = place(file)?;
        if self.were_empty.is_empty() && self.remotes.is_empty() && !place.exists() {
            return Ok(());
        }
        state::write_atomically(&place, &serde_json::to_vec(self)?)
    }
}

fn place(file: &Path) -> io::Result<PathBuf> {
    let hash = xxhash_rust::xxh3::xxh3_64(file.as_os_str().as_encoded_bytes());
    Ok(StateDir::of_user()?.join(format!("installed/{hash:016x}.json")))
}
