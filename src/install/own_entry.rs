//! A wrapper's own entry in its client's file, which has its options and its place.
//!
//! What the client passed to the wrapper counts first: only the client knows its inputs, and the variables that
//! it keeps from servers. The file adds rollcall's keys, and at a restart whatever has been edited since.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::entries::places;
use crate::{
    agents::{AGENTS, Dialect},
    config::{
        self, ConfigError, ConfigFile, Host, Launch, Remote, ServerConfig, Target, ToolFilter,
        edit::{Document, EntryEditor},
        invocation::{Invocation, values_of},
        secrets, trust,
    },
    report::Cause,
};

/// The keys that say how a server is reached. The client has judged them, and may know more than a wrapper.
const TARGET_KEYS: &[&str] = &["type", "command", "args", "env", "envFile", "cwd", "url", "headers"];
/// A client's other lists are switches in its own interface, which could not bring back a tool hidden here.
const TOOL_LISTS: &[&str] = &["includeTools", "excludeTools", "enabled_tools", "disabled_tools"];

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
    dialect: &'static Dialect,
}

impl OwnEntry {
    /// Looks in `config` for the entry that runs `rollcall ARGS`, and failing that, in every client's files.
    pub fn find(given: &ServerConfig, args: &[String], config: Option<&Path>, host: &Host) -> Option<Self> {
        let told = config.into_iter().flat_map(|config| host.cwd.ancestors().map(move |it| it.join(config)));
        let mut told: Vec<_> = told.filter(|path| path.is_file()).collect();
        told.dedup();
        let dialects = || AGENTS.iter().map(|agent| &agent.dialect);
        let users = dialects().flat_map(|dialect| dialect.user_files(host));
        let projects =
            host.project_folders().flat_map(|root| dialects().flat_map(|it| it.project_files(root)));

        let best = |paths: &mut dyn Iterator<Item = (PathBuf, bool)>, must_match: bool| {
            let found = paths.filter_map(|(path, is_project)| {
                let file = ConfigFile::read(&path, host).ok().filter(|file| file.text.contains("wrap"))?;
                let (fit, keys) = best_entry(&file, &given.name, args, host)?;
                (fit.has_same_words || !must_match).then_some((fit, file, keys, is_project))
            });
            // Of equals, the first.
            found.min_by_key(|(fit, ..)| std::cmp::Reverse(*fit))
        };
        let mut anywhere = users.map(|path| (path, false)).chain(projects.map(|path| (path, true)));
        let (_, file, keys, is_project) = best(&mut told.into_iter().map(|path| (path, false)), false)
            .or_else(|| best(&mut anywhere, true))?;
        Some(Self {
            at_start: Reading::of(&file, &keys, host)?,
            is_guess: is_project && !trust::is_trusted(&file),
            path: file.absolute,
            given: given.clone(),
        })
    }

    /// The server to start with.
    pub fn server(&self) -> ServerConfig {
        self.combined(&self.at_start, false)
    }

    /// The server as the file has it by now. An error says why only the client can put that in force.
    pub fn reread(&self, host: &Host) -> Result<ServerConfig, ConfigError> {
        let (before, client) = (&self.at_start.server, self.at_start.dialect);
        let reconnect = |why: &str| {
            ConfigError::new(&self.path, None, format!("{why}; reconnect {} in {client}", self.given.name))
        };
        let file = ConfigFile::read(&self.path, host)?;
        let now =
            Reading::of(&file, &before.origin.keys, host).ok_or_else(|| reconnect("the entry is gone"))?;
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
            return Err(reconnect("only its client can put the edited entry in force"));
        }
        Ok(self.combined(&now, true))
    }

    fn combined(&self, reading: &Reading, is_restart: bool) -> ServerConfig {
        let Reading { server: entry, dialect, .. } = reading;
        let has = |key: &str| reading.names.iter().any(|name| name == key);
        let mut options = entry.options.clone();
        if !TOOL_LISTS.iter().any(|key| has(key)) {
            options.tools = ToolFilter::default();
        }
        // The client keeps its own time, and may start it anew at each sign of progress.
        if !has("callTimeout") {
            let clients =
                options.call_timeout.take().filter(|_| dialect.timeout.is_some_and(|it| it.covers_start));
            options.connect_timeout = clients.filter(|_| !has("connectTimeout")).or(options.connect_timeout);
            options.list_timeout = clients.filter(|_| !has("listTimeout")).or(options.list_timeout);
        }
        let before = self.at_start.server.target.as_ref().ok();
        let target = match (self.given.target.clone(), &entry.target) {
            (given, _) if self.is_guess => given,
            _ if reading.own_fault().is_some() => entry.target.clone(),
            (Ok(Target::Process(given)), Ok(Target::Process(now))) => {
                let before = if let Some(Target::Process(before)) = before { before } else { now };
                let mut launch = launch_with_edits(given, before, now, &entry.written.env, is_restart);
                if has("cwd") && dialect.ignores.contains(&"cwd") {
                    launch.cwd.clone_from(&now.cwd);
                }
                Ok(Target::Process(launch))
            }
            (Ok(Target::Remote(given)), Ok(Target::Remote(now))) => {
                let before = if let Some(Target::Remote(before)) = before { before } else { now };
                Ok(Target::Remote(remote_with_edits(given, before, now)))
            }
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
    fn of(file: &ConfigFile, keys: &[String], host: &Host) -> Option<Self> {
        let mut document = Document::parse(file.dialect.syntax, file.text.clone()).ok()?;
        let names = EntryEditor::new(&mut document, keys).names();
        Some(Self { server: config::read_entry(file, keys, host)?, names, dialect: file.dialect })
    }

    /// The key of rollcall's that has a bad value. A filter that cannot be read must not let every tool through.
    fn own_fault(&self) -> Option<&String> {
        let failure = self.server.target.as_ref().err().filter(|it| it.cause == Cause::ConfigInvalid)?;
        let is_named = |key: &&String| failure.message.starts_with(&format!("\"{key}\""));
        self.names.iter().filter(|key| !TARGET_KEYS.contains(&key.as_str())).find(is_named)
    }
}

/// How well an entry fits this process, the weightiest sign first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    has_same_words: bool,
    /// Its variables that this process has as they are written, less those that it has not.
    variables: isize,
    is_for_this_project: bool,
    is_under_own_name: bool,
}

