//! Choosing tools by name.

use std::fmt;

use globset::{Glob, GlobMatcher};

use super::Origin;

/// Which of a server's tools may be listed and called. The default allows all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolFilter {
    pub(in crate::config) include: Option<ToolList>,
    pub(in crate::config) exclude: Vec<ToolPattern>,
    /// What stands before the server's own name for a tool where an agent sees it.
    prefixes: Vec<String>,
}

/// The globs under one key of a config.
#[derive(Clone)]
pub(in crate::config) struct ToolList {
    key: String,
    origin: Origin,
    pub patterns: Vec<ToolPattern>,
}

/// One glob of a [`ToolFilter`]. It is displayed as `"excludeTools" has "pur*" (servers.json:9)`.
#[derive(Clone)]
pub struct ToolPattern {
    /// The key that it stands under.
    pub key: String,
    /// Its file and line.
    pub origin: Origin,
    matcher: GlobMatcher,
}

impl ToolFilter {
    /// Allows the tools that match a glob of `include`, or all if it is empty, unless they match one of `exclude`.
    pub fn new(include: &[String], exclude: &[String]) -> Result<Self, globset::Error> {
        let list = |key, globs: &[String]| {
            let patterns = globs.iter().map(|glob| ToolPattern::new(glob, key, Origin::default()));
            Ok(ToolList::new(key, Origin::default(), patterns.collect::<Result<_, globset::Error>>()?))
        };
        Ok(Self {
            include: (!include.is_empty()).then(|| list("includeTools", include)).transpose()?,
            exclude: list("excludeTools", exclude)?.patterns,
            prefixes: Vec::new(),
        })
    }

    /// Whether the tool, by the server's own name for it, passes.
    pub fn allows(&self, tool: &str) -> bool {
        self.excluding(tool).is_none() && self.omitting(tool).is_none()
    }

    /// Why the tool does not pass, with the key, file and line that say so.
    pub fn refusal(&self, tool: &str) -> Option<String> {
        let omitted = |list: &ToolList| format!("\"{}\" does not list it ({})", list.key, list.origin);
        self.excluding(tool).map(ToolPattern::to_string).or_else(|| self.omitting(tool).map(omitted))
    }

    /// The patterns that match none of `tools`, which are the server's own names.
    pub fn unmatched(&self, tools: &[&str]) -> Vec<&ToolPattern> {
        self.patterns().filter(|pattern| !tools.iter().any(|tool| self.matches(pattern, tool))).collect()
    }

    /// The patterns that match one of `tools` by its prefixed name alone.
    pub fn prefixed(&self, tools: &[&str]) -> Vec<&ToolPattern> {
        let needs_prefix = |pattern: &ToolPattern, tool: &str| {
            self.matches(pattern, tool) && !pattern.matcher.is_match(tool)
        };
        self.patterns().filter(|pattern| tools.iter().any(|tool| needs_prefix(pattern, tool))).collect()
    }

    /// Lets patterns name a tool as agents see it: behind the gateway's `prefix`, or as `mcp__SERVER__TOOL`.
    pub(in crate::config) fn know_names(&mut self, server: &str, prefix: Option<&str>) {
        if self.patterns().any(ToolPattern::has_prefix) {
            let (server, prefix) = (as_exposed(server), as_exposed(prefix.unwrap_or(server)));
            self.prefixes = vec![format!("{prefix}__"), format!("mcp__{server}__")];
        }
    }

    fn patterns(&self) -> impl Iterator<Item = &ToolPattern> {
        self.include.iter().flat_map(|list| &list.patterns).chain(&self.exclude)
    }

    fn excluding(&self, tool: &str) -> Option<&ToolPattern> {
        self.exclude.iter().find(|pattern| self.matches(pattern, tool))
    }

    fn omitting(&self, tool: &str) -> Option<&ToolList> {
        self.include.as_ref().filter(|list| !list.patterns.iter().any(|pattern| self.matches(pattern, tool)))
    }

    fn matches(&self, pattern: &ToolPattern, tool: &str) -> bool {
        let with = |prefix: &String| pattern.matcher.is_match(format!("{prefix}{}", as_exposed(tool)));
        pattern.matcher.is_match(tool) || pattern.has_prefix() && self.prefixes.iter().any(with)
    }
}

/// `name` in the characters that a prefixed name may have.
pub(super) fn as_exposed(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}

impl ToolList {
    pub fn new(key: &str, origin: Origin, patterns: Vec<ToolPattern>) -> Self {
        Self { key: key.to_owned(), origin, patterns }
    }
}

impl ToolPattern {
    pub(in crate::config) fn new(glob: &str, key: &str, origin: Origin) -> Result<Self, globset::Error> {
        let glob = Glob::new(glob)?;
        // `compile_matcher` panics on a glob that is too large for a regex, where a set gives an error.
        globset::GlobSet::new([&glob])?;
        Ok(Self { key: key.to_owned(), origin, matcher: glob.compile_matcher() })
    }

    /// The glob as it is written.
    pub fn glob(&self) -> &str {
        self.matcher.glob().glob()
    }

    /// Only such a pattern is tried on prefixed names: `c*` must not match every tool of the server `crm`.
    fn has_prefix(&self) -> bool {
        self.glob().contains("__")
    }
}

impl fmt::Display for ToolPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\" has \"{}\" ({})", self.key, self.glob(), self.origin)
    }
}

// Places take no part in `==` and `Debug`: a filter that has only moved in its file is the same filter,
// to a reload and to the stored lists.

impl PartialEq for ToolPattern {
    fn eq(&self, other: &Self) -> bool {
        self.glob() == other.glob()
    }
}

impl fmt::Debug for ToolPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.glob(), f)
    }
}

impl PartialEq for ToolList {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl fmt::Debug for ToolList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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
    }
}
