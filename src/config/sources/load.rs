//! Several files into one roster.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    slice,
};

use super::{
    entries::EntryReader,
    names::Names,
    source::{Provenance, Source},
};
use crate::{
    agents::Dialect,
    config::{
        fetch::Fetcher,
        model::{Access, ConfigError, Origin, Roster, ServerConfig, Settings},
        parse::{file::ConfigFile, locate::current_project, team},
        resolve::{secrets, target::failure, team::TeamResolver},
    },
    os::host::Host,
    report::{Cause, redact::clean},
};

/// Reads the files at `paths`, each in the dialect that its path tells, and trusts them all.
///
/// Later files add to earlier ones: their settings win, and a name that is taken gets a number.
/// The same files in the same environment give equal targets and options, which is how a reload
/// knows what has changed. It blocks while files are read and `${command:…}` is run.
pub fn load(paths: &[PathBuf]) -> Result<Roster, ConfigError> {
    Ok(Loader::of(paths, &Host::current())?.finish())
}

/// The entry at `keys` in `file`, trusted, under its own name, and as its client's other files leave it.
pub fn read_entry(file: &ConfigFile, keys: &[String], host: &Host) -> Option<ServerConfig> {
    entry_at(file, keys, host, &Fetcher::new(false))
}

/// [`read_entry`] that opens no pipe and runs no command. Its target is not one to open.
pub fn peek_entry(file: &ConfigFile, keys: &[String], host: &Host) -> Option<ServerConfig> {
    entry_at(file, keys, host, &Fetcher::new(true))
}

fn entry_at(file: &ConfigFile, keys: &[String], host: &Host, fetcher: &Fetcher) -> Option<ServerConfig> {
    secrets::note_inherited(host);
    let is_here = |project: &Path| current_project(&file.root, host).is_some_and(|(it, _)| it == project);
    // Claude Code's servers for another project are seen from that project's folder.
    let host = match keys {
        [first, project, ..] if first == "projects" && !is_here(project.as_ref()) => {
            &host.at(project.as_ref())
        }
        _ => host,
    };
    let reader = EntryReader::new(Source::new(file.clone(), Provenance::Named, host)).ok()?;
    let slot = reader.slots().into_iter().find(|slot| slot.keys == keys)?;
    let mut server = fetcher.settle(|| reader.read(&slot, fetcher));
    let mut team = Roster::default();
    resolve_team(slice::from_ref(&reader), &mut team, &Fetcher::new(true));
    server.withhold(&team.credentials);
    Some(server.cleaned())
}

impl Roster {
    /// Reads `mcpServers` JSON as if it were a file in the working directory.
    ///
    /// ```
    /// let roster = rollcall::config::Roster::parse(r#"{"mcpServers": {"time": {"command": "uvx"}}}"#)?;
    /// assert_eq!(roster.servers[0].name, "time");
    /// # Ok::<(), rollcall::config::ConfigError>(())
    /// ```
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let host = Host::current();
        let file =
            ConfigFile::parse(Path::new("<config>"), text.trim_start_matches('\u{feff}').to_owned(), &host)?;
        let mut loader = Loader::new(&host);
        loader.add(Source::new(file, Provenance::Named, &host))?;
        Ok(Self { files: Vec::new(), ..loader.finish() })
    }
}

/// Collects files, and makes a roster of them.
pub struct Loader<'a> {
    host: &'a Host,
    readers: Vec<EntryReader>,
    /// One failed server for each file that cannot be read.
    unreadable: Vec<ServerConfig>,
    settings: Settings,
    files: Vec<PathBuf>,
    /// With their links resolved.
    seen: HashSet<PathBuf>,
}

impl<'a> Loader<'a> {
    pub fn new(host: &'a Host) -> Self {
        secrets::note_inherited(host);
        let (settings, seen) = (Settings::default(), HashSet::new());
        Self { host, readers: Vec::new(), unreadable: Vec::new(), settings, files: Vec::new(), seen }
    }

    /// With the files that the user has named.
    pub fn of(paths: &[PathBuf], host: &'a Host) -> Result<Self, ConfigError> {
        let mut loader = Self::new(host);
        for path in paths {
            if loader.is_new(path) {
                loader.add(Source::new(ConfigFile::read(path, host)?, Provenance::Named, host))?;
            }
        }
        Ok(loader)
    }

    /// Whether this is the first time that the file is asked about, under any of its paths.
    pub(super) fn is_new(&mut self, path: &Path) -> bool {
        let path = self.host.cwd.join(path);
        self.seen.insert(fs::canonicalize(&path).unwrap_or(path))
    }

    /// Adds a file, or nothing if it cannot be read. Returns how many servers it has.
    pub(super) fn add(&mut self, source: Source) -> Result<usize, ConfigError> {
        let mut reader = EntryReader::new(source)?;
        let (file, count) = (&reader.source.file, reader.count);
        if reader.source.is_named() {
            team::check_place(&file.root, file.settings()).map_err(|flaw| file.error(flaw))?;
        }
        if let Some(object) = reader.source.settings() {
            let mut settings = self.settings.clone();
            let unknown = settings.update(object).map_err(|flaw| file.error(flaw))?;
            for (_, rules) in object.members().into_iter().filter(|(key, _)| *key == "access") {
                settings.access = Access::read(rules, file).map_err(|flaw| file.error(flaw))?;
            }
            reader.warnings.extend(unknown.into_iter().map(|flaw| file.warning(flaw)));
            self.settings = settings;
        }
        self.files.push(file.path.clone());
        self.readers.push(reader);
        Ok(count)
    }

