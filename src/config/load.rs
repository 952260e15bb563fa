//! Several files into one roster.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use super::{
    ConfigError, ConfigFile, Dialect, Host, Origin, Roster, ServerConfig,
    locate::locate,
    secrets,
    server::{EntryReader, failure},
    switches::Switches,
    variables::Scope,
};
use crate::report::{Cause, redact::clean};

/// Reads the files at `paths`, each in the dialect that its path tells, and trusts them all.
///
/// Later files add to earlier ones: their settings win, and a name that is taken gets a number.
/// The same files in the same environment give equal targets and options, which is how a reload
/// knows what has changed.
pub fn load(paths: &[PathBuf]) -> Result<Roster, ConfigError> {
    load_in(&Host::current(), paths)
}

pub(super) fn load_in(host: &Host, paths: &[PathBuf]) -> Result<Roster, ConfigError> {
    let mut loader = Loader::new(host);
    for path in paths {
        if loader.is_new(path) {
            loader.add(&ConfigFile::read(path, host)?, Standing::Named)?;
        }
    }
    Ok(loader.finish())
}

/// The entry at `keys` in `file`, trusted, under its own name, and with its client's switches applied.
pub fn read_entry(file: &ConfigFile, keys: &[String], host: &Host) -> Option<ServerConfig> {
    secrets::note_inherited(host);
    // Claude Code's servers for another project are found from that project's folder.
    let from = match keys {
        [first, project, ..] if first == "projects" => &Host { cwd: project.into(), ..host.clone() },
        _ => host,
    };
    let slot = locate(file, from, true).ok()?.slots.into_iter().find(|slot| slot.keys == keys)?;
    let switches = Switches::of(file, from);
    Some(EntryReader { file, host, switches: &switches, client: None, trusted: true }.read(&slot).cleaned())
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
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let mut loader = Loader::new(&host);
        loader.add(&ConfigFile::parse(Path::new("<config>"), text, &host)?, Standing::Named)?;
        Ok(Self { files: Vec::new(), ..loader.finish() })
    }
}

/// How a file came to be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Named,
    /// Found among the user's own.
    User,
    /// Found in the project, and confirmed.
    Project,
    /// Found in the project. Its entries are listed, and nothing else of it takes effect.
    Untrusted,
}

/// How near to the project an entry is kept. Of one client's entries with one name, the nearest counts.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Nearness {
    User,
    Project,
    Local,
}

/// Builds a roster, file by file.
pub struct Loader<'a> {
    host: &'a Host,
    roster: Roster,
    files: HashSet<PathBuf>,
    /// The names that are taken, and how often each was asked for.
    names: HashMap<String, usize>,
    /// By client or file, and name: the entry that counts so far, and its place in the roster.
    rivals: HashMap<(String, String), (Nearness, usize)>,
}

impl<'a> Loader<'a> {
    pub fn new(host: &'a Host) -> Self {
        secrets::note_inherited(host);
        Self {
            host,
            roster: Roster::default(),
            files: HashSet::new(),
            names: HashMap::new(),
            rivals: HashMap::new(),
        }
    }

    /// Whether this is the first time that the file is asked about, under any of its paths.
    pub fn is_new(&mut self, path: &Path) -> bool {
        let path = self.host.cwd.join(path);
        self.files.insert(fs::canonicalize(&path).unwrap_or(path))
    }

