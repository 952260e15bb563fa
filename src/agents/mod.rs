//! What rollcall knows of each agent client: its files, its hooks, its limits and how it reads results.

pub mod clients;
mod dialect;
mod places;
mod profile;
pub mod tool_rules;

use std::path::Path;

pub use clients::AGENTS;
pub use dialect::*;
pub use places::existing;
pub use profile::*;

use crate::os::host::Host;

impl AgentProfile {
    /// By its id or an alias.
    pub fn named(name: &str) -> Option<&'static Self> {
        AGENTS.iter().copied().find(|agent| agent.id() == name || agent.aliases.contains(&name))
    }

    /// By the name in `clientInfo`; [`UNKNOWN`] for any other.
    pub fn of_client(name: &str) -> &'static Self {
        let is_named = |agent: &&Self| agent.client_info.iter().any(|start| name.starts_with(start));
        AGENTS.iter().copied().find(is_named).unwrap_or(&UNKNOWN)
    }
}

impl Dialect {
    /// Every client's dialects.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        AGENTS.iter().flat_map(|agent| agent.dialects())
    }

    /// The dialect of the file at the absolute `path`.
    pub fn of(path: &Path) -> &'static Self {
        let generic = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("toml") => &GENERIC_TOML,
            Some("yaml" | "yml") => &GENERIC_YAML,
            _ => &GENERIC,
        };
        Self::all().find(|dialect| dialect.owns(path)).unwrap_or(generic)
    }

    /// [`of`](Self::of), which also knows the files that `host`'s variables have moved.
    pub fn at(path: &Path, host: &Host) -> &'static Self {
        Self::all().find(|dialect| dialect.looks_at(path, host)).unwrap_or_else(|| Self::of(path))
    }
}
