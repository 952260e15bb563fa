//! The guard's files in the state folder.

use std::{fs, io, path::Path};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::state::{VersionedFile, naming};

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    value: T,
}

/// None if there is no such file.
pub fn load<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    refuse_special(path)?;
    Ok(VersionedFile::at(path).load()?.map(|Stored { value }| value))
}

/// Returns once the file would survive a power cut.
pub fn save(path: &Path, value: impl Serialize) -> io::Result<()> {
    VersionedFile::at(path).save(&Stored { value })
}

/// For a file that a power cut may as well take.
pub fn save_unsynced(path: &Path, value: impl Serialize) -> io::Result<()> {
    VersionedFile::at(path).save_unsynced(&Stored { value })
}

/// Opening a named pipe would block until someone writes to it.
pub fn refuse_special(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(found) if !found.is_file() => Err(naming(path)(io::Error::other("it is not a regular file"))),
        _ => Ok(()),
    }
}

/// The names of the JSON files in a folder, without their extension. The folder need not exist.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(naming(folder))?,
    };
    let stem = |entry: &fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned());
    Ok(entries.iter().filter_map(stem).collect())
}
