//! The tools that a setting names.

use globset::{Glob, GlobSet};

pub struct ToolList(GlobSet);

impl ToolList {
    pub fn new(patterns: &[String]) -> Self {
        let globs: Result<Vec<_>, _> = patterns.iter().map(|pattern| Glob::new(pattern)).collect();
        Self(globs.and_then(GlobSet::new).unwrap_or_else(|error| {
            tracing::warn!(%error, "a list of tools in the guard's settings is ignored");
            GlobSet::empty()
        }))
    }

    pub fn has(&self, tool: &str) -> bool {
        // Even an empty set would first take the name apart as a path.
        !self.0.is_empty() && self.0.is_match(tool)
    }
}
