//! The servers to open, whichever file they came from.

use std::{collections::BTreeSet, path::PathBuf};

use super::{ServerConfig, Settings};

/// The servers to open and the gateway's own settings.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// In the order of the files; names are unique.
    pub servers: Vec<ServerConfig>,
    /// The top-level `"rollcall"` object.
    pub settings: Settings,
    /// The files that were read.
    pub files: Vec<PathBuf>,
    /// The inherited variables that the files name and that hold credentials.
    pub credentials: BTreeSet<String>,
    /// Oddities of the files that belong to no one server, each with its file and line.
    pub warnings: Vec<String>,
}

impl Roster {
    /// Keeps the servers that have one of `names`, or all if there is none, and returns the names that no
    /// server has. `slack` is also the name of `slack@codex`.
    pub fn select(&mut self, names: &[String]) -> Vec<String> {
        self.servers.retain(|server| names.is_empty() || names.iter().any(|name| server.is_called(name)));
        names
            .iter()
            .filter(|name| !self.servers.iter().any(|server| server.is_called(name)))
            .cloned()
            .collect()
    }

    /// Takes each of the [`credentials`](Self::credentials) out of the environment of the servers whose
    /// entries do not name it. A gateway is given all its servers' credentials, and each is meant for one.
    pub fn withhold_credentials(&mut self) {
        for server in &mut self.servers {
            server.withhold(&self.credentials);
        }
    }
}
