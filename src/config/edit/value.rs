//! A value to be written into a file, and its spelling in each syntax.

use super::outline::{Part, Shape};
use crate::config::Syntax;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// A scalar, with its spelling if it comes from the file or is no string.
    Scalar(String, Option<String>),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

impl<T: Into<String>> From<T> for Value {
    fn from(text: T) -> Self {
        Self::Scalar(text.into(), None)
    }
}

impl Value {
    pub fn number(number: u32) -> Self {
        Self::Scalar(number.to_string(), Some(number.to_string()))
    }

    pub fn map<'a>(members: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Map(members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    /// `part` of `text`, to be written elsewhere as it is spelled there.
    pub(super) fn of(part: &Part, text: &str) -> Self {
        let spelling = text.get(part.span.clone()).filter(|spelling| !spelling.contains('\n'));
        let child = |child| Self::of(child, text);
        match &part.shape {
            Shape::Scalar(value) => Self::Scalar(value.clone(), spelling.map(str::to_owned)),
            Shape::Null | Shape::Alias => Self::Scalar(String::new(), spelling.map(str::to_owned)),
            Shape::List(_, items) => Self::List(items.iter().map(child).collect()),
            Shape::Map(_, members) => {
                Self::map(members.iter().map(|it| (it.name().unwrap_or(""), child(it))))
            }
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Scalar(text, _) => text,
            _ => "",
        }
    }

    pub fn members(&self) -> &[(String, Self)] {
        match self {
            Self::Map(members) => members,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.members().iter().rfind(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// What this has and `other` has not: of a map, the members that differ. None if there is nothing.
    pub fn without(&self, other: Option<&Self>) -> Option<Self> {
        let (Self::Map(members), Some(other)) = (self, other) else {
            return (Some(self) != other).then(|| self.clone());
        };
        let own = |(key, value): &(String, Self)| Some((key.clone(), value.without(other.get(key))?));
        let own: Vec<_> = members.iter().filter_map(own).collect();
        (!own.is_empty()).then_some(Self::Map(own))
    }

    /// Whether `part` reads as this, however it is spelled.
    pub(super) fn matches(&self, part: &Part) -> bool {
        let children = part.children();
        match self {
            Self::Scalar(text, _) => part.layout().is_none() && part.scalar().unwrap_or("") == text,
            Self::List(items) => {
                items.len() == children.len() && items.iter().zip(children).all(|(it, part)| it.matches(part))
            }
            Self::Map(members) => {
                let is_same = |((key, value), part): (&(String, Self), &Part)| {
                    part.name() == Some(key) && value.matches(part)
                };
                members.len() == children.len() && members.iter().zip(children).all(is_same)
            }
        }
    }

    /// This with each scalar's text changed, and spelled anew.
    pub fn map_text(&self, change: &impl Fn(&str) -> String) -> Self {
        match self {
            Self::Scalar(text, _) => change(text).into(),
            Self::List(items) => Self::List(items.iter().map(|item| item.map_text(change)).collect()),
            Self::Map(members) => Self::map(members.iter().map(|(key, it)| (&**key, it.map_text(change)))),
        }
    }

    /// Whether it holds a list or a map, and so reads better on several lines.
    pub(super) fn is_nested(&self) -> bool {
        let is_collection = |value: &Self| !matches!(value, Self::Scalar(..));
        match self {
            Self::Scalar(..) => false,
            Self::List(items) => items.iter().any(is_collection),
            Self::Map(members) => members.iter().any(|(_, value)| is_collection(value)),
        }
    }

    /// `key: value`, or the value alone. With the `newline` that starts its line, nested JSON takes several.
    pub fn spell(&self, key: Option<&str>, syntax: Syntax, newline: Option<&str>) -> String {
        let newline = newline.filter(|_| syntax == Syntax::Json && self.is_nested());
        let inner = newline.map(|newline| format!("{newline}  "));
        let child = |key, value: &Self| value.spell(key, syntax, inner.as_deref());
        let enclose = |open, children: Vec<String>, close| match (newline, &inner) {
            (Some(outer), Some(inner)) => {
                format!("{open}{inner}{}{outer}{close}", children.join(&format!(",{inner}")))
            }
            _ => format!("{open}{}{close}", children.join(", ")),
        };
        let value = match self {
            Self::Scalar(text, spelling) => spelling.clone().unwrap_or_else(|| quoted(text)),
            Self::List(items) => enclose('[', items.iter().map(|item| child(None, item)).collect(), ']'),
            Self::Map(members) => {
                enclose('{', members.iter().map(|(key, it)| child(Some(key), it)).collect(), '}')
            }
        };
        match (key, syntax) {
            (None, _) => value,
            (Some(key), Syntax::Json) => format!("{}: {value}", quoted(key)),
            (Some(key), Syntax::Toml) => format!("{} = {value}", spell_like(key, "")),
            (Some(key), Syntax::Yaml) => format!("{}: {value}", spell_like(key, "")),
        }
    }
}

/// A JSON string, which is also one in TOML and YAML.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}

/// `text` with the quotes that `model` has, or without as it is, where that is safe.
pub fn spell_like(text: &str, model: &str) -> String {
    let is_word = text.starts_with(|it: char| it.is_ascii_alphabetic())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '_' | '-'))
        && !["true", "false", "null", "yes", "no", "on", "off"].contains(&&*text.to_ascii_lowercase());
    match model.chars().next() {
        Some('\'') if !text.contains(|it: char| it == '\'' || it.is_control()) => format!("'{text}'"),
        Some('\'' | '"') => quoted(text),
        _ if is_word => text.to_owned(),
        _ => quoted(text),
    }
}
