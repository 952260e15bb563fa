//! The rules that say what each user may use.

use std::{
    fmt,
    hash::{Hash, Hasher},
    num::NonZero,
    sync::Arc,
    time::Duration,
};

use globset::GlobSet;
use xxhash_rust::xxh3::Xxh3Default;

use super::{filter::as_exposed, origin::Origin, server::ServerConfig, user::User};

/// The `access` rules. Each allows something, and what none allows is denied.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub(in crate::config) rules: Vec<Arc<Rule>>,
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
    matcher: Arc<GlobSet>,
}

/// A glob of a rule's `tools`.
#[derive(Debug, PartialEq)]
pub(crate) struct ToolGlob {
    whole: Pattern,
    /// Each way to read it as `SERVER__TOOL`. The halves are matched apart, so that `crm__*` does not
    /// reach the tools of a server named `crm__admin`.
    halves: Vec<(Pattern, Pattern)>,
}

/// The rules that are for one user. Users who have the same rules have equal rights, until the next reload.
#[derive(Clone, Debug)]
pub(crate) struct Rights(Vec<Arc<Rule>>);

/// What a user's rules say of one server that is theirs.
#[derive(Debug)]
pub(crate) struct Grant(Vec<Reach>);

/// How much of a server one rule is about.
#[derive(Debug)]
struct Reach {
    rule: Arc<Rule>,
    /// Globs of the server's own names for its tools. None means the whole server.
    tools: Option<Vec<Pattern>>,
}

/// A tool, by the names that a rule may use for it.
#[derive(Clone, Copy)]
pub(crate) struct ToolName<'a> {
    /// Its server's own.
    pub own: &'a str,
    /// Gives the one that ends in a hash, which it has where its name is too long or is taken.
    pub hashed: &'a dyn Fn() -> String,
}

impl Access {
    /// Whether `user` may see evidence and use the control API.
    pub fn is_operator(&self, user: &User) -> bool {
        user.is_owner() || self.rules.iter().any(|rule| rule.is_operator && rule.is_for(user))
    }

    /// None for the owner, whom no rule binds.
    pub(crate) fn rights_of(&self, user: &User) -> Option<Rights> {
        let rules = self.rules.iter().filter(|rule| rule.is_for(user)).cloned();
        (!user.is_owner()).then(|| Rights(rules.collect()))
    }

    /// Whether `user` may use anything of `server`, and so know of it.
    pub(crate) fn shows(&self, user: &User, server: &ServerConfig) -> bool {
        self.rights_of(user).is_none_or(|rights| rights.grant(server).is_some())
    }

    /// Whether `user` may use all of `server`: its resources and prompts as well as its tools.
    pub(crate) fn gives_whole(&self, user: &User, server: &ServerConfig) -> bool {
        let is_whole = |grant: Grant| grant.allowing(None).is_some();
        self.rights_of(user).is_none_or(|rights| rights.grant(server).is_some_and(is_whole))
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

impl Rights {
    pub fn is_operator(&self) -> bool {
        self.0.iter().any(|rule| rule.is_operator)
    }

    /// None if the server is not the user's. That follows from its entry alone, whatever it offers.
    pub fn grant(&self, server: &ServerConfig) -> Option<Grant> {
        let reaches: Vec<_> = self.0.iter().filter_map(|rule| Reach::of(rule, server)).collect();
        reaches.iter().any(|reach| reach.rule.allows_anything()).then_some(Grant(reaches))
    }

    /// Whether both give the same lists, wherever their rules stand in the file.
    pub fn shows_the_same_as(&self, other: &Self) -> bool {
        fn shown(rights: &Rights) -> impl Iterator<Item = impl PartialEq> {
            rights.0.iter().map(|rule| (&rule.servers, &rule.tools, rule.is_operator))
        }
        shown(self).eq(shown(other))
    }
}

impl PartialEq for Rights {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(Arc::as_ptr).eq(other.0.iter().map(Arc::as_ptr))
    }
}

impl Eq for Rights {}

impl Hash for Rights {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.iter().for_each(|rule| rule.number.hash(hasher));
    }
}

impl Grant {
    /// The first rule that allows `tool` or, with none, all else that the server offers.
    pub fn allowing(&self, tool: Option<ToolName<'_>>) -> Option<&Rule> {
        let mut allowing = self.0.iter().filter(|reach| reach.rule.allows_anything());
        allowing.find(|reach| reach.covers(tool)).map(|reach| &*reach.rule)
    }

