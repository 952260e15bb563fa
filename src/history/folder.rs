//! Where the history's files are, and how many of them stay.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::call::millis;
use crate::state::{StateDir, naming};

pub const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 10_000;
/// The version of the format is part of a file's name, since a file is only ever appended to.
pub const CALLS_SUFFIX: &str = ".v1.tsv";

pub struct StoredFile {
    pub path: PathBuf,
    /// In [`millis`].
    pub modified: u64,
    bytes: u64,
}

pub fn calls(state: &StateDir) -> PathBuf {
    state.join("history/calls")
}

pub fn servers(state: &StateDir) -> PathBuf {
    state.join("history/servers")
}

/// The earliest time of which anything is shown.
pub fn horizon() -> u64 {
    millis(SystemTime::now() - MAX_AGE)
}

/// The regular files in `folder`, which need not exist.
pub fn newest_first(folder: &Path) -> io::Result<Vec<StoredFile>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(naming(folder))?,
    };
    // A file that has gone meanwhile was pruned by another gateway.
    let stored = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(StoredFile {
            path: entry.path(),
            modified: millis(metadata.modified().ok()?),
            bytes: metadata.len(),
        })
    };
    let mut files: Vec<_> = entries.flatten().filter_map(stored).collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.modified));
    Ok(files)
}

/// Tells this history from that of any other state folder, by the first of its files' random names.
pub fn id(state: &StateDir) -> io::Result<Option<String>> {
    let first = newest_first(&calls(state))?.into_iter().map(|file| file.path).min();
    Ok(first.and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned())))
}

/// Removes the files that are too old, and the oldest of too many or too much.
pub fn prune(folder: &Path) -> io::Result<()> {
    let (horizon, mut bytes) = (horizon(), 0);
    for (index, file) in newest_first(folder)?.into_iter().enumerate() {
        bytes += file.bytes;
        if file.modified < horizon || bytes > MAX_BYTES || index >= MAX_FILES {
            match fs::remove_file(&file.path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(naming(&file.path)(error));
                }
                _ => {}
            }
        }
    }
    Ok(())
}
