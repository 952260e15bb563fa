//! A wrapper's own entry in its client's file, which has its options and its place.
//!
//! What the client passed to the wrapper counts first: only the client knows its inputs, and the variables that
//! it keeps from servers. The file adds rollcall's keys, and at a restart whatever has been edited since.

mod find;
mod target;

use std::path::{Path, PathBuf};

use self::target::{Unfilled, remote_with_edits};
use crate::{
    agents::Dialect,
    config::{
        self, ConfigError, ConfigFile, Host, ServerConfig, Target, ToolFilter, Wrapped,
        edit::{Document, EntryEditor},
    },
    report::Cause,
};

/// The keys that say how a server is reached. The client has judged them, and may know more than a wrapper.
const TARGET_KEYS: &[&str] = &["type", "command", "args", "env", "envFile", "cwd", "url", "headers"];
/// A client's other lists are switches in its own interface, which could not bring back a tool hidden here.
const TOOL_LISTS: &[&str] = &["includeTools", "excludeTools", "enabled_tools", "disabled_tools"];

/// Keys that the client leaves to the wrapper, and that may name a secret to be fetched.
const FETCHING_KEYS: &[&str] = &["envFile", "headers", "oauth", "tls"];

/// The entry that started this wrapper.
pub struct OwnEntry {
    path: PathBuf,
    /// The server as the wrapper's command line and environment give it.
    given: ServerConfig,
    at_start: Reading,
    /// The wrapper was not told the file, and found it in a project that the user has not confirmed.
    is_guess: bool,
}

/// The entry at one moment.
struct Reading {
    server: ServerConfig,
    /// The keys that it has.
    names: Vec<String>,
    unfilled: Unfilled,
    dialect: &'static Dialect,
}

impl OwnEntry {
    /// The server that `rollcall ARGS` is to start with, and its entry if that is found. It may block.
    pub fn open(
        name: &str,
        wrapped: Wrapped,
        args: &[String],
        config: Option<&Path>,
        host: &Host,
    ) -> (ServerConfig, Option<Self>) {
        let (told, missed) = match config.map(|config| find::in_config(config, name, args, host)).transpose()
        {
            Ok(found) => (found, None),
            Err(why) => (None, Some(why)),
        };
        let found = told.or_else(|| find::anywhere(name, args, host)).and_then(|found| {
            let fetches = |names: &[String], unfilled: &Unfilled| {
                let has_secrets = names.iter().any(|it| FETCHING_KEYS.contains(&&**it));
                !found.is_guess && (has_secrets || !unfilled.garbled(host).is_empty())
            };
            Some((Reading::of(&found.file, &found.keys, host, fetches)?, found.file.absolute, found.is_guess))
        });
        let Some((at_start, path, is_guess)) = found else {
            let mut server = ServerConfig::wrapped(name, wrapped, &[]);
            server
                .warnings
                .extend(missed.map(|why| format!("{why}; so its entry's keys and pins do not apply")));
            return (server, None);
        };
        let own_env = if is_guess { &[][..] } else { &at_start.server.written.env };
        let entry = Self { given: ServerConfig::wrapped(name, wrapped, own_env), path, at_start, is_guess };
        (entry.combined(&entry.at_start, false, host), Some(entry))
    }

    /// The server as the file has it by now. An error says why only the client can put that in force.
    pub fn reread(&self, host: &Host) -> Result<ServerConfig, ConfigError> {
        let (before, client) = (&self.at_start.server, self.at_start.dialect);
        let reconnect = |why: &str| {
            ConfigError::new(&self.path, None, format!("{why}; reconnect {} in {client}", self.given.name))
        };
        let file = ConfigFile::read(&self.path, host)?;
        let now = Reading::of(&file, &before.origin.keys, host, |_, _| !self.is_guess)
            .ok_or_else(|| reconnect("the entry is gone"))?;
        let is_launched = |server: &ServerConfig| server.written.command.is_some();
        if let Some(variable) =
            now.server.unset_variables.iter().find(|it| !before.unset_variables.contains(it))
        {
            return Err(reconnect(&format!(
                "the edited entry needs {variable}, which this wrapper was not given"
            )));
        }
        let is_edited = match (&before.target, &now.server.target) {
            (Ok(before), Ok(now)) => before != now,
            _ => before.written != now.server.written || now.names != self.at_start.names,
        };
        let can_follow = !self.is_guess && is_launched(before) == is_launched(&now.server);
        if is_edited && now.own_fault().is_none() && !(can_follow && now.server.target.is_ok()) {
            return Err(reconnect(
                now.server.target.as_ref().map_or_else(|it| &*it.message, |_| "the entry was edited"),
            ));
        }
        Ok(self.combined(&now, true, host))
    }

