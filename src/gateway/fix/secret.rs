//! Keeping a secret outside the project whose entry needs it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    config::Host,
    os::files::owned_like_folder,
    report::Field,
    state::{self, StateDir},
};

/// A secret, and the private file in the state folder that is to hold it.
#[derive(Clone)]
pub struct SecretFile {
    path: PathBuf,
    secret: String,
}

impl SecretFile {
    pub fn new(name: &str, secret: String) -> io::Result<Self> {
        Ok(Self {
            path: StateDir::of_user()?.join(format!("secrets/{name}-{:08x}", rand::random::<u32>())),
            secret,
        })
    }

    pub fn save(&self) -> io::Result<()> {
        owned_like_folder(&self.path, || state::write_atomically(&self.path, self.secret.as_bytes()))
    }

    pub fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path).map_err(state::naming(&self.path))
    }

    /// What stands in the entry.
    pub fn reference(&self, host: &Host) -> String {
        let in_home = host.home.as_ref().and_then(|home| self.path.strip_prefix(home).ok());
        format!(
            "${{file:{}}}",
            in_home.map_or_else(|| self.path.clone(), |rest| Path::new("~").join(rest)).display()
        )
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
