//! The servers and settings of one file, as its client sees them.

use std::{fs, path::Path};

use super::{layers, policy::Address, source::Source, switches::Switches, variables};
use crate::{
    agents::GENERIC,
    config::{
        fetch::{self, Fetcher},
        invocation::Invocation,
        lock::{self, Lock},
        model::{ConfigError, Embeddings, LINEAGE, Launch, Origin, ServerConfig, Target},
        parse::{
            entry::{Entry, WEBSOCKET},
            fields::{FieldReader, Remarks},
            locate::{Located, Slot, current_project, locate},
            options,
            tree::{Flaw, Node},
        },
        resolve::{
            scope::Scope,
            secrets,
            target::{failure, invalid, resolve},
        },
    },
    report::{Cause, Failure},
};

/// Reads the entries of one file.
pub struct EntryReader {
    pub source: Source,
    switches: Switches,
    lock: Option<Lock>,
    /// How many servers the file has.
    pub count: usize,
    /// Oddities of the file, and of the other files that bear on it.
    pub warnings: Vec<String>,
}

impl EntryReader {
    /// Reads the client's other files that add to the entries or switch them off.
    pub fn new(mut source: Source) -> Result<Self, ConfigError> {
        let unmerged = layers::merge(&mut source.file, &source.host);
        let unread_variables = variables::add(&mut source);
        let file = &source.file;
        let Located { slots, warnings } =
            locate(file, &source.host, source.is_named()).map_err(|flaw| file.error(flaw))?;
        let mut warnings = Vec::from_iter(warnings.into_iter().map(|flaw| file.warning(flaw)));
        let (count, mut switches) = (slots.len(), Switches::default());
        if count > 0 {
            switches = Switches::of(&source);
            warnings.extend(file.refused_by_client().map(|flaw| file.warning(flaw)));
            warnings.extend(unmerged.iter().map(|error| format!("{error}; no entry inherits from it")));
            warnings.extend(unread_variables);
            warnings.append(&mut switches.warnings);
        }
        // Text that a program has handed over stands in no folder.
        let lock = (count > 0 && source.is_trusted() && file.absolute.exists())
            .then(|| Lock::beside(&file.path))
            .flatten();
        Ok(Self { source, switches, lock, count, warnings })
    }

