//! Finding the files that the user's clients read in the working directory.

use std::path::{Path, PathBuf};

use super::{
    load::Loader,
    plugins,
    source::{Provenance, Source},
    trust,
};
use crate::{
    agents::{Dialect, existing},
    config::{
        fetch,
        model::{ConfigError, Roster},
        parse::file::ConfigFile,
    },
    os::host::Host,
};

/// What a search turned up.
pub struct Found<'a> {
    pub loader: Loader<'a>,
    /// The files that have servers, each with its dialect and whether it is trusted.
    pub read: Vec<(PathBuf, &'static Dialect, bool)>,
    /// The files that cannot be read. Each also stands in the roster, as one failed server.
    pub errors: Vec<ConfigError>,
}

/// Reads every client's files for this user and this project.
///
/// A project's file may be a stranger's, so it counts only if it was confirmed before or `confirm` says so
/// now; that is given the file and what it would start. A file that gave `before` a server is an error if
/// it is blank, as it is for a moment while some editors save.
pub fn search<'a>(
    host: &'a Host,
    before: &Roster,
    confirm: impl Fn(&ConfigFile, &Roster) -> bool,
) -> Found<'a> {
    let mut found = Found { loader: Loader::new(host), read: Vec::new(), errors: Vec::new() };
    let had_servers = |path: &Path| {
        let entries = before.servers.iter().filter(|server| !server.origin.keys.is_empty());
        entries.filter_map(|server| server.origin.place.as_ref()).any(|(file, _)| file == path)
    };
    for (dialect, path, provenance) in candidates(host) {
        if !found.loader.is_new(&path) {
            continue;
        }
        let added = match ConfigFile::read_as(dialect, &path, host) {
            Ok(file) if !file.text.trim().is_empty() => {
                with_trust(Source::new(file, provenance, host), &confirm).and_then(|source| found.add(source))
            }
            Ok(_) if had_servers(&path) => Err(ConfigError::new(&path, None, "the file is empty")),
            // Editors create these files empty.
            Ok(_) => {
                found.loader.add_empty(path);
                continue;
            }
            Err(error) => Err(error),
        };
        if let Some(error) =
            added.err().filter(|_| had_servers(&path) || speaks_of_servers(&host.cwd.join(&path)))
        {
            found.fail(error, dialect);
        }
    }
    for plugin in plugins::find(host) {
        let added = plugin.and_then(|source| {
            let (dialect, is_new) = (source.file.dialect, found.loader.is_new(&source.file.path));
            if is_new { found.add(source).map_err(|error| (error, dialect)) } else { Ok(()) }
        });
        if let Err((error, dialect)) = added {
            found.fail(error, dialect);
        }
    }
    found
}

impl Found<'_> {
    fn add(&mut self, source: Source) -> Result<(), ConfigError> {
        let read = (source.file.path.clone(), source.file.dialect, source.is_trusted());
        if self.loader.add(source)? > 0 {
            self.read.push(read);
        }
        Ok(())
    }

    fn fail(&mut self, error: ConfigError, dialect: &Dialect) {
        self.loader.add_unreadable(&error, dialect);
        self.errors.push(error);
    }
}

/// Marks a project's file as untrusted, unless the user has confirmed it or does so now.
fn with_trust(source: Source, confirm: impl Fn(&ConfigFile, &Roster) -> bool) -> Result<Source, ConfigError> {
    if source.provenance != Provenance::Project || trust::is_trusted(&source.file) {
        return Ok(source);
    }
    let untrusted = || Source::new(source.file.clone(), Provenance::Untrusted, &source.host);
    let mut listing = Loader::new(&source.host);
    let is_confirmed = listing.add(untrusted())? > 0 && confirm(&source.file, &listing.preview());
    Ok(if is_confirmed { source } else { untrusted() })
}

/// An editor's settings can be broken in ways that are no concern of rollcall's.
fn speaks_of_servers(path: &Path) -> bool {
    let is_settings =
        path.ends_with("settings.json") || path.extension().is_some_and(|it| it == "code-workspace");
    let speaks = |text: String| text.contains("mcp") || text.contains("context_servers");
    !is_settings || fetch::read(path).map_or(true, speaks)
}

/// The files that exist. A project's come last, so that no project takes the name of the user's server.
fn candidates(host: &Host) -> Vec<(&'static Dialect, PathBuf, Provenance)> {
    let mut files = Vec::new();
    for dialect in Dialect::all() {
        for (places, provenance) in [
            (dialect.defaults, Provenance::Defaults),
            (dialect.managed, Provenance::Managed),
            (dialect.user, Provenance::User),
            (dialect.profiles, Provenance::Profile),
        ] {
            files.extend(existing(places, host).into_iter().map(|path| (dialect, path, provenance)));
        }
    }
    let near = |path: PathBuf| path.strip_prefix(&host.cwd).map(Path::to_owned).unwrap_or(path);
    let within = host.project_folders().count();
    for (height, folder) in host.cwd.ancestors().enumerate() {
        for dialect in Dialect::all().filter(|dialect| height < within || dialect.looks_above_repository) {
            files.extend(
                dialect
                    .project_files(folder)
                    .into_iter()
                    .map(|path| (dialect, near(path), Provenance::Project)),
            );
        }
    }
    files
}
