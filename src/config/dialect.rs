//! The ways in which clients' files differ. Files of one shape mean different things, so the path decides.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    CLIENTS, Host,
    clients::{GENERIC, GENERIC_TOML, GENERIC_YAML},
    environment::Inherit,
    variables::{Form, Unset},
};

/// How one client reads its config.
pub struct Dialect {
    /// As a command line spells it.
    pub id: &'static str,
    /// As a sentence spells it.
    pub name: &'static str,
    pub syntax: Syntax,
    /// The client refuses comments and trailing commas.
    pub(super) plain_json: bool,

    /// The user's files. Here and below, `*.ext` may stand for a file's name.
    pub(super) user: &'static [(Base, &'static str)],
    /// A project's files, from its root.
    pub(super) project: &'static [&'static str],
    /// How the paths of its other files end.
    pub(super) elsewhere: &'static [&'static str],
    /// The key paths under which servers stand. The empty path is a file with no wrapper.
    pub tables: &'static [&'static [&'static str]],

    pub(super) variables: &'static [Form],
    /// What an unset variable becomes in `command`, `args`, `cwd` and `url`.
    pub(super) unset: Unset,
    /// What it becomes in `env` and `headers`.
    pub(super) unset_in_maps: Unset,
    /// A leading `~` in `command` and `args` is the home folder.
    pub(super) tilde: bool,
    /// `command` may be a whole command line.
    pub(super) splits_command: bool,

    pub(super) inherit: Inherit,
    /// An entry's `PATH` is added to the inherited one.
    pub(super) appends_path: bool,
    /// Servers start in the project's folder, and a relative `cwd` counts from there and not from the file.
    pub(super) starts_in_project: bool,
    /// Keys that rollcall honours and the client does not, which is worth a warning.
    pub(super) ignores: &'static [&'static str],
    pub(super) untyped_url: UntypedUrl,

    /// The meaning of an entry's `timeout`.
    pub(super) timeout: Option<Timeout>,
    /// The keys, beyond those that every dialect has, that list the only tools to offer.
    pub(super) allow_lists: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Syntax {
    Json,
    Toml,
    Yaml,
}

/// The folder that a user's file is under.
#[derive(Clone, Copy)]
pub enum Base {
    Home,
    /// Where desktop programs keep their settings.
    App,
    /// The folder that a variable names, else this one under the home folder.
    Var(&'static str, &'static str),
}

/// What a client makes of a `url` with no `type`.
#[derive(Clone, Copy, PartialEq)]
pub enum UntypedUrl {
    Http,
    Sse,
    /// It skips the entry, for this reason.
    Skipped(&'static str),
}

/// What a client's `timeout` counts in and covers.
#[derive(Clone, Copy)]
pub struct Timeout {
    pub unit: Duration,
    /// Smaller values are ignored.
    pub least: f64,
    /// It bounds the start and the lists as well as calls.
    pub covers_start: bool,
}

impl Dialect {
    /// The dialect of the file at the absolute `path`.
    pub fn of(path: &Path) -> &'static Self {
        let owns = |dialect: &&Self| {
            let user = dialect.user.iter().map(|(_, pattern)| pattern);
            user.chain(dialect.project)
                .chain(dialect.elsewhere)
                .any(|pattern| before(path, pattern).is_some())
        };
        let generic = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("toml") => &GENERIC_TOML,
            Some("yaml" | "yml") => &GENERIC_YAML,
            _ => &GENERIC,
        };
        CLIENTS.iter().copied().find(owns).unwrap_or(generic)
    }

    /// The root of the project whose file `path` is.
    pub(super) fn project_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        self.project.iter().find_map(|pattern| before(path, pattern))
    }

    /// The user's files that exist.
    pub fn user_files(&self, host: &Host) -> Vec<PathBuf> {
        let files = |(base, pattern): &(Base, &str)| Some(existing(&base.folder(host)?, pattern));
        self.user.iter().filter_map(files).flatten().collect()
    }

    /// The files that exist in the project at `root`.
    pub fn project_files(&self, root: &Path) -> Vec<PathBuf> {
        self.project.iter().flat_map(|pattern| existing(root, pattern)).collect()
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Dialects are equal if they are one client's, whichever of its files each is for.
impl PartialEq for Dialect {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Base {
    pub fn folder(self, host: &Host) -> Option<PathBuf> {
        match self {
            Self::Home => host.home.clone(),
            Self::Var(name, default) => host.folder(name, default),
            Self::App if cfg!(windows) => host.folder("APPDATA", "AppData/Roaming"),
            Self::App if cfg!(target_os = "macos") => {
                Some(host.home.as_ref()?.join("Library/Application Support"))
            }
            Self::App => host.folder("XDG_CONFIG_HOME", ".config"),
        }
    }
}

/// What stands before `pattern` in `path`, if the path ends in it.
fn before<'a>(path: &'a Path, pattern: &str) -> Option<&'a Path> {
    pattern.rsplit('/').try_fold(path, |rest, part| {
        let fits = match part.strip_prefix("*.") {
            Some(extension) => rest.extension()? == extension,
            None => rest.file_name()? == part,
        };
        rest.parent().filter(|_| fits)
    })
}

/// The regular files at `pattern` under `base`: reading a pipe or a device could wait for ever.
fn existing(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let path = base.join(pattern);
    let mut files = match path.parent().filter(|_| pattern.contains('*')) {
        Some(folder) => fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect(),
        None => vec![path],
    };
    files.retain(|file| before(file, pattern).is_some() && file.is_file());
    files.sort();
    files
}
