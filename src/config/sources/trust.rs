//! Which of the projects' files the user has confirmed.

use std::{fs, io};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{
    config::parse::file::ConfigFile,
    state::{StateDir, VersionedFile},
};

/// For whoever looks through the answers; the record's name is what counts.
#[derive(Serialize)]
struct Record {
    file: String,
}

/// Whether the user has confirmed this very text in this place.
pub fn is_trusted(file: &ConfigFile) -> bool {
    record_of(file).is_ok_and(|record| record.path().exists())
}

/// Keeps the user's yes.
pub fn remember(file: &ConfigFile) -> io::Result<()> {
    record_of(file)?.save(&Record { file: file.absolute.to_string_lossy().into_owned() })
}

/// The file whose presence is the user's yes. The place counts too: `./server.sh` is another program elsewhere.
fn record_of(file: &ConfigFile) -> io::Result<VersionedFile<Record>> {
    let place = fs::canonicalize(file.absolute.parent().unwrap_or(&file.absolute))?;
    let digest = Sha256::new()
        .chain_update(place.as_os_str().as_encoded_bytes())
        .chain_update([0])
        .chain_update(&file.text)
        // A yes from a rollcall that showed no commands for secrets does not cover them.
        .chain_update(file.commands().concat())
        .finalize();
    Ok(VersionedFile::at(
        StateDir::of_user()?.join("trusted").join(format!("{}.json", BASE64_URL_SAFE_NO_PAD.encode(digest))),
    ))
}
