//! Servers by name, for those who command them.

use std::sync::Arc;

use super::Relay;
use crate::discovery::Server;

/// A name that is not in the config.
#[derive(Debug, thiserror::Error)]
#[error("no server is named \"{name}\"; there are: {known}")]
pub struct NoSuchServer {
    name: String,
    known: String,
}

impl NoSuchServer {
    pub(crate) fn among<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        Self { name: name.into(), known: known.collect::<Vec<_>>().join(", ") }
    }

    /// Fails for the first of `names` that is not `known`.
    pub(crate) fn check<'a>(
        names: &[String],
        known: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<(), Self> {
        match names.iter().find(|name| !known.clone().any(|known| known == *name)) {
            Some(unknown) => Err(Self::among(unknown, known)),
            None => Ok(()),
        }
    }
}

impl Relay {
    /// The servers of these names, or all if there is no name, and their clients' copies of them.
    pub fn select(&self, names: &[String]) -> Result<Vec<Arc<Server>>, NoSuchServer> {
        let servers = self.servers();
        NoSuchServer::check(names, servers.iter().map(|server| server.name()))?;
        let all = servers.iter().cloned().chain(self.copies.all());
        Ok(all.filter(|server| names.is_empty() || names.iter().any(|name| name == server.name())).collect())
    }

    /// The error for a name that is not in the config.
    pub fn no_such_server(&self, name: &str) -> NoSuchServer {
        NoSuchServer::among(name, self.servers().iter().map(|server| server.name()))
    }
}
