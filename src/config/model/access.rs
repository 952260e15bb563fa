//! Who a caller is, and the rules that say what each may use.

use std::{
    fmt,
    num::NonZero,
    sync::{Arc, LazyLock},
    time::Duration,
};

use globset::GlobSet;

use super::{origin::Origin, server::ServerConfig};
use crate::report::redact::printable;

/// Whom a client acts for. Users are told apart by name alone.
#[derive(Clone, PartialEq)]
pub struct User {
    /// None for the owner, so that no name makes anybody the owner.
    name: Option<Arc<str>>,
    groups: Vec<String>,
    token: Option<String>,
}

impl User {
    /// A user who gets what the [`Access`] rules allow, and nothing if there are none.
    pub fn new(name: impl Into<Arc<str>>, groups: impl IntoIterator<Item = String>) -> Self {
        Self { name: Some(name.into()), groups: groups.into_iter().collect(), token: None }
    }

    /// Whoever runs the gateway: its client on stdio, or the holder of `ROLLCALL_TOKEN`. No rule binds the owner.
    pub fn owner() -> Arc<Self> {
        static OWNER: LazyLock<Arc<User>> =
            LazyLock::new(|| Arc::new(User { name: None, groups: Vec::new(), token: None }));
        OWNER.clone()
    }

    /// Adds the user's access token from an issuer. It is sent only to the authority of a token exchange.
    pub fn with_token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// The user's name, or `owner`.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("owner")
    }

    /// What tells this user from all others: the name, or none for the owner.
    pub fn id(&self) -> Option<&Arc<str>> {
        self.name.as_ref()
    }

    /// The groups that the user is in.
    pub fn groups(&self) -> &[String] {
        &self.groups
    }

    /// Whether this is the [`owner`](Self::owner).
    pub fn is_owner(&self) -> bool {
        self.name.is_none()
    }

    pub(crate) fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }
}

/// As a refusal names the user.
impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "user \"{}\"", printable(name)),
            None => f.write_str("the owner"),
        }
    }
}

/// Without the token.
impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User").field("name", &self.name).field("groups", &self.groups).finish_non_exhaustive()
    }
}

/// The `access` rules. Each allows something, and what none allows is denied.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub(crate) rules: Vec<Arc<Rule>>,
}

/// One of the `access` rules. It is displayed as `access rule 2 (team.json:14)`.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Rule {
    /// Its place in the list, from 1.
    pub number: usize,
    pub origin: Origin,
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub servers: Option<Vec<Pattern>>,
    pub tools: Option<Vec<ToolGlob>>,
    pub rate: Option<Rate>,
    pub is_operator: bool,
}

/// So many calls in a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rate {
    pub calls: NonZero<u32>,
    pub period: Duration,
}

/// A glob and its text.
#[derive(Clone)]
pub(crate) struct Pattern {
    pub text: String,
    matcher: GlobSet,
}

/// A glob of a rule's `tools`.
#[derive(Debug, PartialEq)]
pub(crate) struct ToolGlob {
    whole: Pattern,
    /// Each way to read it as `SERVER__TOOL`. The halves are matched apart, so that `crm__*` does not
    /// reach the tools of a server named `crm__admin`.
    halves: Vec<(Pattern, Pattern)>,
}

impl Access {
    /// Whether `user` may see evidence and use the control API.
    pub fn is_operator(&self, user: &User) -> bool {
        user.is_owner() || self.rules_for(user).any(|rule| rule.is_operator)
    }

    pub(crate) fn rules_for(&self, user: &User) -> impl Iterator<Item = &Arc<Rule>> {
        self.rules.iter().filter(|rule| rule.is_for(user))
    }

    /// One line for each glob that names none of `servers`.
    pub(in crate::config) fn warnings(&self, servers: &[ServerConfig]) -> Vec<String> {
        let mut warnings = Vec::new();
        for rule in &self.rules {
            for glob in rule.servers.iter().flatten() {
                if !servers.iter().any(|server| glob.matches(&server.name)) {
                    warnings.push(format!("{rule}: no server is named \"{}\"", glob.text));
                }
            }
            for glob in rule.tools.iter().flatten() {
                if !servers.iter().any(|server| rule.globs_at(glob, server).next().is_some()) {
                    let among = if rule.servers.is_some() { " among its \"servers\"" } else { "" };
                    let text = &glob.whole.text;
                    warnings.push(format!("{rule}: \"{text}\" names no server{among}; write SERVER__TOOL"));
                }
            }
        }
        warnings
    }
}

impl Rule {
    fn is_for(&self, user: &User) -> bool {
        !user.is_owner()
            && (self.users.iter().any(|name| name == "*" || name == user.name())
                || self.groups.iter().any(|group| user.groups.contains(group)))
    }

    /// What `glob` asks of the names of this server's tools. Nothing, if it is about other servers.
    fn globs_at<'a>(&self, glob: &'a ToolGlob, server: &ServerConfig) -> impl Iterator<Item = &'a Pattern> {
        let is_listed = self.servers.as_ref().map(|globs| globs.iter().any(|it| it.matches(&server.name)));
        let prefix = server.options.prefix.as_deref().unwrap_or(&server.name);
        let halves = glob.halves.iter().filter(|(of, _)| of.matches_tool(prefix) || of.matches(&server.name));
        let is_bare = glob.halves.is_empty() && glob.whole.text.starts_with('*');
        let whole = (is_listed.is_some() || prefix.is_empty() || is_bare).then_some(&glob.whole);
        halves.map(|(_, tool)| tool).chain(whole).filter(move |_| is_listed != Some(false))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "access rule {} ({})", self.number, self.origin)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} calls in {}", self.calls, humantime::format_duration(self.period))
    }
}

impl Pattern {
    pub(in crate::config) fn new(text: &str) -> Result<Self, globset::Error> {
        Ok(Self { text: text.to_owned(), matcher: GlobSet::new([globset::Glob::new(text)?])? })
    }

    fn matches(&self, name: &str) -> bool {
        self.text == name || self.matcher.is_match(name)
    }

    /// Whether it matches `name` as it is, or as a prefixed name spells it.
    fn matches_tool(&self, name: &str) -> bool {
        self.matches(name) || self.matches(&super::filter::as_exposed(name))
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl ToolGlob {
    pub(in crate::config) fn new(whole: Pattern) -> Self {
        let text = &whole.text;
        let halves = text.match_indices('_').filter_map(|(at, _)| {
            let (server, tool) = (&text[..at], text[at..].strip_prefix("__")?);
            Pattern::new(server).ok().zip(Pattern::new(tool).ok())
        });
        Self { halves: halves.collect(), whole }
    }
}
