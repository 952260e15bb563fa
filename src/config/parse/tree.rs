//! One tree for JSON, TOML and YAML, in which every value knows where it stands.

use std::collections::HashMap;

/// A value and its byte offset. A member of a map stands where its key does.
#[derive(Clone, Debug)]
pub struct Node {
    pub at: usize,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    /// In its own spelling, so that `1.10` in `env` stays `1.10`.
    Number(String),
    Text(String),
    List(Vec<Node>),
    /// In the file's order, repeated keys included.
    Map(Vec<(String, Node)>),
}

/// What is wrong at a byte offset.
#[derive(Debug)]
pub struct Flaw {
    pub at: usize,
    pub message: String,
}

impl Node {
    pub fn flaw(&self, message: impl Into<String>) -> Flaw {
        Flaw { at: self.at, message: message.into() }
    }

    /// Says that `key`, whose value this is, should hold something else.
    pub fn must_be(&self, key: &str, expected: &str) -> Flaw {
        self.flaw(format!("\"{key}\" must be {expected}, not {}", self.kind()))
    }

    /// The value of `key`, unless it is null. Of repeated keys the last counts, as in the clients.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let (_, node) = self.pairs().iter().rfind(|(name, _)| name == key)?;
        (!matches!(node.value, Value::Null)).then_some(node)
    }

    pub fn descend(&self, path: &[&str]) -> Option<&Node> {
        path.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn descend_mut(&mut self, path: &[&str]) -> Option<&mut Node> {
        path.iter().try_fold(self, |node, key| match &mut node.value {
            Value::Map(pairs) => pairs.iter_mut().rfind(|(name, _)| name == key).map(|(_, node)| node),
            _ => None,
        })
    }

    /// Adds what the map `base`, of another file, has and this map lacks, at every depth.
    pub fn inherit(&mut self, base: &Node) {
        for (key, inherited) in base.members() {
            if let Some(own) = self.descend_mut(&[key]) {
                own.inherit(inherited);
            } else if let Value::Map(pairs) = &mut self.value {
                pairs.push((key.to_owned(), inherited.clone().placed(self.at)));
            }
        }
    }

    /// This value, with all that is in it, as if it stood at `at`.
    fn placed(self, at: usize) -> Self {
        let value = match self.value {
            Value::List(items) => Value::List(items.into_iter().map(|item| item.placed(at)).collect()),
            Value::Map(pairs) => {
                Value::Map(pairs.into_iter().map(|(key, node)| (key, node.placed(at))).collect())
            }
            scalar => scalar,
        };
        Self { at, value }
    }

    /// The members that count, in order; none unless this is a map.
    pub fn members(&self) -> Vec<(&str, &Node)> {
        self.members_where(true)
    }

    /// The members that a later one with the same key hides.
    pub fn hidden_members(&self) -> Vec<(&str, &Node)> {
        self.members_where(false)
    }

    fn members_where(&self, is_last: bool) -> Vec<(&str, &Node)> {
        let all = || self.pairs().iter().map(|(key, node)| (key.as_str(), node)).enumerate();
        let last: HashMap<_, _> = all().map(|(index, (key, _))| (key, index)).collect();
        all().filter(|(index, (key, _))| (last[key] == *index) == is_last).map(|(_, pair)| pair).collect()
    }

    fn pairs(&self) -> &[(String, Node)] {
        match &self.value {
            Value::Map(pairs) => pairs,
            _ => &[],
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn list(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn texts(&self) -> Option<Vec<String>> {
        self.list()?.iter().map(|item| item.text().map(str::to_owned)).collect()
    }

    /// Every string in this value, at any depth, each with the nearest key that it stands under.
    pub fn strings<'a>(&'a self, key: &'a str) -> Vec<(&'a str, &'a str)> {
        let items = self.list().unwrap_or_default().iter().flat_map(|item| item.strings(key));
        let members = self.pairs().iter().flat_map(|(key, node)| node.strings(key));
        items.chain(members).chain(self.text().map(|text| (key, text))).collect()
    }

    pub fn bool(&self) -> Option<bool> {
        match self.value {
            Value::Bool(value) => Some(value),
            _ => None,
        }
    }

    pub fn number(&self) -> Option<f64> {
        match &self.value {
            Value::Number(spelling) => spelling.parse().ok(),
            _ => None,
        }
    }

    /// A string, number or boolean, as a process would be given it.
    pub fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => Some(text),
            Value::Bool(value) => Some(if *value { "true" } else { "false" }),
            _ => None,
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Bool(value) => (*value).into(),
            Value::Number(text) => {
                text.parse().map_or_else(|_| text.as_str().into(), serde_json::Value::Number)
            }
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(pairs) => pairs.iter().map(|(key, node)| (key, node.to_json())).collect(),
        }
    }

    /// The value's type in words. Never the value, which may be a secret.
    pub fn kind(&self) -> &'static str {
        match self.value {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::Text(_) => "a string",
            Value::List(_) => "a list",
            Value::Map(_) => "an object",
        }
    }
}

/// Turns byte offsets into lines and columns, both from 1.
#[derive(Clone, Debug)]
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        let after_newlines = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1);
        Self(std::iter::once(0).chain(after_newlines).collect())
    }

    pub fn line(&self, at: usize) -> usize {
        self.0.partition_point(|&start| start <= at)
    }

    pub fn start_of(&self, line: usize) -> usize {
        self.0[line.clamp(1, self.0.len()) - 1]
    }

    pub fn position(&self, text: &str, at: usize) -> (usize, usize) {
        let at = text.floor_char_boundary(at);
        let line = self.line(at);
        (line, text[self.start_of(line)..at].chars().count() + 1)
    }
}
