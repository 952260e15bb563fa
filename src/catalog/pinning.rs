//! Brings a lock file up to date with what a config's servers offer.

use std::{
    io,
    path::{Path, PathBuf},
};

use similar::TextDiff;

use super::Catalog;
use crate::{
    config::{
        Roster, ServerConfig, Settings, Start,
        lock::{self, Damaged, Lock},
    },
    discovery::{Declared, List},
    report::Stage,
    wire::{Object, json},
};

/// A lock file as it is and as it would be.
pub struct Update {
    file: PathBuf,
    before: Option<String>,
    after: String,
    /// How many tools were found.
    pub tools: usize,
    /// Each server that is down, whose pins stay as they are, or that lacks a tool which it must have.
    pub problems: Vec<String>,
}

/// The configs that the lock file of the current folder names, or else the usual one of a project.
pub fn default_configs() -> Vec<PathBuf> {
    let usual = PathBuf::from(".mcp.json");
    let named = Lock::beside(&usual).map(|lock| lock.configs()).unwrap_or_default();
    if named.is_empty() { vec![usual] } else { named }
}

/// Leaves in `roster` the `chosen` servers, or all, with nothing held. Returns the keys of all its entries.
pub fn prepare(roster: &mut Roster, chosen: &[String]) -> Vec<String> {
    let entries = roster.servers.iter().map(key).collect();
    roster.servers.retain(|server| chosen.is_empty() || chosen.contains(&server.name));
    for options in roster.servers.iter_mut().map(|server| &mut server.options) {
        (options.pins, options.start) = (None, Start::Eager);
    }
    entries
}

/// A client that can do everything, since servers offer some tools only to clients that can use them.
pub fn widest_client(settings: &Settings) -> Declared {
    let shared = Declared::shared(settings);
    let mut capabilities = Object::parse(&shared.capabilities).unwrap_or_default();
    capabilities.set("roots", json::encode(&serde_json::json!({"listChanged": true})));
    capabilities.set("elicitation", json::encode(&serde_json::json!({"form": {}, "url": {}})));
    Declared { capabilities: capabilities.into(), ..shared }
}

impl Update {
    /// Pins the servers of `catalog`, and forgets those that are no longer among the `entries` of `config`.
    pub fn new(config: &Path, entries: &[String], catalog: &Catalog) -> Result<Self, Damaged> {
        let earlier = Lock::beside(config);
        let before = earlier.as_ref().map(Lock::render).transpose()?;
        let mut lock = earlier.unwrap_or_else(|| Lock::empty(config));
        lock.forget_others(entries);
        let (mut tools, mut problems, mut is_any_up) = (0, Vec::new(), false);
        for status in catalog.members.iter().map(|member| &member.status) {
            let (name, entries) = (&status.config.name, &status.offer[List::Tools].entries);
            let lacking = status.offer.lacks_required(&status.config);
            let is_cut_short = |stage| stage == Stage::ToolsList && lacking.is_none();
            match status
                .failure
                .as_ref()
                .filter(|failure| !status.state.is_usable() || is_cut_short(failure.stage))
            {
                Some(failure) => {
                    problems.push(format!("{name} is not pinned anew, since it failed at {failure}"))
                }
                None => {
                    let definitions = entries.iter().map(|entry| (entry.key.as_str(), entry.sent.clone()));
                    lock.pin(
                        &key(&status.config),
                        &status.offer.sent_instructions().unwrap_or_default(),
                        definitions,
                    );
                    problems.extend(lacking.map(|reason| format!("{name}: {reason}")));
                    (tools, is_any_up) = (tools + entries.len(), true);
                }
            }
        }
        // A first lock file that pinned nothing would hold every tool.
        let after = if is_any_up || before.is_some() { lock.render()? } else { String::new() };
        Ok(Self { file: lock::beside(config), before, after, tools, problems })
    }

    pub fn has_earlier_file(&self) -> bool {
        self.before.is_some()
    }

    /// Whether writing would change what is pinned.
    pub fn is_news(&self) -> bool {
        self.before.as_deref().unwrap_or_default() != self.after
    }

    /// A unified diff, in which each hunk names the server and the tool that it starts in.
    pub fn difference(&self) -> String {
        let before = self.before.as_deref().unwrap_or_default();
        let (diff, lines) =
            (TextDiff::from_lines(before, &self.after), self.after.lines().collect::<Vec<_>>());
        let hunks = diff.unified_diff();
        let hunks = hunks.iter_hunks().map(|hunk| {
            let changed = hunk.ops().iter().find(|op| op.tag() != similar::DiffTag::Equal);
            let place = lock::place(&lines[..changed.map_or(0, |op| op.new_range().start)]);
            hunk.to_string().replacen('\n', &format!(" {place}\n"), 1)
        });
        hunks.collect()
    }

    pub fn write(&self) -> io::Result<()> {
        lock::write(&self.file, &self.after)
    }
}

fn key(server: &ServerConfig) -> String {
    lock::key(&server.name, &server.origin.keys)
}