    pub fn slots(&self) -> Vec<Slot<'_>> {
        let Source { file, host, .. } = &self.source;
        // `new` has returned the error, if there is one.
        locate(file, host, self.source.is_named()).unwrap_or_default().slots
    }

    pub fn read(&self, slot: &Slot, fetcher: &Fetcher) -> ServerConfig {
        let Source { file, name_prefix, .. } = &self.source;
        let (name, mut remarks) = (format!("{name_prefix}{}", slot.name), Remarks::default());
        let entry = Entry::read(slot.node, file.dialect, &mut remarks);
        secrets::note_entry(&entry);
        let mut options = options::read(slot.node, file, self.switches.tools_off(&name), &mut remarks);
        options::read_wrapper_flags(&entry.wrapper_flags, &mut options);
        options.pins = self.lock.as_ref().map(|lock| lock.pins(&lock::key(&slot.name, &slot.keys)));
        if slot.name.trim().is_empty() {
            remarks.fail(slot.node.flaw("the server's name is empty"));
        }
        let patience = options.connect_timeout.unwrap_or(fetch::PATIENCE);
        let scope = Scope { patience, workspace: self.workspace(slot), ..self.scope(fetcher) };
        let off = self.off(&name, &entry, &scope);
        let enabled = is_enabled(slot.node, &mut remarks) && off.is_none();

        let origin = Origin { keys: slot.keys.clone(), ..self.origin(slot.node.at) };
        let mut server = match self.obstacle(slot, remarks.fault, &origin) {
            Some(failure) => ServerConfig::new(name, origin, Err(failure)),
            None if enabled => resolve(name, origin, &entry, file.dialect, &scope),
            // For a server that is off no command is run, and nobody needs to hear of its variables.
            None => {
                let scope = Scope { fetcher: &Fetcher::new(true), ..scope };
                let ServerConfig { name, origin, target, .. } =
                    resolve(name, origin, &entry, file.dialect, &scope);
                ServerConfig::new(name, origin, target)
            }
        };
        (server.enabled, server.written) = (enabled, entry.written());
        server.warnings.splice(0..0, remarks.warnings.into_iter().chain(off));
        if self.source.is_trusted() {
            (server.options, server.named_variables) = (options, entry.named_variables(file.dialect));
        }
        self.end_loop(&mut server);
        server
    }

    /// The search's endpoint and the variables that it names, or a warning: the search works without it.
    pub fn embeddings(&self, node: &Node, fetcher: &Fetcher) -> Result<(Embeddings, Vec<String>), String> {
        let mut reader = FieldReader { node, remarks: &mut Remarks::default() };
        let entry = Entry {
            url: reader.text(&["url"]),
            headers: reader.filled_map(&["headers"]),
            ..Entry::default()
        };
        let model = reader.text(&["model"]).unwrap_or_default();
        secrets::note_entry(&entry);
        let reason =
            match resolve(String::new(), self.origin(node.at), &entry, &GENERIC, &self.scope(fetcher)).target
            {
                Ok(Target::Remote(remote)) => {
                    return Ok((
                        Embeddings { url: remote.url, model, headers: remote.headers },
                        entry.named_variables(&GENERIC),
                    ));
                }
                other => other.err().map(|failure| failure.message).unwrap_or_default(),
            };
        Err(self
            .source
            .file
            .warning(node.flaw(format!("{reason}, so the search does without \"embeddings\""))))
    }

    pub fn scope<'a>(&'a self, fetcher: &'a Fetcher) -> Scope<'a> {
        let Source { file, host, .. } = &self.source;
        let inputs =
            [&["inputs"][..], &["mcp", "inputs"]].iter().find_map(|it| file.root.descend(it)?.list());
        Scope {
            folder: file.folder(),
            workspace: self.source.workspace(),
            inputs: inputs.unwrap_or_default(),
            ..Scope::here(host, fetcher)
        }
    }

    fn workspace<'a>(&'a self, slot: &Slot<'a>) -> &'a Path {
        let Source { file, host, .. } = &self.source;
        let Some(project) = slot.project else { return self.source.workspace() };
        // A worktree has its repository's servers, and starts them in itself.
        let is_current = current_project(&file.root, host).is_some_and(|(current, _)| current == project);
        host.repository().filter(|_| is_current && !host.cwd.starts_with(project)).unwrap_or(project)
    }

    /// Why the client's lists keep the server off.
    fn off(&self, name: &str, entry: &Entry, scope: &Scope) -> Option<String> {
        let expand = |text: &String| scope.expand(text, self.source.file.dialect.variables);
        let server = match &entry.url {
            Some(url) => Address::Url(expand(url)),
            None => Address::Command(entry.command.iter().chain(&entry.args).map(expand).collect()),
        };
        let wrapper =
            (!entry.wrapper.is_empty()).then(|| Address::Command(entry.wrapper.iter().map(expand).collect()));
        self.switches.off(name, &server, wrapper.as_ref())
    }

    /// Why the entry is not resolved, so that no file or command of it is touched.
    fn obstacle(&self, slot: &Slot, fault: Option<Flaw>, origin: &Origin) -> Option<Failure> {
        let file = &self.source.file;
        if !self.source.is_trusted() {
            let message =
                format!("{} was found in the project, and has not been confirmed", file.path.display());
            let hint = format!(
                "read it, then run `rollcall open` at a terminal, or name the file in the command ({origin})"
            );
            return Some(failure(Cause::NotTrusted, message, hint));
        }
        if let Some(unseen) = &slot.unseen {
            let hint = format!("move this server to where {} reads it ({origin})", file.dialect);
            return Some(failure(Cause::ConfigInvalid, unseen.clone(), hint));
        }
        let flaw = fault?;
        if flaw.message == WEBSOCKET {
            let hint = "let the client connect to it directly, or give the URL of its HTTP endpoint";
            return Some(failure(Cause::ConfigInvalid, flaw.message, format!("{hint} ({origin})")));
        }
        Some(invalid(flaw.message, &self.origin(flaw.at)))
    }

    fn origin(&self, at: usize) -> Origin {
        let file = &self.source.file;
        Origin { client: (!self.source.is_named()).then(|| file.dialect.name.to_owned()), ..file.origin(at) }
    }

    /// Switches off an entry that would start a gateway that starts the same entry again.
    fn end_loop(&self, server: &mut ServerConfig) {
        let Ok(Target::Process(launch)) = &mut server.target else { return };
        // The mark catches what the command line hides: a script, or a way back through a second file.
        let identity = format!("{:?}", (&server.name, &server.written.command, &server.written.args));
        let mark = format!("{:08x}", xxhash_rust::xxh3::xxh3_64(identity.as_bytes()) as u32);
        let lineage = self.source.host.var(LINEAGE).unwrap_or_default();
        if lineage.contains(&mark) || self.reads_this_file(launch) {
            server.enabled = false;
            server
                .warnings
                .push("not started: this entry runs rollcall on the config that it stands in".to_owned());
        }
        launch.env.insert(LINEAGE.into(), format!("{lineage} {mark}").trim_start().into());
    }

    fn reads_this_file(&self, launch: &Launch) -> bool {
        let Some(Invocation::ReadsConfigs(args)) = Invocation::of(&launch.command, &launch.args) else {
            return false;
        };
        let cwd = launch.cwd.as_ref().unwrap_or(&self.source.host.cwd);
        let this_file = fs::canonicalize(&self.source.file.absolute).ok();
        let names_it =
            args.iter().any(|arg| this_file.is_some() && fs::canonicalize(cwd.join(arg)).ok() == this_file);
        let finds_it = !self.source.file.dialect.is_generic() && args.iter().all(|arg| arg.starts_with('-'));
        names_it || finds_it
    }
}

fn is_enabled(entry: &Node, remarks: &mut Remarks) -> bool {
    let mut flag = |key: &str| {
        let value = entry.get(key)?;
        let flag = value.scalar().and_then(|text| text.parse().ok());
        remarks.check(flag.ok_or_else(|| value.must_be(key, "true or false")))
    };
    flag("disabled") != Some(true) && flag("enabled") != Some(false)
}
