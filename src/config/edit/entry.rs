//! One server's entry, changed in whichever client's spelling it is written.

use std::ops::Range;

use super::{
    document::{Document, Keys, join},
    outline::{Part, Shape},
    value::Value,
};
use crate::config::{
    Syntax,
    invocation::Invocation,
    parse::entry::{COMMAND, ENV, HEADERS, URL},
};

/// An entry within a document.
pub struct EntryEditor<'a> {
    pub document: &'a mut Document,
    pub keys: &'a Keys,
}

impl<'a> EntryEditor<'a> {
    pub fn new(document: &'a mut Document, keys: &'a Keys) -> Self {
        Self { document, keys }
    }

    /// Makes all of `edit`'s changes to the entry at `keys`, or none.
    pub fn change<T>(
        document: &mut Document,
        keys: &Keys,
        edit: impl FnOnce(&mut EntryEditor) -> Result<T, String>,
    ) -> Result<T, String> {
        document.change(keys, |document, keys| edit(&mut EntryEditor::new(document, keys)))
    }

    /// The way to one of the entry's members.
    pub fn at(&self, key: &str) -> Vec<String> {
        join(self.keys, key)
    }

    pub fn get(&self, key: &str) -> Option<&Part> {
        self.document.get(&self.at(key))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.scalar()
    }

    /// The entry's keys, less those whose value is null.
    pub fn names(&self) -> Vec<String> {
        let members = self.document.children(self.keys).iter();
        members.filter(|it| !matches!(it.shape, Shape::Null)).filter_map(Part::name).map(Into::into).collect()
    }

    /// The first of `keys` that the entry has.
    pub fn first_of(&self, keys: &[&'static str]) -> Option<&'static str> {
        keys.iter().copied().find(|key| self.get(key).is_some_and(|it| !matches!(it.shape, Shape::Null)))
    }

    pub fn url_key(&self) -> Option<&'static str> {
        self.first_of(URL)
    }

    pub fn headers_key(&self) -> &'static str {
        let usual = if self.document.syntax() == Syntax::Toml { "http_headers" } else { "headers" };
        self.first_of(HEADERS).unwrap_or(usual)
    }

    /// The way to the program, or to the list that starts with it.
    pub fn command_keys(&self) -> Option<Vec<String>> {
        let keys = self.at(self.first_of(COMMAND)?);
        // Zed once wrote `"command": {"path": …, "args": …, "env": …}`.
        Some(if self.document.get(&keys)?.is_map() { join(&keys, "path") } else { keys })
    }

    pub fn args_keys(&self) -> Vec<String> {
        self.beside_command("args")
    }

    /// The way to the entry's variables, whether or not it has any.
    pub fn env_keys(&self) -> Vec<String> {
        let usual = match self.first_of(COMMAND) {
            Some("cmd") => "envs",
            Some(key) if self.get(key).is_some_and(Part::is_list) => "environment",
            _ => "env",
        };
        self.beside_command(self.first_of(ENV).unwrap_or(usual))
    }

    fn beside_command(&self, key: &str) -> Vec<String> {
        let is_nested = self.get("command").is_some_and(Part::is_map) && self.get(key).is_none();
        if is_nested { join(&self.at("command"), key) } else { self.at(key) }
    }

    /// The names and values in the map at `map`.
    pub fn pairs(&self, map: &Keys) -> Vec<(String, String)> {
        let members = self.document.children(map).iter();
        members.filter_map(|it| Some((it.name()?.to_owned(), it.scalar()?.to_owned()))).collect()
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        Some(self.document.get(&join(&self.env_keys(), name))?.scalar()?.to_owned())
    }

    /// The command line as it is written, with the program first. Empty if the entry has no command.
    pub fn words(&self) -> Result<Vec<String>, String> {
        Ok(self.spelled_words()?.iter().map(|word| word.text().to_owned()).collect())
    }

    /// Where the server's own command line starts among the [`words`](Self::words), behind any wrapper.
    pub fn inner_start(words: &[String]) -> usize {
        match words.split_first().and_then(|(command, args)| Invocation::of(command, args)) {
            Some(Invocation::WrapsCommand { args, .. }) => {
                let start = words.len() - args.len() - 1;
                start + Self::inner_start(&words[start..])
            }
            _ => 0,
        }
    }

