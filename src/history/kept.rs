//! The last that is known of each server.

use std::{collections::BTreeMap, io, path::PathBuf};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::folder;
use crate::{
    report::api::FailureReport,
    state::{StateDir, VersionedFile},
};

/// The last value of its kind that any gateway had for a server of this name.
#[derive(Serialize, Deserialize)]
pub struct Kept<T> {
    /// In [`millis`](super::millis).
    pub time: u64,
    pub server: String,
    pub value: T,
}

/// The end of what a server wrote to stderr, masked.
#[derive(Serialize, Deserialize)]
pub struct Stderr {
    pub lines: Vec<String>,
}

/// A server's tools by its own names, each with the bytes of its definition.
#[derive(Serialize, Deserialize)]
pub struct Tools(pub BTreeMap<String, u64>);

/// Something that is kept for each server.
pub trait Kind: Serialize + DeserializeOwned {
    /// How its files' names end.
    const SUFFIX: &str;
}

impl Kind for Stderr {
    const SUFFIX: &str = ".stderr.json";
}

impl Kind for Tools {
    const SUFFIX: &str = ".tools.json";
}

impl Kind for FailureReport {
    const SUFFIX: &str = ".failure.json";
}

impl<T: Kind> Kept<T> {
    pub fn of(state: &StateDir, server: &str) -> io::Result<Option<Self>> {
        Self::load(Self::path(state, server))
    }

    /// That of every server, the newest first, or why its file cannot be read.
    pub fn all(state: &StateDir) -> io::Result<Vec<io::Result<Self>>> {
        let files = folder::newest_first(&folder::servers(state))?.into_iter();
        let own = files.filter(|file| file.path.to_string_lossy().ends_with(T::SUFFIX));
        Ok(own.filter_map(|file| Self::load(file.path).transpose()).collect())
    }

    pub(super) fn path(state: &StateDir, server: &str) -> PathBuf {
        folder::servers(state).join(format!(
            "{:016x}{}",
            xxhash_rust::xxh3::xxh3_64(server.as_bytes()),
            T::SUFFIX
        ))
    }

    fn load(path: PathBuf) -> io::Result<Option<Self>> {
        Ok(VersionedFile::<Self>::at(path).load()?.filter(|kept| kept.time >= folder::horizon()))
    }
}
