//! What a rule concludes.

use super::facts::Fact;
use crate::report::{Finding, Remedy};

/// A finding, and the words and edits that go with it.
#[derive(Debug)]
pub struct Verdict {
    pub finding: Finding,
    pub hint: String,
    pub why: Option<String>,
    /// The line of output that it rests on, if it rests on one.
    pub line: Option<usize>,
    /// The output does not say what is wrong, so `why` goes into the message.
    pub leads: bool,
    pub remedies: Vec<Remedy>,
}

impl Verdict {
    pub fn new(finding: Finding, hint: impl Into<String>) -> Self {
        Self { finding, hint: hint.into(), why: None, line: None, leads: false, remedies: Vec::new() }
    }

    /// A verdict that rests on `fact`, whose line becomes the message.
    pub fn of(fact: &Fact, finding: Finding, hint: impl Into<String>) -> Self {
        Self::new(finding, hint).on_line(Some(fact.line))
    }

    pub fn on_line(self, line: Option<usize>) -> Self {
        Self { line, ..self }
    }

    /// Adds reasoning to a line that names the trouble.
    pub fn because(self, why: impl Into<String>) -> Self {
        Self { why: Some(why.into()), ..self }
    }

    /// Names the trouble, for output that does not.
    pub fn headed(self, why: impl Into<String>) -> Self {
        Self { leads: true, ..self.because(why) }
    }

    pub fn trying(self, remedy: impl Into<Remedy>) -> Self {
        self.trying_each([remedy.into()])
    }

    pub fn trying_each(mut self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        self.remedies.extend(remedies);
        self
    }
}

/// `words` as the items of a JSON array.
pub fn quoted<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let items: Vec<_> =
        words.into_iter().map(|word| serde_json::Value::from(word.as_ref()).to_string()).collect();
    items.join(", ")
}

/// "A", "A and B", "A, B and C".
pub fn listed(names: &[String]) -> String {
    match names {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

/// The item of `items`, if there is exactly one.
pub fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// `words` as an edit takes them.
pub fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}
