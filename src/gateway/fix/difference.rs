//! What an edit changes in an entry, for a person to read.

use crate::{
    config::{Syntax, edit::Value},
    report::redact::clean,
};

/// One of an entry's members, with its secrets masked.
pub enum Line {
    Removed(String),
    Added(String),
}

/// The members that differ. Of a map such as `env`, only the members that differ are shown.
pub fn between(before: &Value, after: &Value, syntax: Syntax) -> Vec<Line> {
    let keys =
        after.members().iter().chain(before.members().iter().filter(|(key, _)| after.get(key).is_none()));
    let mut lines = Vec::new();
    for (key, _) in keys {
        let (old, new) = (before.get(key), after.get(key));
        let spell = |value: Option<&Value>, other: Option<&Value>| {
            let shown = value?.without(other)?;
            Some(shown.map_text(&|text| clean(text)).spell(Some(&clean(key)), syntax, None))
        };
        lines.extend(spell(old, new).map(Line::Removed));
        lines.extend(spell(new, old).map(Line::Added));
    }
    lines
}
