//! The form of the guard's files.

use std::{fs, io, path::Path};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::state::{self, naming};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    value: T,
}

pub fn load<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    let read = || match serde_json::from_slice::<Stored<serde_json::Value>>(&fs::read(path)?)? {
        Stored { version: FORMAT, value } => Ok(serde_json::from_value(value)?),
        Stored { version, .. } => {
            Err(io::Error::other(format!("format {version} is not one that this rollcall reads")))
        }
    };
    read().map_err(naming(path))
}

/// Returns once the file would survive a power cut.
pub fn save(path: &Path, value: impl Serialize) -> io::Result<()> {
    state::write_atomically(path, &serde_json::to_vec(&Stored { version: FORMAT, value })?)
}

/// The names in a folder, which need not exist.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(naming(folder))?,
    };
    entries
        .map(|entry| Ok(entry.map_err(naming(folder))?.file_name().to_string_lossy().into_owned()))
        .collect()
}
