//! A file's text, changed one value at a time. Each change is read back before it counts.

use super::{
    outline::{self, Layout, Part, Shape},
    splice::{self, Source, Splice},
    value::{Value, spell_like},
};
use crate::config::Syntax;

/// The way to a value: keys, and a list's indexes in decimal.
pub type Keys = [String];

/// `keys`, and one step further.
pub fn join(keys: &Keys, step: impl ToString) -> Vec<String> {
    keys.iter().cloned().chain([step.to_string()]).collect()
}

/// A text and its outline. An error says why a change cannot be made, and leaves the text as it was.
#[derive(Clone)]
pub struct Document {
    syntax: Syntax,
    text: String,
    root: Part,
}

impl Document {
    pub fn parse(syntax: Syntax, text: String) -> Result<Self, String> {
        Ok(Self { syntax, root: outline::parse(syntax, &text)?, text })
    }

    pub fn syntax(&self) -> Syntax {
        self.syntax
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn get(&self, keys: &Keys) -> Option<&Part> {
        descend(&self.root, keys)
    }

    /// What the list or map at `keys` holds; nothing if there is none.
    pub fn children(&self, keys: &Keys) -> &[Part] {
        self.get(keys).map_or(&[], Part::children)
    }

    pub fn value(&self, keys: &Keys) -> Option<Value> {
        Some(Value::of(self.get(keys)?, &self.text))
    }

    /// Makes all of `edit`'s changes within the value at `keys`, or none. It is given the way to that value.
    pub fn change<T>(
        &mut self,
        keys: &Keys,
        edit: impl FnOnce(&mut Self, &Keys) -> Result<T, String>,
    ) -> Result<T, String> {
        let span = self.get(keys).ok_or_else(|| refusal(keys))?.span.clone();
        if self.syntax != Syntax::Json {
            let mut draft = self.clone();
            let outcome = edit(&mut draft, keys)?;
            *self = draft;
            return Ok(outcome);
        }
        // A JSON value stands on its own, so only it is read back: `~/.claude.json` has tens of megabytes.
        let lead = self.source().newline_and_indent(span.start);
        let mut draft = Self::parse(Syntax::Json, format!("{lead}{}", &self.text[span.clone()]))?;
        let outcome = edit(&mut draft, &[])?;
        let edited = &draft.text[draft.root.span.clone()];
        self.text.replace_range(span.clone(), edited);
        self.root.move_offsets(&|at| if at >= span.end { at - span.len() + edited.len() } else { at });
        draft.root.move_offsets(&|at| at - lead.len() + span.start);
        let place = keys.iter().try_fold(&mut self.root, |part, step| {
            let index = part.position(step)?;
            part.children_mut().get_mut(index)
        });
        if let Some(part) = place {
            part.shape = draft.root.shape;
        }
        Ok(outcome)
    }

    /// Replaces the value at `keys`, or adds it to its map as the last member.
    pub fn set(&mut self, keys: &Keys, value: &Value) -> Result<(), String> {
        let Some(old) = self.get(keys) else {
            let (key, parent) = keys.split_last().ok_or_else(|| refusal(keys))?;
            return self.insert(parent, self.children(parent).len(), Some(key), value);
        };
        let span = old.span.clone();
        let model = self.text[span.clone()].to_owned();
        // YAML's `key:` has no blank yet for a value to follow.
        let (span, gap) = match (&old.key, &old.shape) {
            (Some(key), Shape::Null) if self.syntax == Syntax::Yaml => {
                (key.span.end..span.end.max(key.span.end + 1), ": ")
            }
            _ => (span, ""),
        };
        self.write(keys, value, |source, value| {
            let spelled = match value {
                Value::Scalar(text, None) if source.syntax == Syntax::Yaml || model.starts_with('\'') => {
                    spell_like(text, &model)
                }
                _ => value.spell(None, source.syntax, None),
            };
            Some(vec![(span.clone(), format!("{gap}{spelled}"))])
        })
    }

    /// Makes `value` the child at `index` of the list at `parent`, or with a `key`, of the map there.
    pub fn insert(
        &mut self,
        parent: &Keys,
        index: usize,
        key: Option<&str>,
        value: &Value,
    ) -> Result<(), String> {
        let keys = key.map_or_else(|| join(parent, index), |key| join(parent, key));
        let part = self.get(parent).filter(|part| part.is_map() == key.is_some()).cloned();
        // A new member would hide one of the same name that `<<` brings.
        let part = part.filter(|part| part.get("<<").is_none()).ok_or_else(|| refusal(parent))?;
        self.write(&keys, value, |source, value| splice::insertion(source, &part, index, key, value))
    }

    pub fn remove(&mut self, keys: &Keys) -> Result<(), String> {
        let (step, parent) = keys.split_last().ok_or_else(|| refusal(keys))?;
        let Some((part, index)) = self.get(parent).and_then(|part| Some((part, part.position(step)?))) else {
            return Ok(());
        };
        let left = part.children().len() - 1;
        let splices = match (&part.key, part.layout()) {
            // A YAML block with nothing in it would be null.
            (Some(key), Some(Layout::Lines)) if left == 0 && self.syntax == Syntax::Yaml => {
                Some(vec![(key.span.end..part.span.end, if part.is_list() { ": []" } else { ": {}" }.into())])
            }
            _ => splice::removal(self.source(), part, index),
        };
        self.apply(keys, splices, |root| descend(root, parent).map_or(0, |it| it.children().len()) == left)
    }

    /// Gives the member at `keys` another key, with the same kind of quotes.
    pub fn rename(&mut self, keys: &Keys, name: &str) -> Result<(), String> {
        let found =
            self.get(keys).and_then(|part| Some((part.key.as_ref()?.span.clone(), keys.split_last()?.1)));
        let ((span, parent), value) = found.zip(self.value(keys)).ok_or_else(|| refusal(keys))?;
        let spelled = spell_like(name, &self.text[span.clone()]);
        let renamed = join(parent, name);
        self.apply(keys, Some(vec![(span, spelled)]), |root| {
            descend(root, &renamed).is_some_and(|part| value.matches(part))
        })
    }

    /// Puts `value` at `keys`. A spelling that does not fit its new place, as YAML's may not, is given up.
    fn write(
        &mut self,
        keys: &Keys,
        value: &Value,
        splices: impl Fn(Source, &Value) -> Option<Vec<Splice>>,
    ) -> Result<(), String> {
        let is_there = |root: &Part| descend(root, keys).is_some_and(|part| value.matches(part));
        self.apply(keys, splices(self.source(), value), is_there)
            .or_else(|_| self.apply(keys, splices(self.source(), &value.map_text(&str::to_owned)), is_there))
    }

    /// Makes the `splices`, if the text then reads as `expected`.
    fn apply(
        &mut self,
        keys: &Keys,
        splices: Option<Vec<Splice>>,
        expected: impl Fn(&Part) -> bool,
    ) -> Result<(), String> {
        if (0..=keys.len()).filter_map(|depth| self.get(&keys[..depth])).any(|part| part.is_shared) {
            return Err("it has a YAML anchor, so other entries would change with it".to_owned());
        }
        let mut splices = splices.ok_or_else(|| refusal(keys))?;
        splices.sort_by_key(|(range, _)| range.start);
        let (mut text, mut done) = (String::new(), 0);
        for (range, new) in &splices {
            text.extend([self.text.get(done..range.start).ok_or_else(|| refusal(keys))?, new]);
            done = range.end;
        }
        text.push_str(self.text.get(done..).ok_or_else(|| refusal(keys))?);
        let edited = Self::parse(self.syntax, text).ok().filter(|edited| expected(&edited.root));
        *self = edited.ok_or_else(|| refusal(keys))?;
        Ok(())
    }

    fn source(&self) -> Source<'_> {
        Source { text: &self.text, syntax: self.syntax }
    }
}

fn descend<'a>(root: &'a Part, keys: &Keys) -> Option<&'a Part> {
    keys.iter().try_fold(root, |part, step| part.get(step))
}

fn refusal(keys: &Keys) -> String {
    let key = keys.iter().rfind(|step| step.parse::<usize>().is_err());
    let what = key.map_or("it".to_owned(), |key| format!("\"{key}\""));
    format!("{what} is written in a form that rollcall cannot change safely")
}
