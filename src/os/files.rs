//! Replacing a file that belongs to the user, and that other programs write too.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Whether a file was replaced.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub enum Replaced {
    Yes,
    /// It no longer held what was expected, and is as that other writer left it.
    SavedByAnother,
}

/// Makes the file at `path` hold `new` if it still holds `old`. For both, none means that there is no file.
///
/// Its owner, permissions and links stay. A new file is private, and belongs to the owner of its folder.
pub fn replace(path: &Path, old: Option<&[u8]>, new: Option<&[u8]>) -> io::Result<Replaced> {
    let path = &behind_links(path);
    match (old, new) {
        (None, None) => Ok(Replaced::Yes),
        (None, Some(new)) => create(path, new),
        (Some(old), None) if holds(path, old)? => fs::remove_file(path).map(|()| Replaced::Yes),
        (Some(_), None) => Ok(Replaced::SavedByAnother),
        (Some(old), Some(new)) => change(path, old, new),
    }
}

/// Swaps in a new file where one can stand in for the old, so that no reader and no crash meets half of it.
fn change(path: &Path, old: &[u8], new: &[u8]) -> io::Result<Replaced> {
    let twin = platform::twin_of(path, new);
    if !holds(path, old)? {
        return Ok(Replaced::SavedByAnother);
    }
    match twin.filter(|twin| platform::swap(twin.path(), path)) {
        Some(displaced) if holds(displaced.path(), old)? => Ok(Replaced::Yes),
        // The other writer came between the look and the swap.
        Some(displaced) => Ok(displaced.persist(path).map(|_| Replaced::SavedByAnother)?),
        None => overwrite(path, old, new),
    }
}

/// [`fs::canonicalize`], without the `\\?\` that Windows puts before a drive and no other program writes.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let real = fs::canonicalize(path)?;
    let plain = real.to_str().and_then(|it| it.strip_prefix(r"\\?\")).filter(|it| it.get(1..2) == Some(":"));
    Ok(plain.map(PathBuf::from).unwrap_or(real))
}

/// Runs `create`, and gives the file at `path` and the folders made for it to the owner of the folder above
/// them. What root creates in a user's home is otherwise out of that user's reach.
pub fn owned_like_folder<T>(path: &Path, create: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let folder = path.ancestors().skip(1).find(|folder| folder.exists());
    let outcome = create()?;
    if let Some(folder) = folder {
        let owner = folder.metadata()?;
        for made in path.ancestors().take_while(|made| *made != folder) {
            platform::give_to_owner_of(made, &owner)?;
        }
    }
    Ok(outcome)
}

/// Where symbolic links lead, whether or not a file is there.
fn behind_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).last().unwrap_or_default()
}

fn holds(path: &Path, bytes: &[u8]) -> io::Result<bool> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        read => Ok(read? == bytes),
    }
}

/// The folder that holds `path`, also if that is a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn draft_beside(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(folder_of(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

fn create(path: &Path, bytes: &[u8]) -> io::Result<Replaced> {
    let created = owned_like_folder(path, || {
        fs::create_dir_all(folder_of(path))?;
        Ok(draft_beside(path, bytes)?.persist_noclobber(path)?)
    });
    match created {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(Replaced::SavedByAnother),
        created => created.map(|_| Replaced::Yes),
    }
}

/// Writes into the file itself. It grows first, so that a full disk leaves it whole.
fn overwrite(path: &Path, old: &[u8], new: &[u8]) -> io::Result<Replaced> {
    let mut file = File::options().read(true).write(true).open(path)?;
    let mut found = Vec::new();
    file.read_to_end(&mut found)?;
    if found != old {
        return Ok(Replaced::SavedByAnother);
    }
    if let Err(error) = file.write_all(&b" ".repeat(new.len().saturating_sub(old.len()))) {
        file.set_len(old.len() as u64)?;
        return Err(error);
    }
    file.rewind()?;
    file.write_all(new)?;
    file.set_len(new.len() as u64)?;
    file.sync_all().map(|()| Replaced::Yes)
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
mod platform {
    use std::{
        fs::Metadata,
        io,
        os::unix::fs::{MetadataExt, fchown, lchown},
        path::Path,
    };

    use rustix::fs::{CWD, RenameFlags, XattrFlags, fsetxattr, getxattr, listxattr, renameat_with};
    use tempfile::NamedTempFile;

    /// The most that Linux allows for one extended attribute, and for the list of their names.
    const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

    /// A file with `bytes`, and the owner and permissions of `path`. None for a hard link, or another user's file.
    pub fn twin_of(path: &Path, bytes: &[u8]) -> Option<NamedTempFile> {
        let old = path.metadata().ok().filter(|old| old.nlink() == 1)?;
        let draft = super::draft_beside(path, bytes).ok()?;
        fchown(draft.as_file(), Some(old.uid()), Some(old.gid())).ok()?;
        draft.as_file().set_permissions(old.permissions()).ok()?;
        // Access lists and security labels are among these.
        let (mut names, mut value) = (vec![0; MAX_ATTRIBUTE_BYTES], vec![0; MAX_ATTRIBUTE_BYTES]);
        let length = listxattr(path, &mut names[..]).unwrap_or(0);
        for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
            let length = getxattr(path, name, &mut value[..]).ok()?;
            fsetxattr(draft.as_file(), name, &value[..length], XattrFlags::empty()).ok()?;
        }
        Some(draft)
    }

    /// Exchanges two files in one step. A file that is a mount of its own refuses, as do some file systems.
    pub fn swap(one: &Path, other: &Path) -> bool {
        renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE).is_ok()
    }

    /// Only root can give a file away.
    pub fn give_to_owner_of(path: &Path, model: &Metadata) -> io::Result<()> {
        if !rustix::process::geteuid().is_root() {
            return Ok(());
        }
        lchown(path, Some(model.uid()), Some(model.gid()))
    }
}

/// On Windows a file keeps its access list only if it is written in place, and a new one inherits its folder's.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod platform {
    use std::{fs::Metadata, io, path::Path};

    pub fn twin_of(_: &Path, _: &[u8]) -> Option<tempfile::NamedTempFile> {
        None
    }

    pub fn swap(_: &Path, _: &Path) -> bool {
        false
    }

    pub fn give_to_owner_of(_: &Path, _: &Metadata) -> io::Result<()> {
        Ok(())
    }
}
