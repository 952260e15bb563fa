//! An entry's file, and edited copies of it that are not written yet.

use std::{fs, io};

use super::{
    Attempt, Mended, Operator,
    difference::{self, Line},
    secret::{self, SecretFile},
};
use crate::{
    agents::{Dialect, Form},
    config::{
        self, ConfigFile, Host, ServerConfig,
        edit::{Document, EntryEditor, UserFile, Value},
        invocation::is_rollcall,
        secrets,
    },
    os::files::Replaced,
    report::{Edit, Field, redact::register_secret},
};

/// How often the edit is made anew because another program has saved the file in the meantime.
const WRITE_ATTEMPTS: usize = 20;

/// The file that holds one server's entry.
pub struct EntryFile<'a> {
    file: UserFile,
    keys: &'a [String],
    dialect: &'static Dialect,
    host: &'a Host,
    is_wrapped: bool,
    /// It is one of a client's files for this user, and so no project's.
    is_users: bool,
}

/// The file after some edits.
#[derive(Clone)]
pub struct Draft {
    document: Document,
    entry: Option<Value>,
    /// With the user's answers in them.
    edits: Vec<Edit>,
    stored: Vec<SecretFile>,
    /// Secrets that the entry takes from the client's environment, by their variables.
    exported: Vec<(String, String)>,
}

impl Draft {
    /// Equal for drafts that would run the same.
    pub fn fingerprint(&self) -> (Option<Value>, Vec<(String, String)>) {
        (self.entry.clone(), self.exported.clone())
    }
}

impl<'a> EntryFile<'a> {
    pub fn open(server: &'a ServerConfig, host: &'a Host) -> Result<Self, String> {
        let (path, _) = server.origin.place.as_ref().ok_or("it stands in no file")?;
        let mut file = UserFile::read(path, host).map_err(|error| error.to_string())?;
        file.check_writable().map_err(|error| error.to_string())?;
        let (keys, dialect) = (&server.origin.keys, Dialect::at(&host.cwd.join(path), host));
        let words = EntryEditor::new(&mut file.document, keys).words().unwrap_or_default();
        let is_this = |other| fs::canonicalize(other).is_ok_and(|it| fs::canonicalize(path).ok() == Some(it));
        let is_users = dialect.user_files(host).into_iter().chain(dialect.profile_files(host)).any(is_this);
        Ok(Self {
            file,
            keys,
            dialect,
            host,
            is_users,
            is_wrapped: words.first().is_some_and(|it| is_rollcall(it)),
        })
    }

    pub fn unedited(&self) -> Draft {
        let document = self.file.document.clone();
        Draft {
            entry: document.value(self.keys),
            document,
            edits: Vec::new(),
            stored: Vec::new(),
            exported: Vec::new(),
        }
    }

    /// `base` after `remedy`. None if the remedy needs an answer that the operator does not give.
    pub fn edited(
        &self,
        base: &Draft,
        remedy: &[Edit],
        operator: &mut impl Operator,
    ) -> Result<Option<Draft>, String> {
        let mut draft = base.clone();
        for edit in remedy {
            let edit = match edit {
                Edit::Ask { field, secret } => match operator.answer(field, *secret) {
                    Some(answer) if *secret => self.placing_secret(field, answer, &mut draft)?,
                    Some(answer) => Edit::Set(field.clone(), answer),
                    None => return Ok(None),
                },
                edit => edit.clone(),
            };
            self.apply(std::slice::from_ref(&edit), &mut draft.document)?;
            draft.edits.push(edit);
        }
        // An edit can show that a value is a secret, by giving it a secret's name.
        let entry = EntryEditor::new(&mut draft.document, self.keys);
        secrets::note_args(&entry.words().unwrap_or_default());
        for (name, value) in entry.pairs(&entry.env_keys()) {
            secrets::note_own(&name, &value);
        }
        draft.entry = draft.document.value(self.keys);
        Ok(Some(draft))
    }

    /// The edit that gives `field` a secret. A project's file gets only a reference to it.
    fn placing_secret(&self, field: &Field, answer: String, draft: &mut Draft) -> Result<Edit, String> {
        register_secret(&answer);
        let set = |value: &str| Edit::Set(field.clone(), value.to_owned());
        if self.is_users {
            return Ok(set(&answer));
        }
        let variable = secret::variable_for(field, self.keys.last().map_or("", String::as_str));
        // An editor takes `${file:…}` for its own variable `${file}`, before a wrapper can see it.
        if self.dialect.is_generic() || self.is_wrapped && !self.dialect.variables.contains(&Form::Editor) {
            let stored = SecretFile::new(&variable, answer).map_err(|error| error.to_string())?;
            let edit = set(&stored.reference(self.host));
            draft.stored.push(stored);
            return Ok(edit);
        }
        let edit = match (field, self.dialect.reference(&variable)) {
            (Field::Variable(_), _) => Edit::PassVariable(variable.clone()),
            (_, Some(reference)) => set(&reference),
            (_, None) => {
                return Err(format!("{} has no way to keep this secret out of the file", self.dialect));
            }
        };
        draft.exported.push((variable, answer));
        Ok(edit)
    }

    pub fn difference(&self, draft: &Draft) -> Vec<Line> {
        let both = self.file.document.value(self.keys).zip(draft.entry.as_ref());
        both.map(|(before, after)| difference::between(&before, after, self.dialect.syntax))
            .unwrap_or_default()
    }

    /// The server as its client would read it from the draft.
    pub fn server(&self, draft: &Draft) -> io::Result<ServerConfig> {
        let mut host = self.host.clone();
        host.env.extend(draft.exported.iter().map(|(name, value)| (name.into(), value.into())));
        let file = ConfigFile::parse(&self.file.path, draft.document.text().to_owned(), &host)
            .map_err(io::Error::other)?;
        // Until the edit is written, its secrets are on disk only while they are read.
        draft.stored.iter().try_for_each(SecretFile::save)?;
        let server = config::read_entry(&file, self.keys, &host);
        draft.stored.iter().try_for_each(SecretFile::remove)?;
        server.ok_or_else(|| io::Error::other("the edited entry cannot be read"))
    }

    /// Makes the draft's edits in the file as it is by now, provided that the entry is the one that was tried.
    pub fn write(&self, draft: Draft, attempt: Attempt) -> Result<Mended, String> {
        let path = &self.file.path;
        for _ in 0..WRITE_ATTEMPTS {
            let mut now = UserFile::read(path, self.host).map_err(|error| error.to_string())?;
            let plain = |document: &Document| document.value(self.keys).map(|it| it.map_text(&str::to_owned));
            if plain(&now.document) != plain(&self.file.document) {
                return Err(format!(
                    "its entry in {} was edited meanwhile, so nothing was written",
                    path.display()
                ));
            }
            self.apply(&draft.edits, &mut now.document)?;
            draft.stored.iter().try_for_each(SecretFile::save).map_err(|error| error.to_string())?;
            if now.replace(Some(now.document.text()), self.host).map_err(|error| error.to_string())?
                == Replaced::Yes
            {
                let to_export = draft.exported.into_iter().map(|(variable, _)| variable).collect();
                return Ok(Mended { attempt, file: path.clone(), is_wrapped: self.is_wrapped, to_export });
            }
        }
        Err(format!("another program keeps saving {}; close it, and try again", path.display()))
    }

    fn apply(&self, edits: &[Edit], document: &mut Document) -> Result<(), String> {
        EntryEditor::change(document, self.keys, |entry| {
            edits.iter().try_for_each(|edit| entry.apply(edit, self.dialect, self.host))
        })
    }
}
