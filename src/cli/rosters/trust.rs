//! Confirming a project's file before anything in it runs.

use std::{fs, io, path::PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};

use crate::{
    cli::{dry_run, terminal::confirm},
    config::{ConfigError, ConfigFile, Host, Loader, Standing},
    report::redact::clean,
    state::{self, StateDir},
};

/// Whether the project's `file` counts: the user has confirmed this very text in this place, or does so now.
pub fn standing(file: &ConfigFile, host: &Host, interactive: bool) -> Result<Standing, ConfigError> {
    let record = record_of(file);
    if record.as_ref().is_ok_and(|record| record.exists()) {
        return Ok(Standing::Project);
    }
    if !interactive {
        return Ok(Standing::Untrusted);
    }
    let mut preview = Loader::new(host);
    if preview.add(file, Standing::Untrusted)? == 0 {
        return Ok(Standing::Untrusted);
    }
    let name = clean(&file.path.to_string_lossy());
    errln!("{name} came with this project. Opening it runs or contacts:");
    for server in preview.finish().servers {
        errln!(
            "  {}  {}",
            console::style(clean(&server.name)).for_stderr().bold(),
            dry_run::summary(&server.written)
        );
    }
    errln!(
        "They get your files and your environment. *** hides what looks like a secret; the file has it all."
    );
    if file.settings().is_some() {
        errln!("It also changes rollcall's own settings.");
    }
    if !confirm(&format!("Trust {name}?")) {
        return Ok(Standing::Untrusted);
    }
    let contents = serde_json::json!({"version": 1, "file": file.absolute.to_string_lossy()}).to_string();
    if let Err(error) = record.and_then(|record| state::write_atomically(&record, contents.as_bytes())) {
        errln!("Trusted for this once, since the answer cannot be kept: {error}");
    }
    Ok(Standing::Project)
}

/// The file whose presence is the user's yes. The place counts too: `./server.sh` is another program elsewhere.
fn record_of(file: &ConfigFile) -> io::Result<PathBuf> {
    let place = fs::canonicalize(file.absolute.parent().unwrap_or(&file.absolute))?;
    let digest = Sha256::new()
        .chain_update(place.as_os_str().as_encoded_bytes())
        .chain_update([0])
        .chain_update(&file.text)
        .finalize();
    Ok(StateDir::of_user()?.join("trusted").join(format!("{}.json", BASE64_URL_SAFE_NO_PAD.encode(digest))))
}