    fn spelled_words(&self) -> Result<Vec<Value>, String> {
        let Some(command) = self.command_keys() else { return Ok(Vec::new()) };
        let mut words = Vec::new();
        for (keys, must_be_list) in [(command, false), (self.args_keys(), true)] {
            let Some(part) = self.document.get(&keys) else { continue };
            let key = keys.last().map_or("", String::as_str);
            match self.document.value(&keys) {
                Some(Value::List(items)) if part.children().iter().all(|it| it.scalar().is_some()) => {
                    words.extend(items);
                }
                Some(word) if part.scalar().is_some() && !must_be_list => words.push(word),
                _ => return Err(format!("its \"{key}\" is no list of plain words")),
            }
        }
        Ok(words)
    }

    /// Changes the command line. Words that stay keep their spelling and their comments.
    pub fn set_words(&mut self, words: &[String]) -> Result<(), String> {
        let old = self.spelled_words()?;
        let spelled =
            |word: &String| old.iter().rfind(|old| old.text() == word).cloned().unwrap_or(word.into());
        let command = self.command_keys().ok_or("it has no \"command\"")?;
        let args = self.args_keys();
        let own_words = self.document.get(&command).filter(|it| it.is_list()).map(|it| it.children().len());
        if let Some(count) = own_words {
            let kept_args = old[count..].iter().map(|word| word.text().to_owned()).collect::<Vec<_>>();
            let words =
                words.strip_suffix(&*kept_args).ok_or("it has both a list in \"command\" and \"args\"")?;
            return self.set_list(&command, &old[..count], words, spelled);
        }
        let ((program, words), (old_program, old_words)) =
            words.split_first().zip(old.split_first()).ok_or("it has no \"command\"")?;
        if program != old_program.text() {
            // Unwrapping brings back the word that stands just before those that stay.
            let moved = old_words.len().checked_sub(words.len() + 1).map(|at| &old_words[at]);
            let moved = moved.filter(|word| word.text() == program).cloned();
            self.document.set(&command, &moved.unwrap_or_else(|| program.into()))?;
        }
        let spelled =
            |word: &String| if word == old_program.text() { old_program.clone() } else { spelled(word) };
        match self.document.get(&args) {
            Some(_) => self.set_list(&args, old_words, words, spelled),
            None if words.is_empty() => Ok(()),
            None => self.add_after(&command, "args", &Value::List(words.iter().map(spelled).collect())),
        }
    }

    fn set_list(
        &mut self,
        list: &Keys,
        old: &[Value],
        new: &[String],
        spelled: impl Fn(&String) -> Value,
    ) -> Result<(), String> {
        let (gone, added) = difference(old, new);
        let replaced = gone.len().min(added.len());
        for index in gone.start..gone.start + replaced {
            if old[index].text() != new[index] {
                self.document.set(&join(list, index), &spelled(&new[index]))?;
            }
        }
        let index = gone.start + replaced;
        // Each goes in at one place, the last first, and so they can go out there, the first first.
        for word in new[index..added.end].iter().rev() {
            self.document.insert(list, index, None, &spelled(word))?;
        }
        (index..gone.end).try_for_each(|_| self.document.remove(&join(list, index)))
    }

    /// Adds a member to the map that holds `neighbour`, right after it.
    pub fn add_after(&mut self, neighbour: &Keys, key: &str, value: &Value) -> Result<(), String> {
        let (name, map) = neighbour.split_last().ok_or("it has no place for another key")?;
        let index = self.document.get(map).and_then(|map| map.position(name)).map_or(0, |index| index + 1);
        self.document.insert(map, index, Some(key), value)
    }

    /// Sets a member of the map at `map`, which is made if the entry lacks it.
    pub fn set_in(&mut self, map: &Keys, key: &str, value: Value) -> Result<(), String> {
        match self.document.get(map).map(|part| &part.shape) {
            None | Some(Shape::Null) => self.document.set(map, &Value::map([(key, value)])),
            Some(_) => self.document.set(&join(map, key), &value),
        }
    }
}

/// The ranges of `old` and `new` that differ. Their common end is taken first, since a wrapper stands in front.
fn difference(old: &[Value], new: &[String]) -> (Range<usize>, Range<usize>) {
    let is_same = |(old, new): &(&Value, &String)| old.text() == *new;
    let end = old.iter().rev().zip(new.iter().rev()).take_while(is_same).count();
    let (old, new) = (&old[..old.len() - end], &new[..new.len() - end]);
    let start = old.iter().zip(new).take_while(is_same).count();
    (start..old.len(), start..new.len())
}
