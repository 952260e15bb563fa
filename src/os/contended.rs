//! Files that several of rollcall's processes use at once. Windows restricts what may be done to an open file.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::Path,
};

/// Opens a file that nobody else can claim until it is closed, or its process ends. Anyone can still read and
/// remove it.
pub fn claim(path: &Path) -> Result<File, TryLockError> {
    cfg_select! {
        // A lock would keep readers out. Being the file's only writer does not.
        windows => {
            const FILE_SHARE_READ_AND_DELETE: u32 = 1 | 4;
            let mut options = File::options();
            std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, FILE_SHARE_READ_AND_DELETE);
            options.write(true).open(path).map_err(|error| match is_in_use(&error) {
                true => TryLockError::WouldBlock,
                false => TryLockError::Error(error),
            })
        }
        _ => {
            let file = File::open(path).map_err(TryLockError::Error)?;
            file.try_lock().map(|()| file)
        }
    }
}

/// Puts `draft` in the place of `path`, in one step wherever the system allows that. It blocks.
pub fn rename_over(draft: &Path, path: &Path) -> io::Result<()> {
    // Windows refuses while a virus scanner or an indexer has either file open, and has no event for its closing.
    for pause in (0..8).map(|step| std::time::Duration::from_millis(2 << step)) {
        match fs::rename(draft, path) {
            Err(error) if is_in_use(&error) => std::thread::sleep(pause),
            renamed => return renamed,
        }
    }
    // Writing in place risks a reader that meets half of it. Giving up could lose a login's only token.
    let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
    let length = io::copy(&mut File::open(draft)?, &mut file)?;
    file.set_len(length)?;
    file.sync_all()?;
    drop(fs::remove_file(draft));
    Ok(())
}

fn is_in_use(error: &io::Error) -> bool {
    const ERROR_ACCESS_DENIED: i32 = 5;
    const ERROR_SHARING_VIOLATION: i32 = 32;
    cfg!(windows) && matches!(error.raw_os_error(), Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_file_can_be_read_and_removed_and_not_claimed() {
        let _held = crate::os::process::hold_launches();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("1.json");
        fs::write(&path, "stop").unwrap();
        drop(claim(&path).unwrap());
        let held = claim(&path).unwrap();
        assert!(matches!(claim(&path), Err(TryLockError::WouldBlock)));
        assert_eq!(fs::read_to_string(&path).unwrap(), "stop");
        fs::remove_file(&path).unwrap();
        drop(held);
        assert!(matches!(claim(&path), Err(TryLockError::Error(it)) if it.kind() == io::ErrorKind::NotFound));
    }
}
