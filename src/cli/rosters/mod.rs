//! The roster for a command: from the files that it names, or from those that the user's clients read.

mod trust;

use std::path::{Path, PathBuf};

use crate::{
    config::{self, ConfigError, ConfigFile, Dialect, Host, Loader, Roster, Standing},
    report::redact::clean,
};

/// Reads `paths`; with none, every client's files for this user and this project, and says which on stderr.
///
/// A project's file may be a stranger's, so it counts only once confirmed, which is asked for if
/// `interactive`. A found file that cannot be read stands in the roster as one failed server.
pub fn resolve(paths: &[PathBuf], interactive: bool) -> Result<Roster, ConfigError> {
    if !paths.is_empty() {
        return config::load(paths);
    }
    let Search { roster, read, mut errors } = search(&Host::current(), interactive);
    if read.is_empty() {
        if errors.len() == 1 {
            return Err(errors.remove(0));
        }
        if errors.is_empty() {
            errln!("No client's config for this user or this folder has a server; name a file to read it.");
        }
    }
    for line in read {
        errln!("{}", console::style(clean(&line)).for_stderr().dim());
    }
    Ok(roster)
}

/// [`resolve`] for a reload: it asks and prints nothing, and a broken file is an error, so that it changes nothing.
pub fn reread(paths: &[PathBuf]) -> Result<Roster, ConfigError> {
    if !paths.is_empty() {
        return config::load(paths);
    }
    let Search { roster, errors, .. } = search(&Host::current(), false);
    errors.into_iter().next().map_or(Ok(roster), Err)
}

struct Search {
    roster: Roster,
    /// A line for each file that has servers.
    read: Vec<String>,
    errors: Vec<ConfigError>,
}

fn search(host: &Host, interactive: bool) -> Search {
    let mut loader = Loader::new(host);
    let (mut read, mut errors) = (Vec::new(), Vec::new());
    for (dialect, path, is_users) in candidates(host) {
        // Editors create these files empty.
        if !loader.is_new(&path) || path.metadata().is_ok_and(|it| it.len() == 0) {
            continue;
        }
        let added = ConfigFile::read(&path, host).and_then(|file| {
            let standing = if is_users { Standing::User } else { trust::standing(&file, host, interactive)? };
            Ok((loader.add(&file, standing)?, standing))
        });
        match added {
            Ok((0, _)) => {}
            Ok((_, Standing::Untrusted)) => {
                read.push(format!("read {} ({dialect}, not confirmed)", path.display()))
            }
            Ok(_) => read.push(format!("read {} ({dialect})", path.display())),
            Err(_) if !speaks_of_servers(&path) => {}
            Err(error) => {
                loader.add_unreadable(&error, dialect);
                errors.push(error);
            }
        }
    }
    Search { roster: loader.finish(), read, errors }
}

/// An editor's settings can be broken in ways that are no concern of rollcall's.
fn speaks_of_servers(path: &Path) -> bool {
    let is_settings =
        path.ends_with("settings.json") || path.extension().is_some_and(|it| it == "code-workspace");
    let speaks = |text: String| text.contains("mcp") || text.contains("context_servers");
    !is_settings || config::read_text(path).map_or(true, speaks)
}

/// The files that exist, and whether each is the user's. Those come first, so that no project takes their names.
fn candidates(host: &Host) -> Vec<(&'static Dialect, PathBuf, bool)> {
    let mut files = Vec::new();
    for dialect in Dialect::all() {
        files.extend(dialect.user_files(host).into_iter().map(|path| (dialect, path, true)));
    }
    let near = |path: PathBuf| path.strip_prefix(&host.cwd).map(Path::to_owned).unwrap_or(path);
    for folder in host.project_folders() {
        for dialect in Dialect::all() {
            files.extend(dialect.project_files(folder).into_iter().map(|path| (dialect, near(path), false)));
        }
    }
    files
}
