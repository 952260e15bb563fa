//! Reading the `access` rules. Every fault stops the start, since a rule that is misread could allow too much.

use std::{num::NonZero, sync::Arc, time::Duration};

use super::{
    file::ConfigFile,
    keys::{self, Key},
    spelling::alternatives,
    tree::{Flaw, Node},
};
use crate::config::model::{Access, Pattern, Rate, Rule, ToolGlob};

pub const RULE: &[Key<Rule>] = &[
    ("users", |it, node| keys::strings(node).map(|value| it.users = value)),
    ("groups", |it, node| keys::strings(node).map(|value| it.groups = value)),
    ("servers", |it, node| patterns(node).map(|value| it.servers = Some(value))),
    ("tools", |it, node| {
        patterns(node).map(|value| it.tools = Some(value.into_iter().map(ToolGlob::new).collect()))
    }),
    ("rate", |it, node| rate(node).map(|value| it.rate = Some(value))),
    ("operator", |it, node| keys::switch(node).map(|value| it.is_operator = value)),
];

impl Access {
    /// The rules in `node`, which is the value of `access` in `file`.
    pub(in crate::config) fn read(node: &Node, file: &ConfigFile) -> Result<Self, Flaw> {
        let list = node.list().ok_or_else(|| node.must_be("rollcall.access", "a list of rules"))?;
        let rules = list.iter().zip(1..).map(|(node, number)| rule(node, number, file).map(Arc::new));
        Ok(Self { rules: rules.collect::<Result<_, _>>()? })
    }
}

fn rule(node: &Node, number: usize, file: &ConfigFile) -> Result<Rule, Flaw> {
    let flaw = |at: &Node, message: &str| at.flaw(format!("access rule {number}: {message}"));
    if !node.is_map() {
        return Err(flaw(node, &format!("a rule is an object, not {}", node.kind())));
    }
    if let Some((key, value)) = node.hidden_members().first() {
        return Err(flaw(value, &format!("\"{key}\" is given twice")));
    }
    let mut rule = Rule { number, origin: file.origin(node.at), ..Rule::default() };
    for (key, value) in node.members() {
        let (_, read) =
            RULE.iter().find(|(name, _)| *name == key).ok_or_else(|| flaw(value, &unknown_key(key)))?;
        read(&mut rule, value).map_err(|expected| flaw(value, &keys::complaint(key, &expected, value)))?;
    }
    if node.get("users").or(node.get("groups")).is_none() {
        return Err(flaw(node, "it needs \"users\" or \"groups\"; \"users\": [\"*\"] means everyone"));
    }
    if ["servers", "tools", "rate", "operator"].iter().all(|key| node.get(key).is_none()) {
        return Err(flaw(node, "it needs \"servers\", \"tools\", \"rate\" or \"operator\""));
    }
    Ok(rule)
}

fn unknown_key(key: &str) -> String {
    format!("\"{key}\" is no key of a rule; {}", alternatives(key, RULE.iter().map(|(name, _)| *name)))
}

fn patterns(node: &Node) -> Result<Vec<Pattern>, String> {
    keys::globs(node)?.iter().map(|glob| Pattern::new(glob).map_err(|error| error.to_string())).collect()
}

/// Reads a rate such as `60/m` or `5/10s`.
fn rate(node: &Node) -> Result<Rate, String> {
    let read = || {
        let (calls, period) = node.text()?.split_once('/')?;
        let calls: NonZero<u32> = calls.trim().parse().ok()?;
        let period = keys::parse_duration(period).or_else(|_| keys::parse_duration(&format!("1{period}")));
        let is_countable = |period: &Duration| *period / calls.get() >= Duration::from_micros(1);
        Some(Rate { calls, period: period.ok().filter(is_countable)? })
    };
    read().ok_or_else(|| "a number of calls and a period, such as \"60/m\", \"1000/h\" or \"5/10s\"".into())
}
