//! Rules that know a server by its command or URL: Claude Code's lists and Codex's requirements.

use url::{Position, Url};

use crate::config::parse::{file::ConfigFile, tree::Node};

/// How a server is reached, with its variables filled in.
#[derive(PartialEq)]
pub enum Address {
    Command(Vec<String>),
    Url(String),
}

enum Rule {
    Name(String),
    /// A URL here may hold `*`.
    Address(Address),
}

/// The lists of all settings files together, each with where it stands.
#[derive(Default)]
pub struct Policy {
    denied: Vec<(Rule, String)>,
    /// With no list every server is allowed, and with an empty one none.
    allowed: Option<(Vec<Rule>, String)>,
    /// The only servers that Codex may have.
    required: Option<(Node, String)>,
}

impl Policy {
    pub fn deny_by(&mut self, settings: &ConfigFile) {
        for item in settings.root.get("deniedMcpServers").and_then(Node::list).unwrap_or_default() {
            self.denied.extend(Rule::read(item).map(|rule| (rule, settings.place(item))));
        }
    }

    pub fn allow_by(&mut self, settings: &ConfigFile) {
        let Some(list) = settings.root.get("allowedMcpServers") else { return };
        let Some(items) = list.list() else { return };
        let (rules, _) = self.allowed.get_or_insert_with(|| (Vec::new(), settings.place(list)));
        rules.extend(items.iter().filter_map(Rule::read));
    }

    pub fn require_by(&mut self, requirements: &ConfigFile) {
        self.required =
            requirements.root.get("mcp_servers").map(|table| (table.clone(), requirements.place(table)));
    }

    /// What keeps the server out. The client sees a `wrapper` if there is one, and a denial holds inside it too.
    pub fn refusal(&self, name: &str, server: &Address, wrapper: Option<&Address>) -> Option<String> {
        let seen = wrapper.unwrap_or(server);
        if let Some((table, place)) = &self.required {
            let is_allowed =
                table.descend(&[name, "identity"]).is_some_and(|identity| has_identity(seen, identity));
            return (!is_allowed).then(|| format!("the administrator's requirements ({place})"));
        }
        let denial =
            self.denied.iter().find(|(rule, _)| rule.matches(name, server) || rule.matches(name, seen));
        if let Some((_, place)) = denial {
            return Some(format!("\"deniedMcpServers\" ({place})"));
        }
        let (rules, place) = self.allowed.as_ref()?;
        // Once the list has an address of the server's kind, a name no longer lets it in.
        let is_of_kind = |rule: &Rule| matches!(rule, Rule::Address(it) if std::mem::discriminant(it) == std::mem::discriminant(seen));
        let needs_address = rules.iter().any(is_of_kind);
        let is_allowed =
            rules.iter().any(|rule| is_of_kind(rule) == needs_address && rule.matches(name, seen));
        (!is_allowed).then(|| format!("its absence from \"allowedMcpServers\" ({place})"))
    }
}

impl Rule {
    fn read(item: &Node) -> Option<Self> {
        let text = |key| item.get(key)?.text().map(str::to_owned);
        let command = || item.get("serverCommand")?.texts().map(Address::Command);
        text("serverName")
            .map(Self::Name)
            .or_else(|| command().or(text("serverUrl").map(Address::Url)).map(Self::Address))
    }

    fn matches(&self, name: &str, address: &Address) -> bool {
        match (self, address) {
            (Self::Name(own), _) => own == name,
            (Self::Address(Address::Url(pattern)), Address::Url(url)) => url_matches(pattern, url),
            (Self::Address(own), _) => own == address,
        }
    }
}

/// Codex also has patterns for arguments and URLs, and these are taken to match.
fn has_identity(server: &Address, identity: &Node) -> bool {
    let (key, own) = match server {
        Address::Command(words) => ("command", words.first()),
        Address::Url(url) => ("url", Some(url)),
    };
    let exact = identity.get(key).map(|rule| rule.get("executable").unwrap_or(rule).text());
    exact.is_some_and(|exact| exact.is_none() || exact == own.map(String::as_str))
}

/// A `*` in the host cannot reach into the path, a host has no case, and a pattern with no path takes every path.
fn url_matches(pattern: &str, url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let (origin, path) =
        pattern.split_at(pattern.match_indices('/').nth(2).map_or(pattern.len(), |(at, _)| at));
    let site = format!("{}://{}", url.scheme(), url.host_str().unwrap_or_default().trim_end_matches('.'));
    let with_port = format!("{site}:{}", url.port_or_known_default().unwrap_or_default());
    let is_origin = |text: &str| wildcard_matches(&origin.to_lowercase(), text);
    (is_origin(&with_port) || url.port().is_none() && is_origin(&site))
        && (path.is_empty() || wildcard_matches(path, &url[Position::BeforePath..]))
}

/// Whether `text` is `pattern` with anything in the place of each `*`.
pub fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let regex = format!("^{}$", regex::escape(pattern).replace(r"\*", ".*"));
    regex::Regex::new(&regex).is_ok_and(|regex| regex.is_match(text))
}
