//! Wrapping one server's entry, and unwrapping it. Its name, its `env` and its other keys stay.

use std::path::Path;

use super::{
    fields::Fields,
    memory::{Memory, RemoteShape},
    plan::Change,
};
use crate::config::{
    Written,
    invocation::{Invocation, is_rollcall, values_of},
    parse_header, secrets,
};

/// Keys whose work the client does only for a server that it contacts or launches itself.
const CLIENTS_OWN: &[&str] =
    &["oauth", "authProviderType", "headersHelper", "bearer_token_env_var", "env_http_headers", "dev"];

pub struct Wrapper<'a> {
    /// How the file is to name rollcall.
    pub program: &'a str,
    /// Given to `wrap`, since clients keep `XDG_STATE_HOME` from their servers.
    pub state_dir: Option<&'a str>,
    /// The client's key for headers.
    pub headers_key: &'static str,
    pub memory: &'a mut Memory,
}

/// Whether the entry was changed, or why it is left although a change might be expected.
type Outcome = Result<bool, String>;

impl Wrapper<'_> {
    /// Wraps the entry called `name`. `label` tells it from the file's others.
    pub fn wrap(&mut self, label: &str, name: &str, entry: &mut dyn Fields, remote: bool) -> Option<Change> {
        self.change(label, entry, |this, entry| match entry.text("command") {
            Some(command) if is_rollcall(&command) => Ok(this.follow_move(&command, entry)),
            _ if entry.has("args") && entry.list("args").is_none() => Err("its \"args\" is no list".into()),
            Some(command) => this.wrap_command(label, name, command, entry),
            None => this.wrap_url(label, name, entry, remote),
        })
    }

    pub fn unwrap(&mut self, label: &str, entry: &mut dyn Fields) -> Option<Change> {
        self.change(label, entry, |this, entry| {
            let all = entry.list("args").unwrap_or_default();
            match Invocation::of(&entry.text("command").unwrap_or_default(), &all) {
                Some(Invocation::WrapsCommand { command, args, .. }) => {
                    entry.set_text("command", command);
                    entry.drop_front("args", all.len() - args.len());
                    if !this.memory.were_empty.remove(label) && args.is_empty() {
                        entry.remove("args");
                    }
                    Ok(true)
                }
                Some(Invocation::WrapsUrl { flags, url }) => this.unwrap_url(label, url, flags, entry),
                _ => Ok(false),
            }
        })
    }

    fn change(
        &mut self,
        label: &str,
        entry: &mut dyn Fields,
        edit: impl FnOnce(&mut Self, &mut dyn Fields) -> Outcome,
    ) -> Option<Change> {
        let before = written(entry);
        match edit(self, entry) {
            Ok(false) => None,
            Ok(true) => Some(Change::Entry {
                name: label.into(),
                before: before.into(),
                after: written(entry).into(),
            }),
            Err(why) => Some(Change::Left { what: label.into(), why }),
        }
    }

    /// Mends an entry that names a rollcall which is no longer there.
    fn follow_move(&self, command: &str, entry: &mut dyn Fields) -> bool {
        let is_gone = Path::new(command).is_absolute() && !Path::new(command).exists();
        if is_gone {
            entry.set_text("command", self.program);
        }
        is_gone
    }

    fn wrap_command(&mut self, label: &str, name: &str, command: String, entry: &mut dyn Fields) -> Outcome {
        keep_if_clients_own(entry)?;
        let args = entry.list("args");
        let is_one_path = command.contains(['/', '\\']) && Path::new(&command).exists();
        if command.trim().is_empty() || command.contains(' ') && !is_one_path {
            return Err("its \"command\" is no program's name; put the arguments into \"args\"".into());
        }
        if args.is_some_and(|args| args.is_empty()) {
            self.memory.were_empty.insert(label.to_owned());
        }
        self.put_in_front(name, vec!["--".to_owned(), command], entry);
        Ok(true)
    }

    fn wrap_url(&mut self, label: &str, name: &str, entry: &mut dyn Fields, remote: bool) -> Outcome {
        let url = ["httpUrl", "url"].into_iter().find_map(|key| Some((key, entry.text(key)?)));
        let (url_key, url) = url.ok_or("it has neither a \"command\" nor a \"url\"")?;
        if !remote {
            return Err("it is remote, and its login lives in the client (--remote wraps it)".into());
        }
        keep_if_clients_own(entry)?;
        let kind = entry.text("type");
        if entry.has("args") || !url.starts_with("http") && !url.starts_with('$') {
            return Err("it is no plain HTTP server".into());
        }
        let mut args = vec!["--url".to_owned(), url];
        for (header, value) in entry.pairs(self.headers_key) {
            args.extend(["--header".to_owned(), format!("{header}: {value}")]);
        }
        if args.len() > 2 {
            entry.remove(self.headers_key);
        }
        entry.remove(url_key);
        if kind.is_some() {
            entry.set_text("type", "stdio");
        }
        self.put_in_front(name, args, entry);
        self.memory.remotes.insert(label.to_owned(), RemoteShape { url_key: url_key.to_owned(), kind });
        Ok(true)
    }

    fn unwrap_url(&mut self, label: &str, url: &str, flags: &[String], entry: &mut dyn Fields) -> Outcome {
        let shape = self.memory.remotes.remove(label).ok_or("`install` did not write it on this machine")?;
        entry.set_text(&shape.url_key, url);
        if let Some(kind) = &shape.kind {
            entry.set_text("type", kind);
        }
        let headers: Vec<_> = values_of("--header", flags).flat_map(parse_header).collect();
        if !headers.is_empty() {
            entry.set_pairs(self.headers_key, headers);
        }
        entry.remove("command");
        entry.remove("args");
        Ok(true)
    }

    fn put_in_front(&self, name: &str, target: Vec<String>, entry: &mut dyn Fields) {
        let mut args = vec!["wrap".to_owned()];
        if name.starts_with('-') {
            args.push(format!("--name={name}"));
        } else {
            args.extend(["--name".to_owned(), name.to_owned()]);
        }
        if let Some(folder) = self.state_dir {
            args.extend(["--state-dir".to_owned(), folder.to_owned()]);
        }
        args.extend(target);
        entry.set_text("command", self.program);
        entry.prepend("args", &args);
    }
}

fn keep_if_clients_own(entry: &dyn Fields) -> Result<(), String> {
    match CLIENTS_OWN.iter().find(|key| entry.has(key)) {
        Some(key) => Err(format!("its \"{key}\" would no longer work")),
        None => Ok(()),
    }
}

/// The entry's command line or URL. Its secrets are noted, to be masked when it is shown.
fn written(entry: &dyn Fields) -> Written {
    let written = Written {
        command: entry.text("command"),
        args: entry.list("args").unwrap_or_default(),
        url: entry.text("httpUrl").or_else(|| entry.text("url")),
        ..Written::default()
    };
    secrets::note_args(&written.args);
    for (name, value) in entry.pairs("env") {
        secrets::note(&name, &value);
    }
    written
}