    fn combined(&self, reading: &Reading, is_restart: bool, host: &Host) -> ServerConfig {
        let Reading { server: entry, unfilled, dialect, .. } = reading;
        let has = |key: &str| reading.names.iter().any(|name| name == key);
        let mut options = entry.options.clone();
        if !TOOL_LISTS.iter().any(|key| has(key)) {
            options.tools = ToolFilter::default();
        }
        // The client keeps to its own timeouts, and may start them anew at each sign of progress.
        options.connect_timeout = options.connect_timeout.filter(|_| has("connectTimeout"));
        options.list_timeout = options.list_timeout.filter(|_| has("listTimeout"));
        options.call_timeout = options.call_timeout.filter(|_| has("callTimeout"));
        let before = self.at_start.server.target.as_ref().ok();
        let target = match (self.given.target.clone(), &entry.target) {
            _ if reading.own_fault().is_some() => entry.target.clone(),
            (given, _) if self.is_guess => given,
            (Ok(Target::Process(given)), Ok(Target::Process(now))) => {
                let mut launch = match is_restart {
                    true => unfilled.after_edit(given, now, &self.at_start.unfilled, host),
                    false => unfilled.at_start(given, now, host),
                };
                let has_moved = matches!(before, Some(Target::Process(before)) if before.cwd != now.cwd);
                if has_moved || has("cwd") && dialect.ignores.contains(&"cwd") {
                    launch.cwd.clone_from(&now.cwd);
                }
                Ok(Target::Process(launch))
            }
            (Ok(Target::Remote(given)), Ok(Target::Remote(now))) => {
                let before = if let Some(Target::Remote(before)) = before { before } else { now };
                Ok(Target::Remote(remote_with_edits(given, before, now)))
            }
            (Err(_), Ok(now)) if is_restart => Ok(now.clone()),
            (given, _) => given,
        };
        // A client that reads such a switch and starts the wrapper all the same has been told to.
        let enabled = entry.enabled || !dialect.ignores.contains(&"disabled");
        // Variables that look unset from here may well be set in the client.
        let has_true_warnings = entry.unset_variables.is_empty() && enabled == entry.enabled;
        ServerConfig {
            target,
            options,
            enabled,
            origin: entry.origin.clone(),
            warnings: if has_true_warnings { entry.warnings.clone() } else { Vec::new() },
            ..self.given.clone()
        }
    }
}

impl Reading {
    /// `fetches` tells from the entry as written whether its pipes may be read and its commands run.
    fn of(
        file: &ConfigFile,
        keys: &[String],
        host: &Host,
        fetches: impl Fn(&[String], &Unfilled) -> bool,
    ) -> Option<Self> {
        let mut document = Document::parse(file.dialect.syntax, file.text.clone()).ok()?;
        let entry = EntryEditor::new(&mut document, keys);
        let (names, unfilled) = (entry.names(), Unfilled::of(&entry));
        let read = if fetches(&names, &unfilled) { config::read_entry } else { config::peek_entry };
        Some(Self { server: read(file, keys, host)?, names, unfilled, dialect: file.dialect })
    }

    /// The key of rollcall's that has a bad value. A filter that cannot be read must not let every tool through.
    fn own_fault(&self) -> Option<&String> {
        let failure = self.server.target.as_ref().err().filter(|it| it.cause == Cause::ConfigInvalid)?;
        let is_named = |key: &&String| failure.message.starts_with(&format!("\"{key}\""));
        self.names.iter().filter(|key| !TARGET_KEYS.contains(&key.as_str())).find(is_named)
    }
}
