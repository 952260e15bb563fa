//! What `uninstall` cannot tell from a file, and `install` therefore keeps. It holds no value from an entry.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{
    os::files::owned_like_folder,
    state::{StateDir, VersionedFile},
};

/// How one file looked before.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    /// The lists and objects that were there and empty. Others go when `uninstall` has emptied them.
    pub were_empty: BTreeSet<String>,
    /// The remote entries that were wrapped.
    pub remotes: BTreeMap<String, RemoteShape>,
    /// The entries that were given `"sharing": "per-session"`.
    #[serde(default)]
    pub kept_apart: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RemoteShape {
    /// The key that held the URL.
    pub url_key: String,
    /// The entry's `type`.
    pub kind: Option<String>,
}

impl Memory {
    /// A lost or damaged memory is an empty one: everything is undone without it, if not always to the byte.
    pub fn of(file: &Path) -> Self {
        stored(file).and_then(|stored| stored.load()).ok().flatten().unwrap_or_default()
    }

    pub fn keep(&self, file: &Path) -> io::Result<()> {
        let stored = stored(file)?;
        if self.were_empty.is_empty() && self.remotes.is_empty() && self.kept_apart.is_empty() {
            return stored.remove().map(drop);
        }
        owned_like_folder(stored.path(), || stored.save(self))
    }
}

fn stored(file: &Path) -> io::Result<VersionedFile<Memory>> {
    let hash = xxhash_rust::xxh3::xxh3_64(file.as_os_str().as_encoded_bytes());
    Ok(VersionedFile::at(StateDir::of_user()?.join(format!("installed/{hash:016x}.json"))))
}