/// The keys of the wrapper called `name` in `file` that is most like this one.
fn best_entry(file: &ConfigFile, name: &str, args: &[String], host: &Host) -> Option<(Fit, Vec<String>)> {
    let mut document = Document::parse(file.dialect.syntax, file.text.clone()).ok()?;
    let may_give = |written: &str, given: &str| written == given || written.contains(['$', '{', '~']);
    let mut best = None;
    for place in places(&document, &file.absolute, file.dialect) {
        let entry = EntryEditor::new(&mut document, &place.keys);
        let words = entry.words().unwrap_or_default();
        let Some((command, written)) = words.split_first() else { continue };
        let flags = Invocation::of(command, written).map_or(&[][..], |invocation| invocation.wrapper_flags());
        if values_of("--name", flags).next() != Some(name) {
            continue;
        }
        let is_given =
            |(name, value): &(String, String)| host.var(name).is_some_and(|it| may_give(value, &it));
        let fit = Fit {
            has_same_words: written.len() == args.len()
                && written.iter().zip(args).all(|(it, arg)| may_give(it, arg)),
            variables: entry
                .pairs(&entry.env_keys())
                .iter()
                .map(|it| if is_given(it) { 1 } else { -1 })
                .sum(),
            is_for_this_project: place
                .project
                .as_ref()
                .is_some_and(|root| host.project_folders().any(|it| it == root)),
            is_under_own_name: place.name == name,
        };
        let is_for_another = place.project.is_some() && !fit.is_for_this_project;
        // Another project's entry counts only if no other is as like.
        let rank = (fit.has_same_words, !is_for_another, fit);
        if best.as_ref().is_none_or(|(best, _)| rank > *best) {
            best = Some((rank, place.keys));
        }
    }
    best.map(|((.., fit), keys)| (fit, keys))
}

/// `given`, with what the entry sets and the client did not pass on, and with the edits from `before` to `now`.
fn launch_with_edits(
    mut given: Launch,
    before: &Launch,
    now: &Launch,
    in_env: &[String],
    is_restart: bool,
) -> Launch {
    let words = |launch: &Launch| [std::slice::from_ref(&launch.command), &launch.args].concat();
    if is_restart {
        // A word that has not been edited stays as the client filled it in.
        let filled: Vec<_> = words(before).into_iter().zip(words(&given)).collect();
        let is_aligned = before.args.len() == given.args.len();
        let fill = |word: &String| {
            filled
                .iter()
                .find(|(before, _)| is_aligned && before == word)
                .map_or(word, |(_, given)| given)
                .clone()
        };
        (given.command, given.args) = (fill(&now.command), now.args.iter().map(fill).collect());
    }
    if before.cwd != now.cwd {
        given.cwd.clone_from(&now.cwd);
    }
    for gone in before.own_env.iter().filter(|name| !now.own_env.contains(name)) {
        given.env.remove(OsStr::new(gone));
    }
    for name in &now.own_env {
        let key = OsStr::new(name);
        let is_clients =
            in_env.contains(name) && before.env.get(key) == now.env.get(key) && before.own_env.contains(name);
        if let Some(value) = now.env.get(key).filter(|_| !is_clients || !given.env.contains_key(key)) {
            given.env.insert(key.to_owned(), value.clone());
        }
    }
    given.own_env = now
        .own_env
        .iter()
        .chain(in_env)
        .filter(|it| given.env.contains_key(OsStr::new(it)))
        .cloned()
        .collect();
    given.own_env.sort();
    given.own_env.dedup();
    for name in &given.own_env {
        secrets::note_own(name, &given.env[OsStr::new(name)].to_string_lossy());
    }
    given
}

/// `now`, with what has not been edited since `before` as the client filled it in.
fn remote_with_edits(given: Remote, before: &Remote, now: &Remote) -> Remote {
    let mut remote = now.clone();
    if before.url == now.url {
        remote.url = given.url;
    }
    for (name, value) in &given.headers {
        if before.headers.get(name) == now.headers.get(name) {
            remote.headers.insert(name, value.clone());
        }
    }
    remote
}
