//! A JSON file that says which version of its format it has.

use std::{
    fs, io,
    marker::PhantomData,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{naming, write_atomically, write_unsynced};

/// The version that is written, and the only one that is read.
const VERSION: u32 = 1;

/// A file that holds one JSON object: `"version"`, and then the members of a `T`.
#[derive(Debug)]
pub struct VersionedFile<T> {
    path: PathBuf,
    contents: PhantomData<fn(T) -> T>,
}

#[derive(Serialize)]
struct Stored<'a, T> {
    version: u32,
    #[serde(flatten)]
    members: &'a T,
}

impl<T> VersionedFile<T> {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), contents: PhantomData }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the file, and says whether there was one.
    pub fn remove(&self) -> io::Result<bool> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(naming(&self.path)),
        }
    }
}

impl<T: DeserializeOwned> VersionedFile<T> {
    /// None if there is no such file. Damage is an error of the kind `InvalidData`, and another version
    /// one of the kind `Unsupported`. Errors name the path and never quote the file, which may hold a token.
    pub fn load(&self) -> io::Result<Option<T>> {
        match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.and_then(|bytes| decode(&bytes)).map(Some).map_err(naming(&self.path)),
        }
    }
}

impl<T: Serialize> VersionedFile<T> {
    /// Replaces the file, for the owner only. It returns once the file would survive a power cut.
    pub fn save(&self, value: &T) -> io::Result<()> {
        write_atomically(&self.path, &Self::encode(value)?)
    }

    /// [`save`](Self::save) without the wait for the disk, for a file that can be made again.
    pub fn save_unsynced(&self, value: &T) -> io::Result<()> {
        write_unsynced(&self.path, &Self::encode(value)?)
    }

    /// The bytes that would be saved.
    pub fn encode(value: &T) -> io::Result<Vec<u8>> {
        Ok(serde_json::to_vec(&Stored { version: VERSION, members: value })?)
    }
}

impl<T> Clone for VersionedFile<T> {
    fn clone(&self) -> Self {
        Self::at(&self.path)
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let damaged = |error: serde_json::Error| {
        let place = format!("line {}, column {}", error.line(), error.column());
        io::Error::new(io::ErrorKind::InvalidData, format!("it is damaged at {place}"))
    };
    match serde_json::from_slice(bytes).map_err(damaged)? {
        Header { version: VERSION } => serde_json::from_slice(bytes).map_err(damaged),
        Header { version } => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            format!("its format is version {version}, and this rollcall reads {VERSION}"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Counter {
        value: u32,
    }

    #[test]
    fn a_file_is_read_back_or_refused_by_its_path() {
        let folder = tempfile::tempdir().unwrap();
        let file = VersionedFile::at(folder.path().join("new/counter.json"));
        assert_eq!(file.load().unwrap(), None);
        file.save(&Counter { value: 7 }).unwrap();
        assert_eq!(fs::read_to_string(file.path()).unwrap(), r#"{"version":1,"value":7}"#);
        assert_eq!(file.load().unwrap(), Some(Counter { value: 7 }));
        let reader = fs::File::open(file.path()).unwrap();
        file.save(&Counter { value: 8 }).unwrap();
        drop(reader);
        assert_eq!(file.load().unwrap(), Some(Counter { value: 8 }));
        for (text, kind) in [
            (r#"{"version":2,"other":"hunter2"}"#, io::ErrorKind::Unsupported),
            (r#"{"version":1,"value":"hunter2"}"#, io::ErrorKind::InvalidData),
            ("", io::ErrorKind::InvalidData),
        ] {
            fs::write(file.path(), text).unwrap();
            let error = file.load().unwrap_err();
            assert_eq!(error.kind(), kind);
            assert!(error.to_string().contains("counter.json") && !error.to_string().contains("hunter2"));
        }
        assert_eq!([file.remove().unwrap(), file.remove().unwrap()], [true, false]);
    }
}
