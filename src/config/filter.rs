//! Choosing tools by name.

use globset::{Glob, GlobSet};

/// Which of a server's tools may be listed and called. The default allows all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolFilter {
    include: Option<Globs>,
    exclude: Option<Globs>,
}

impl ToolFilter {
    /// Allows the tools that match a glob of `include`, or all if it is empty, unless they match one of `exclude`.
    pub fn new(include: &[String], exclude: &[String]) -> Result<Self, globset::Error> {
        Self::with_allow_list(Some(include).filter(|globs| !globs.is_empty()), exclude)
    }

    /// Like [`new`](Self::new), but an empty allow list allows nothing.
    pub(super) fn with_allow_list(
        include: Option<&[String]>,
        exclude: &[String],
    ) -> Result<Self, globset::Error> {
        let exclude = Some(exclude).filter(|globs| !globs.is_empty());
        Ok(Self {
            include: include.map(Globs::new).transpose()?,
            exclude: exclude.map(Globs::new).transpose()?,
        })
    }

    /// Whether the tool, by the server's own name for it, passes.
    pub fn allows(&self, tool: &str) -> bool {
        let matches = |globs: &Globs| globs.set.is_match(tool);
        self.include.as_ref().is_none_or(matches) && !self.exclude.as_ref().is_some_and(matches)
    }
}

#[derive(Clone)]
struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let globs = patterns.iter().map(|pattern| Glob::new(pattern)).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { patterns: patterns.to_vec(), set: GlobSet::new(globs)? })
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl std::fmt::Debug for Globs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.patterns.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exclusion_wins_and_a_star_crosses_slashes() {
        let filter = ToolFilter::new(&["get*".into(), "{a,b}".into()], &["*secret".into()]).unwrap();
        let allowed = ["get", "get/file", "b", "get_secret", "put", "GET"].map(|tool| filter.allows(tool));
        assert_eq!(allowed, [true, true, true, false, false, false]);
        assert!(ToolFilter::new(&[], &[]).unwrap().allows("any"));
        assert!(!ToolFilter::with_allow_list(Some(&[]), &[]).unwrap().allows("any"));
    }
}
