//! Wrapping one server's entry, and unwrapping it. Its name, its `env` and its other keys stay.

use std::path::Path;

use super::{entries::Place, memory::Memory, policy::Policy, program::is_stale, remote};
use crate::config::{
    edit::EntryEditor,
    invocation::{Invocation, is_rollcall, values_of},
};

/// Keys whose work the client does only for a server that it launches itself.
const CLIENTS_OWN: &[&str] = &["dev", "sandboxEnabled", "experimental_environment", "environment_id"];

/// How the entries of one file are wrapped.
pub struct Wrapper<'a> {
    /// How the file is to name rollcall.
    pub program: &'a str,
    pub file: &'a Path,
    /// The root of the project that the file belongs to.
    pub project: Option<&'a Path>,
    /// Given to `wrap`, since clients keep `XDG_STATE_HOME` from their servers.
    pub state_dir: Option<&'a str>,
    pub policy: &'a Policy,
    pub wraps_remotes: bool,
}

impl Wrapper<'_> {
    /// An error says why the entry is left, although a change might be expected.
    pub fn wrap(&self, place: &Place, entry: &mut EntryEditor, memory: &mut Memory) -> Result<(), String> {
        let words = entry.words()?;
        let is_remote =
            words.is_empty() || entry.text("type").is_some_and(|it| it.contains("http") || it == "sse");
        match (words.first(), entry.url_key()) {
            (Some(command), _) if is_rollcall(command) || Invocation::of(command, &words[1..]).is_some() => {
                self.update(place, words, entry, memory)
            }
            (_, Some(_)) if is_remote && !self.wraps_remotes => {
                Err("it is remote, and its login lives in the client (--remote wraps it)".into())
            }
            (_, Some(url_key)) if is_remote => self.wrap_remote(place, url_key, entry, memory),
            (Some(_), _) => self.wrap_command(place, words, entry, memory),
            // An extension's or a built-in server, which only the client knows how to start.
            (None, _) => Ok(()),
        }
    }

    fn wrap_command(
        &self,
        place: &Place,
        words: Vec<String>,
        entry: &mut EntryEditor,
        memory: &mut Memory,
    ) -> Result<(), String> {
        let is_on =
            |key: &&&str| entry.get(key).is_some() && !matches!(entry.text(key), Some("false" | "local"));
        if let Some(key) = CLIENTS_OWN.iter().find(is_on) {
            return Err(format!("its \"{key}\" would no longer work"));
        }
        let command = &words[0];
        let is_one_path = command.contains(['/', '\\']) && Path::new(command).exists();
        if command.trim().is_empty() || command.contains(' ') && !is_one_path {
            return Err("its \"command\" is no program's name; put the arguments into \"args\"".into());
        }
        self.policy.permits_wrapping(&words)?;
        let had_empty_args =
            entry.document.get(&entry.args_keys()).is_some_and(|it| it.children().is_empty());
        entry.set_words(&[self.first_words(place, entry), vec!["--".to_owned()], words].concat())?;
        memory.were_empty.extend(had_empty_args.then(|| place.label()));
        Ok(())
    }

    fn wrap_remote(
        &self,
        place: &Place,
        url_key: &str,
        entry: &mut EntryEditor,
        memory: &mut Memory,
    ) -> Result<(), String> {
        self.policy.permits_wrapping(&[])?;
        let shape = remote::wrap(entry, url_key, self.first_words(place, entry))?;
        memory.remotes.insert(place.label(), shape);
        Ok(())
    }

    /// Brings an entry that already runs rollcall up to date.
    fn update(
        &self,
        place: &Place,
        mut words: Vec<String>,
        entry: &mut EntryEditor,
        memory: &mut Memory,
    ) -> Result<(), String> {
        let flags = match Invocation::of(&words[0], &words[1..]) {
            Some(Invocation::WrapsCommand { flags, command, args }) => {
                if self.policy.permits_wrapping(&[&[command.to_owned()], args].concat()).is_err() {
                    // A rule that names the wrapper itself has been written for it.
                    return if self.policy.names(&words) { Ok(()) } else { unwrap(place, entry, memory) };
                }
                Some(flags.to_vec())
            }
            Some(Invocation::WrapsRemote { flags }) => {
                let has_url_in_arguments = values_of("--url", flags).next().is_some();
                if let Some(shape) = memory.remotes.get(&place.label()).filter(|_| has_url_in_arguments) {
                    let url_key = shape.url_key.clone();
                    remote::unwrap(entry, flags, Some(shape.clone()))?;
                    // What cannot be wrapped safely stays unwrapped, and the next `install` gives the reason.
                    let wrap = |entry: &mut EntryEditor| self.wrap_remote(place, &url_key, entry, memory);
                    return EntryEditor::change(entry.document, entry.keys, wrap).or(Ok(()));
                }
                Some(flags.to_vec())
            }
            _ => None,
        };
        let told = flags.map(|flags| flags.iter().position(|flag| flag.starts_with("--config")));
        let first_flag = words.iter().position(|word| word == "wrap").map_or(0, |at| at + 1);
        // An older rollcall does not know the flag that is added.
        if is_stale(&words[0]) || told == Some(None) {
            words[0] = self.program.to_owned();
        }
        match told {
            Some(None) => {
                words.splice(first_flag..first_flag, ["--config".to_owned(), self.config(entry)]);
            }
            // The entry may have been copied from another file.
            Some(Some(at)) if words[first_flag + at] == "--config" && first_flag + at + 1 < words.len() => {
                words[first_flag + at + 1] = self.config(entry)
            }
            _ => {}
        }
        entry.set_words(&words)
    }

    /// The program and the flags that every wrapper gets.
    fn first_words(&self, place: &Place, entry: &EntryEditor) -> Vec<String> {
        let mut words = vec![self.program.to_owned(), "wrap".to_owned()];
        if place.name.starts_with('-') {
            words.push(format!("--name={}", place.name));
        } else {
            words.extend(["--name".to_owned(), place.name.clone()]);
        }
        words.extend(["--config".to_owned(), self.config(entry)]);
        words.extend(self.state_dir.iter().flat_map(|&folder| ["--state-dir".to_owned(), folder.to_owned()]));
        words
    }

    /// The file, for the wrapper to find its entry in. A project's is named from the project's root, and so
    /// holds for everyone who shares it, unless the wrapper starts outside the project.
    fn config(&self, entry: &EntryEditor) -> String {
        let leaves = |cwd: &str| Path::new(cwd).has_root() || cwd.starts_with('~') || cwd.contains("..");
        let root = self.project.filter(|_| !entry.text("cwd").is_some_and(leaves));
        root.and_then(|root| self.file.strip_prefix(root).ok())
            .unwrap_or(self.file)
            .to_string_lossy()
            .into_owned()
    }
}

pub fn unwrap(place: &Place, entry: &mut EntryEditor, memory: &mut Memory) -> Result<(), String> {
    let words = entry.words().unwrap_or_default();
    match words.split_first().and_then(|(command, args)| Invocation::of(command, args)) {
        Some(Invocation::WrapsCommand { args, .. }) => {
            entry.set_words(&words[words.len() - args.len() - 1..])?;
            if !memory.were_empty.remove(&place.label()) && args.is_empty() {
                entry.document.remove(&entry.args_keys())?;
            }
        }
        Some(Invocation::WrapsRemote { flags }) => {
            remote::unwrap(entry, flags, memory.remotes.get(&place.label()).cloned())?;
            memory.remotes.remove(&place.label());
        }
        _ => {}
    }
    Ok(())
}
