//! What is kept on disk: private folders, atomic writes and locks.

mod versioned;

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
pub use versioned::VersionedFile;

use crate::os::{contended, files::folder_of, host, private};

/// The folder that holds what rollcall keeps for one user. Nothing is created until it is written.
#[derive(Clone, Debug)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// `$XDG_STATE_HOME/rollcall`, by default `~/.local/state/rollcall` on every platform.
    pub fn of_user() -> io::Result<Self> {
        if let Some(base) = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute()) {
            return Ok(Self(base.join("rollcall")));
        }
        let home = env::home_dir().ok_or_else(|| io::Error::other("the home folder is not known"))?;
        let folder = home.join(".local").join("state").join("rollcall");
        let former = host::former_state_folder().map(|base| base.join("rollcall"));
        Ok(Self(match former.filter(|former| !folder.exists() && former.is_dir()) {
            Some(former) => moved(former, folder),
            None => folder,
        }))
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

/// Moves a folder, and returns where it is then. One that is in use stays until a later command finds it idle.
fn moved(from: PathBuf, to: PathBuf) -> PathBuf {
    match create_private_dir(folder_of(&to)).and_then(|()| fs::rename(&from, &to)) {
        Err(error) if !to.exists() => {
            tracing::debug!(%error, "the state folder stays at {}", from.display());
            from
        }
        _ => to,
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
        put_in_place(draft, path)?;
        private::sync_folder(folder_of(path))
    };
    replace().map_err(naming(path))
}

/// [`write_atomically`] without the wait for the disk, for a file that a power cut may as well take.
pub fn write_unsynced(path: &Path, contents: &[u8]) -> io::Result<()> {
    put_in_place(draft_of(path, contents)?, path).map_err(naming(path))
}

/// `tempfile`'s own `persist` fails on Windows while anyone reads the old file.
fn put_in_place(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    let draft = draft.into_temp_path().keep()?;
    contended::rename_over(&draft, path).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// A file beside `path`, ready to take its place.
fn draft_of(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    create_private_dir(folder_of(path))?;
    let mut draft = NamedTempFile::new_in(folder_of(path)).map_err(naming(path))?;
    draft.write_all(contents).map_err(naming(path))?;
    Ok(draft)
}

/// Blocks until this process holds the lock at `path`. Dropping the file, or dying, releases it.
/// Nothing may be kept in that file, since on Windows nobody else can read it.
pub fn lock(path: &Path) -> io::Result<File> {
    create_private_dir(folder_of(path))?;
    let file =
        private::file_options().write(true).create(true).truncate(false).open(path).map_err(naming(path))?;
    file.lock().map(|()| file).map_err(naming(path))
}

/// Removes the files in `folder` that have not been written for so long.
pub fn prune(folder: &Path, unused_for: Duration) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let written = file.metadata().and_then(|metadata| metadata.modified());
        if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > unused_for)) {
            // Another gateway may have been quicker.
            drop(fs::remove_file(file.path()));
        }
    }
}

/// A hash that gives nothing of `text` away, as 32 hexadecimal digits.
pub fn fingerprint(text: impl AsRef<[u8]>) -> String {
    Sha256::digest(text).iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}

/// Adds the path to an I/O error, which the operating system leaves out.
pub fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error + '_ {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