    /// The rules whose rates count a call of `tool` or, with none, any other request to the server.
    pub fn rated(&self, tool: Option<ToolName<'_>>) -> impl Iterator<Item = (&Rule, Rate)> {
        let rated = self.0.iter().filter_map(|reach| Some((reach, reach.rule.rate?)));
        rated.filter(move |(reach, _)| reach.covers(tool)).map(|(reach, rate)| (&*reach.rule, rate))
    }

    /// Why something is refused that no rule is [`allowing`](Self::allowing).
    pub fn limits(&self) -> String {
        let only = |reach: &Reach| {
            let globs: Vec<_> =
                reach.tools.as_ref()?.iter().map(|glob| format!("\"{}\"", glob.text)).collect();
            Some(format!("{} allows only its tools {}", reach.rule, globs.join(", ")))
        };
        self.0.iter().filter_map(only).collect::<Vec<_>>().join("; ")
    }
}

impl Reach {
    fn of(rule: &Arc<Rule>, server: &ServerConfig) -> Option<Self> {
        let tools = rule.tools.as_ref().map(|globs| {
            globs.iter().flat_map(|glob| rule.globs_at(glob, server)).cloned().collect::<Vec<_>>()
        });
        let is_reached = rule.lists(server) != Some(false) && tools.as_ref().is_none_or(|it| !it.is_empty());
        is_reached.then(|| Self { rule: rule.clone(), tools })
    }

    fn covers(&self, tool: Option<ToolName<'_>>) -> bool {
        let (Some(globs), Some(tool)) = (&self.tools, tool) else { return self.tools.is_none() };
        // No glob is tried on a hash: `get_*` must not take in the tool `get` as `get_1a2b3c4d`.
        let is_named_by_hash = || {
            let hashed = (tool.hashed)();
            self.rule.tools.iter().flatten().any(|glob| glob.whole.text == hashed)
        };
        globs.iter().any(|glob| glob.matches_tool(tool.own)) || is_named_by_hash()
    }
}

impl Rule {
    /// The same after a reload that changes neither what the rule counts nor its rate.
    pub fn counter_key(&self) -> u64 {
        let tools = self.tools.iter().flatten().map(|glob| &glob.whole);
        let mut hasher = Xxh3Default::new();
        (self.rate, self.servers.as_ref().map(Vec::len)).hash(&mut hasher);
        self.servers.iter().flatten().chain(tools).for_each(|glob| glob.text.hash(&mut hasher));
        hasher.finish()
    }

    fn is_for(&self, user: &User) -> bool {
        self.users.iter().any(|name| name == "*" || name == user.name())
            || self.groups.iter().any(|group| user.groups().contains(group))
    }

    /// False for a rule that only sets a rate or makes operators.
    fn allows_anything(&self) -> bool {
        self.servers.is_some() || self.tools.is_some()
    }

    /// Whether its `servers` name this one. None if it has no such key.
    fn lists(&self, server: &ServerConfig) -> Option<bool> {
        self.servers.as_ref().map(|globs| globs.iter().any(|glob| glob.matches(&server.name)))
    }

    /// What `glob` asks of the names of this server's tools. Nothing, if it is about other servers.
    fn globs_at<'a>(&self, glob: &'a ToolGlob, server: &ServerConfig) -> impl Iterator<Item = &'a Pattern> {
        let is_listed = self.lists(server);
        let prefix = server.options.prefix.as_deref().unwrap_or(&server.name);
        let halves = glob.halves.iter().filter(|(of, _)| of.matches_tool(prefix) || of.matches(&server.name));
        let is_bare = glob.halves.is_empty() && (prefix.is_empty() || glob.whole.text.starts_with('*'));
        let whole = (is_listed.is_some() || is_bare).then_some(&glob.whole);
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
        let noun = if self.calls.get() == 1 { "call" } else { "calls" };
        write!(f, "{} {noun} in {}", self.calls, humantime::format_duration(self.period))
    }
}

impl Pattern {
    pub(in crate::config) fn new(text: &str) -> Result<Self, globset::Error> {
        Ok(Self { text: text.to_owned(), matcher: GlobSet::new([globset::Glob::new(text)?])?.into() })
    }

    fn matches(&self, name: &str) -> bool {
        self.text == name || self.matcher.is_match(name)
    }

    /// Whether it matches `name` as it is, or as a prefixed name spells it.
    fn matches_tool(&self, name: &str) -> bool {
        self.matches(name) || self.matches(&as_exposed(name))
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
