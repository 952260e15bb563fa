//! A pinned definition in the one spelling that the lock file has for it.

use std::fmt::Write;

use bytes::Bytes;

use crate::{
    report::redact::{MASK, known_secrets},
    wire::{Object, json},
};

/// The members that hold prose, in which a run of white space is as good as any other.
const PROSE: [&str; 3] = ["description", "title", "instructions"];

/// JSON with its keys sorted, its strings decoded and its secrets masked.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Object(Vec<(String, Value)>),
    Array(Vec<Value>),
    Text(String),
    /// A number or a literal, as it was written.
    Other(String),
}

impl Value {
    pub fn parse(text: &Bytes) -> Self {
        if let Some(text) = json::text(text) {
            Self::text(&text)
        } else if let Ok(object) = Object::parse(text) {
            let mut members: Vec<_> =
                object.entries().map(|(key, value)| (key.into_owned(), Self::parse(&value))).collect();
            members.sort_by(|(one, _), (other, _)| one.cmp(other));
            Self::Object(members)
        } else if let Ok(elements) = json::elements(text) {
            Self::Array(elements.iter().map(Self::parse).collect())
        } else {
            Self::Other(String::from_utf8_lossy(text).into())
        }
    }

    pub fn text(text: &str) -> Self {
        let mut text = text.to_owned();
        for secret in known_secrets(&text).into_iter().rev() {
            text.replace_range(secret, MASK);
        }
        Self::Text(text)
    }

    /// Text of several lines as an array of them, so that a diff shows the line that changed.
    pub fn split_lines(self) -> Self {
        match self {
            Self::Text(text) if text.contains('\n') => {
                Self::Array(text.split('\n').map(|line| Self::Text(line.into())).collect())
            }
            other => other,
        }
    }

    /// Undoes [`split_lines`](Self::split_lines).
    pub fn join_lines(self) -> Self {
        let Self::Array(elements) = &self else { return self };
        let lines: Option<Vec<_>> = elements.iter().map(Self::as_text).collect();
        lines.map(|lines| Self::Text(lines.join("\n"))).unwrap_or(self)
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The object with its own `description` changed.
    pub fn map_description(self, change: fn(Self) -> Self) -> Self {
        let Self::Object(members) = self else { return self };
        let map = |(key, value)| if key == "description" { (key, change(value)) } else { (key, value) };
        Self::Object(members.into_iter().map(map).collect())
    }

    /// Whether both say the same as the value of a member named `key`.
    pub fn says_the_same(&self, other: &Self, key: &str) -> bool {
        match (self, other) {
            (Self::Text(ours), Self::Text(theirs)) if PROSE.contains(&key) => {
                ours.split_whitespace().eq(theirs.split_whitespace())
            }
            (Self::Object(ours), Self::Object(theirs)) => {
                ours.len() == theirs.len()
                    && ours.iter().zip(theirs).all(|(a, b)| a.0 == b.0 && a.1.says_the_same(&b.1, &a.0))
            }
            (Self::Array(ours), Self::Array(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.says_the_same(b, ""))
            }
            _ => self == other,
        }
    }

    /// The key of a member in which two objects differ.
    pub fn first_difference<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        let (Self::Object(ours), Self::Object(theirs)) = (self, other) else { return None };
        let differing = ours.iter().zip(theirs).find(|(a, b)| a.0 != b.0 || !a.1.says_the_same(&b.1, &a.0));
        let extra = ours.get(theirs.len()).or(theirs.get(ours.len()));
        differing.map(|(a, b)| a.0.as_str().min(&b.0)).or(extra.map(|(key, _)| key.as_str()))
    }

    /// Writes one member or element on each line.
    pub fn write(&self, out: &mut String, depth: usize) {
        let (brackets, items): (_, Vec<_>) = match self {
            Self::Text(text) => return write_string(out, text),
            Self::Other(text) => return out.push_str(text),
            Self::Object(members) => (['{', '}'], members.iter().map(|(key, it)| (Some(key), it)).collect()),
            Self::Array(elements) => (['[', ']'], elements.iter().map(|it| (None, it)).collect()),
        };
        out.push(brackets[0]);
        for (index, (key, value)) in items.iter().enumerate() {
            out.push_str(if index == 0 { "\n" } else { ",\n" });
            out.push_str(&"  ".repeat(depth + 1));
            if let Some(key) = key {
                write_string(out, key);
                out.push_str(": ");
            }
            value.write(out, depth + 1);
        }
        if !items.is_empty() {
            out.push('\n');
            out.push_str(&"  ".repeat(depth));
        }
        out.push(brackets[1]);
    }
}

/// Escapes the characters that a model reads and a reviewer would not see.
fn write_string(out: &mut String, text: &str) {
    for letter in String::from_utf8_lossy(&json::string(text)).chars() {
        let is_invisible = letter.is_control()
            || matches!(letter, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180e}' | '\u{3164}' | '\u{feff}')
            || matches!(letter, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
            || matches!(letter, '\u{fe00}'..='\u{fe0f}' | '\u{e0000}'..='\u{e0fff}');
        if !is_invisible {
            out.push(letter);
            continue;
        }
        for unit in letter.encode_utf16(&mut [0; 2]) {
            write!(out, "\\u{unit:04x}").expect("a string can be written");
        }
    }
}
