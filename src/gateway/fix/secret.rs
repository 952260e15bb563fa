//! Keeping a secret outside the project whose entry needs it.

use std::{
    cell::Cell,
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    config::Host,
    os::files::owned_like_folder,
    report::Field,
    state::{self, StateDir},
};

/// A private file in the state folder. It is removed when dropped, unless an entry has come to refer to it.
pub struct StoredSecret {
    path: PathBuf,
    is_kept: Cell<bool>,
}

impl StoredSecret {
    pub fn save(name: &str, secret: &str) -> io::Result<Self> {
        let path = StateDir::of_user()?.join(format!("secrets/{name}-{:08x}", rand::random::<u32>()));
        owned_like_folder(&path, || state::write_atomically(&path, secret.as_bytes()))?;
        Ok(Self { path, is_kept: Cell::new(false) })
    }

    /// What stands in the entry.
    pub fn reference(&self, host: &Host) -> String {
        let in_home = host.home.as_ref().and_then(|home| self.path.strip_prefix(home).ok());
        format!(
            "${{file:{}}}",
            in_home.map_or_else(|| self.path.clone(), |rest| Path::new("~").join(rest)).display()
        )
    }

    pub fn keep(&self) {
        self.is_kept.set(true);
    }
}

impl Drop for StoredSecret {
    fn drop(&mut self) {
        if !self.is_kept.get()
            && let Err(error) = fs::remove_file(&self.path)
        {
            tracing::warn!("{} cannot be removed: {error}", self.path.display());
        }
    }
}

/// The name of the variable that holds the secret for `server`'s `field`.
pub fn variable_for(field: &Field, server: &str) -> String {
    let name = match field {
        Field::Variable(name) => name.clone(),
        Field::Header(header) => format!("{server}_{header}").to_ascii_uppercase(),
        _ => format!("{server}_SECRET").to_ascii_uppercase(),
    };
    name.replace(|it: char| !it.is_ascii_alphanumeric(), "_")
}
