//! What is kept on disk: private folders, atomic writes and locks.

mod versioned;

use std::{
    env,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use etcetera::BaseStrategy;
use tempfile::NamedTempFile;
pub use versioned::VersionedFile;

use crate::os::private;

/// The folder that holds what rollcall keeps for one user. Nothing is created until it is written.
#[derive(Clone, Debug)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// `$XDG_STATE_HOME/rollcall`, or the platform's equivalent.
    pub fn of_user() -> io::Result<Self> {
        let base = match env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute()) {
            Some(base) => base,
            None => {
                let platform = etcetera::choose_base_strategy().map_err(io::Error::other)?;
                platform.state_dir().unwrap_or_else(|| platform.cache_dir())
            }
        };
        Ok(Self(base.join("rollcall")))
    }

    /// A state folder at `path`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Where `name` is, or would be.
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }
}

/// Creates `path` and its parents, for the owner only.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    private::folder_builder().recursive(true).create(path).map_err(naming(path))
}

/// Replaces `path` with `contents`, for the owner only. A crash leaves the old file or the new one.
pub fn write_atomically(path: &Path, contents: &[u8]) -> io::Result<()> {
    let draft = draft_of(path, contents)?;
    let replace = || {
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        private::sync_folder(folder_of(path))
    };
    replace().map_err(naming(path))
}

/// [`write_atomically`] without the wait for the disk, for a file that a power cut may as well take.
pub fn write_unsynced(path: &Path, contents: &[u8]) -> io::Result<()> {
    draft_of(path, contents)?.persist(path).map_err(|failed| naming(path)(failed.error))?;
    Ok(())
}

/// A file beside `path`, ready to take its place.
fn draft_of(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    create_private_dir(folder_of(path))?;
    let mut draft = NamedTempFile::new_in(folder_of(path)).map_err(naming(path))?;
    draft.write_all(contents).map_err(naming(path))?;
    Ok(draft)
}

/// Blocks until this process holds the lock at `path`. Dropping the file, or dying, releases it.
pub fn lock(path: &Path) -> io::Result<File> {
    create_private_dir(folder_of(path))?;
    let file =
        private::file_options().write(true).create(true).truncate(false).open(path).map_err(naming(path))?;
    file.lock().map_err(naming(path))?;
    Ok(file)
}

/// Adds the path to an I/O error, which the operating system leaves out.
pub fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error + '_ {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