    /// Notes a file that has nothing in it yet, so that it is watched.
    pub(super) fn add_empty(&mut self, path: PathBuf) {
        self.files.push(path);
    }

    /// Stands in for the servers of a file that was found and cannot be read, so that they are not just missing.
    pub(super) fn add_unreadable(&mut self, error: &ConfigError, dialect: &Dialect) {
        let place = Some((error.file.clone(), error.position.map_or(1, |(line, _)| line)));
        let origin = Origin {
            place,
            client: Some(dialect.name.to_owned()),
            agent: Some(dialect.id),
            keys: Vec::new(),
        };
        let name = clean(&error.file.file_name().unwrap_or_default().to_string_lossy());
        let hint = format!("correct the file; none of its servers can be read ({})", error.place());
        self.files.push(error.file.clone());
        self.unreadable.push(ServerConfig::new(
            name,
            origin,
            Err(failure(Cause::ConfigInvalid, error.message.clone(), hint)),
        ));
    }

    /// The roster. It blocks while pipes are read and commands run.
    pub fn finish(self) -> Roster {
        let fetcher = Fetcher::new(false);
        fetcher.settle(|| self.build(&fetcher))
    }

    /// The roster to be shown and not opened: no pipe is read, and no command is run.
    pub fn preview(self) -> Roster {
        self.build(&Fetcher::new(true))
    }

    fn build(&self, fetcher: &Fetcher) -> Roster {
        let mut roster =
            Roster { settings: self.settings.clone(), files: self.files.clone(), ..Roster::default() };
        let mut names = Names::default();
        for reader in &self.readers {
            add_servers(reader, fetcher, &mut names);
            roster.warnings.extend_from_slice(&reader.warnings);
        }
        for server in &self.unreadable {
            names.push(server.clone(), server.origin.agent);
        }
        let mut variables = Vec::from_iter(names.servers.iter().flat_map(|it| it.named_variables.clone()));
        let last_search =
            self.readers.iter().rev().find_map(|it| Some((it, it.source.settings()?.get("search")?)));
        let endpoint = last_search
            .and_then(|(reader, search)| Some(reader.embeddings(search.get("embeddings")?, fetcher)));
        match (endpoint, &mut roster.settings.search) {
            (Some(Ok((embeddings, named))), Some(search)) => {
                search.embeddings = Some(embeddings);
                variables.extend(named);
            }
            (endpoint, _) => roster.warnings.extend(endpoint.and_then(Result::err)),
        }
        roster.servers = names.servers;
        resolve_team(&self.readers, &mut roster, fetcher);
        // So far these are the team's, which no server gets under any command.
        roster.withhold_credentials();
        // A client may have variables that rollcall's own environment lacks.
        let is_credential =
            |name: &String| self.readers.iter().any(|it| secrets::is_credential(name, &it.source.host));
        roster.credentials.extend(variables.into_iter().filter(is_credential));
        roster.servers = roster.servers.into_iter().map(ServerConfig::cleaned).collect();
        // Several files of one client can find fault with the same other file.
        let mut said = HashSet::new();
        roster.warnings = roster.warnings.iter().filter(|it| said.insert(*it)).map(|it| clean(it)).collect();
        roster
    }
}

/// Fills in each of a team's settings from the last file that has it.
fn resolve_team(readers: &[EntryReader], roster: &mut Roster, fetcher: &Fetcher) {
    let last = |key| readers.iter().rev().find_map(|it| Some((it, it.source.settings()?.get(key)?)));
    let (settings, mut faults) = (&mut roster.settings, Vec::new());
    for (key, (reader, node)) in team::KEYS.iter().filter_map(|key| Some((key, last(key)?))) {
        let mut resolver = TeamResolver::new(reader.scope(fetcher));
        resolver.resolve(key, node, settings);
        faults.extend(resolver.remarks.fault.map(|flaw| reader.source.file.error(flaw)));
        roster.credentials.extend(resolver.credentials);
    }
    if let Some((reader, node)) = last("access").filter(|_| !settings.has_users()) {
        let message = "\"access\" binds nobody without \"auth\" or \"users\": every caller is the owner";
        faults.push(reader.source.file.error(node.flaw(message)));
    }
    roster.warnings.extend(faults.iter().map(ConfigError::to_string));
    roster.warnings.extend(settings.access.warnings(&roster.servers));
    settings.fault = faults.into_iter().next();
}

fn add_servers(reader: &EntryReader, fetcher: &Fetcher, names: &mut Names) {
    let Source { file, provenance, host, .. } = &reader.source;
    let suffix = (!reader.source.is_named()).then_some(file.dialect.id);
    let family = suffix.map_or_else(|| file.absolute.display().to_string(), str::to_owned);
    let project = file.project(host).filter(|_| *provenance == Provenance::Project);
    let depth = project.map_or(0, |project| project.components().count());
    for slot in reader.slots() {
        let server = reader.read(&slot, fetcher);
        let rank = (if slot.project.is_some() { Provenance::Local } else { *provenance }, depth);
        if slot.unseen.is_some() || matches!(provenance, Provenance::Untrusted | Provenance::Profile) {
            names.push(server, suffix);
        } else {
            names.contend(server, &family, rank, suffix, file.dialect.merges_entries);
        }
    }
}