    /// Adds the servers and settings of `file`, or nothing if it cannot be read. Returns how many servers it has.
    pub fn add(&mut self, file: &ConfigFile, standing: Standing) -> Result<usize, ConfigError> {
        let (named, trusted) = (standing == Standing::Named, standing != Standing::Untrusted);
        let mut located = locate(file, self.host, named).map_err(|flaw| file.error(flaw))?;
        if let Some(object) = file.settings().filter(|_| trusted) {
            let mut settings = self.roster.settings.clone();
            let workspace = file.workspace(self.host);
            let scope = Scope { host: self.host, folder: file.folder(), workspace: &workspace, inputs: &[] };
            located.warnings.extend(settings.update(object, &scope).map_err(|flaw| file.error(flaw))?);
            self.roster.settings = settings;
        }
        self.roster.files.push(file.path.clone());
        self.roster.warnings.extend(located.warnings.into_iter().map(|flaw| file.warning(flaw)));
        if located.slots.is_empty() {
            return Ok(0);
        }
        let switches = Switches::of(file, self.host);
        self.roster.warnings.extend(file.refused_by_client().map(|flaw| file.warning(flaw)));
        self.roster.warnings.extend_from_slice(&switches.warnings);

        let client = (!named).then_some(file.dialect.name);
        let reader = EntryReader { file, host: self.host, switches: &switches, client, trusted };
        let family = client.map_or_else(|| file.absolute.display().to_string(), str::to_owned);
        for slot in &located.slots {
            let server = reader.read(slot);
            let nearness = match standing {
                _ if slot.project.is_some() => Nearness::Local,
                Standing::Project => Nearness::Project,
                _ => Nearness::User,
            };
            let suffix = client.map(|_| file.dialect.id);
            if trusted && slot.unseen.is_none() {
                self.contend(server, &family, nearness, suffix);
            } else {
                self.push(server, suffix);
            }
        }
        Ok(located.slots.len())
    }

    /// Stands in for the servers of a file that was found and cannot be read, so that they are not just missing.
    pub fn add_unreadable(&mut self, error: &ConfigError, dialect: &Dialect) {
        let line = error.position.map_or(1, |(line, _)| line);
        let origin = Origin {
            place: Some((error.file.clone(), line)),
            client: Some(dialect.name.to_owned()),
            agent: Some(dialect.id),
            keys: Vec::new(),
        };
        let name = clean(&error.file.file_name().unwrap_or_default().to_string_lossy());
        let hint = format!("correct the file; none of its servers can be read ({})", error.place());
        self.roster.files.push(error.file.clone());
        let failure = failure(Cause::ConfigInvalid, error.message.clone(), hint);
        self.push(ServerConfig::new(name, origin, Err(failure)), Some(dialect.id));
    }

    /// Adds a server, or, if its `family` has one of that name at another nearness, keeps the nearer of the two.
    fn contend(&mut self, mut server: ServerConfig, family: &str, nearness: Nearness, suffix: Option<&str>) {
        let key = (family.to_owned(), server.name.clone());
        let Some((held, index)) = self.rivals.get_mut(&key).filter(|(held, _)| *held != nearness) else {
            self.rivals.entry(key).or_insert((nearness, self.roster.servers.len()));
            return self.push(server, suffix);
        };
        let winner = &mut self.roster.servers[*index];
        if nearness > *held {
            *held = nearness;
            server.name.clone_from(&winner.name);
            std::mem::swap(winner, &mut server);
        }
        winner
            .warnings
            .push(format!("it takes the place of the entry of the same name at {}", server.origin));
    }

    /// Adds a server; if its name is taken, with its client's name or a number after it.
    fn push(&mut self, mut server: ServerConfig, client: Option<&str>) {
        if self.names.contains_key(&server.name) {
            match client {
                Some(client) => server.name = format!("{}@{client}", server.name),
                None => server
                    .warnings
                    .push(format!("renamed, since an earlier server is called \"{}\"", server.name)),
            }
        }
        let stem = server.name.clone();
        while self.names.contains_key(&server.name) {
            let asked = self.names.entry(stem.clone()).and_modify(|asked| *asked += 1).or_default();
            server.name = format!("{stem}-{asked}");
        }
        self.names.insert(server.name.clone(), 1);
        self.roster.servers.push(server);
    }

    pub fn finish(self) -> Roster {
        Roster {
            servers: self.roster.servers.into_iter().map(ServerConfig::cleaned).collect(),
            warnings: self.roster.warnings.iter().map(|warning| clean(warning)).collect(),
            ..self.roster
        }
    }
}
