//! Making a diagnosis's edits in an entry.

use std::env;

use super::{
    document::{Keys, join},
    entry::EntryEditor,
    value::Value,
};
use crate::{
    agents::{Dialect, Syntax},
    config::{Host, invocation::values_of},
    report::{Edit, Field},
};

const MISFIT: &str = "the edit does not fit the entry as it is written";

impl EntryEditor<'_> {
    /// Makes `edit`, behind any wrapper. An [`Edit::Ask`] has been answered, and is an [`Edit::Set`] by now.
    pub fn apply(&mut self, edit: &Edit, dialect: &Dialect, host: &Host) -> Result<(), String> {
        let env = self.env_keys();
        match edit {
            Edit::Set(Field::Word(_), _) | Edit::Replace(Field::Word(_), ..) => self.edit_words(edit),
            Edit::Set(field, value) => self.set_field(field, value),
            Edit::Replace(field, from, to) => {
                let old = self.field(field).filter(|old| old.contains(from)).ok_or(MISFIT)?;
                self.set_field(field, &old.replacen(from, to, 1))
            }
            Edit::Ask { .. } => Err("it needs an answer".to_owned()),
            Edit::RenameVariable(from, to) => {
                self.variable(from).ok_or(MISFIT)?;
                self.document.remove(&join(&env, to))?;
                self.document.rename(&join(&env, from), to)
            }
            Edit::PassVariable(name) => self.pass_variable(name, dialect),
            Edit::PrependPath(folder) => {
                let rest =
                    self.variable("PATH").or_else(|| dialect.reference("PATH")).or_else(|| host.var("PATH"));
                // With an empty second part, this ends in the platform's separator.
                let first = env::join_paths([folder, ""]).map_err(|error| error.to_string())?;
                let path = rest.map_or_else(|| folder.clone(), |rest| format!("{}{rest}", first.display()));
                self.set_in(&env, "PATH", path.into())
            }
            Edit::IntoVariable(at) => {
                let word = self.field(&Field::Word(*at)).ok_or(MISFIT)?;
                let (name, value) = word.split_once('=').ok_or(MISFIT)?;
                self.set_in(&env, name, value.into())?;
                self.edit_words(edit)
            }
            _ => self.edit_words(edit),
        }
    }

    fn edit_words(&mut self, edit: &Edit) -> Result<(), String> {
        let words = self.words()?;
        let (wrapper, own) = words.split_at(Self::inner_start(&words));
        self.set_words(&[wrapper, &edit.apply_to_words(own).ok_or(MISFIT)?].concat())
    }

    /// Has the client hand on a variable of its own environment.
    fn pass_variable(&mut self, name: &str, dialect: &Dialect) -> Result<(), String> {
        if let Some(reference) = dialect.reference(name) {
            return self.set_in(&self.env_keys(), name, reference.into());
        }
        if dialect.syntax != Syntax::Toml {
            return Err(format!("{dialect} cannot hand its own variables to a server"));
        }
        // Codex's `env` would win over what it passes on.
        self.document.remove(&join(&self.env_keys(), name))?;
        let list = self.at("env_vars");
        match self.document.get(&list).map(|names| names.children()) {
            Some(names) if names.iter().any(|it| it.scalar() == Some(name)) => Ok(()),
            Some(names) => self.document.insert(&list, names.len(), None, &name.into()),
            None => self.document.set(&list, &Value::List(vec![name.into()])),
        }
    }

    fn field(&self, field: &Field) -> Option<String> {
        let (map, key) = self.place_of(field)?;
        Some(self.document.get(&join(&map, key))?.scalar()?.to_owned())
    }

    fn set_field(&mut self, field: &Field, value: &str) -> Result<(), String> {
        let mut words = self.words()?;
        if let Field::Header(name) = field
            && self.url_key().is_none()
            && self.place_of(field).is_none()
        {
            words.extend(["--header-env".to_owned(), format!("{name}={}", Self::header_variable(name))]);
            self.set_words(&words)?;
        }
        let (map, key) = self.place_of(field).ok_or(MISFIT)?;
        self.set_in(&map, &key, value.into())
    }

    /// The variable in which a wrapper is given the header `name`.
    pub fn header_variable(name: &str) -> String {
        format!("ROLLCALL_HEADER_{name}")
            .to_ascii_uppercase()
            .replace(|it: char| !it.is_ascii_alphanumeric(), "_")
    }

    /// The list or map that holds `field`, or would, and its key there.
    fn place_of(&self, field: &Field) -> Option<(Vec<String>, String)> {
        let words = self.words().ok()?;
        let in_entry = |key: &str| Some((self.keys.to_vec(), key.to_owned()));
        let in_env = |name: &str| Some((self.env_keys(), name.to_owned()));
        match (field, self.url_key()) {
            (Field::Word(at), _) => self.place_of_word(Self::inner_start(&words) + at),
            (Field::Variable(name), _) => in_env(name),
            (Field::Cwd, _) => in_entry("cwd"),
            (Field::Url, Some(key)) => in_entry(key),
            (Field::Url, None) => match words.iter().position(|word| word == "--url") {
                Some(flag) => self.place_of_word(flag + 1),
                None => in_env(values_of("--url-env", &words).next()?),
            },
            (Field::Header(name), Some(_)) => {
                let headers = self.at(self.headers_key());
                let written =
                    self.pairs(&headers).into_iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
                Some((headers, written.map_or_else(|| name.clone(), |(key, _)| key)))
            }
            (Field::Header(name), None) => {
                let mut passed = values_of("--header-env", &words).filter_map(|it| it.split_once('='));
                in_env(passed.find(|(header, _)| header.eq_ignore_ascii_case(name))?.1)
            }
        }
    }

    fn place_of_word(&self, index: usize) -> Option<(Vec<String>, String)> {
        let command = self.command_keys()?;
        let split = |keys: &Keys| keys.split_last().map(|(key, map)| (map.to_vec(), key.clone()));
        match index.checked_sub(1) {
            _ if self.document.get(&command)?.is_list() => Some((command, index.to_string())),
            Some(index) => Some((self.args_keys(), index.to_string())),
            None => split(&command),
        }
    }
}
