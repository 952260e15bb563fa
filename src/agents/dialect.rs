//! The ways in which clients' files differ. Files of one shape mean different things, so the path decides.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::os::host::Host;

/// How one client reads its config.
pub struct Dialect {
    /// As a command line spells it.
    pub id: &'static str,
    /// As a sentence spells it.
    pub name: &'static str,
    pub syntax: Syntax,
    /// The client refuses comments and trailing commas.
    pub plain_json: bool,

    /// The user's files. Here and below, `*.ext` may stand for a file's name.
    pub user: &'static [(Base, &'static str)],
    /// A project's files, from its root.
    pub project: &'static [&'static str],
    /// How the paths of its other files end.
    pub elsewhere: &'static [&'static str],
    /// The key paths under which servers stand. The empty path is a file with no wrapper.
    pub tables: &'static [&'static [&'static str]],

    pub variables: &'static [Form],
    /// What an unset variable becomes in `command`, `args`, `cwd` and `url`.
    pub unset: Unset,
    /// What it becomes in `env` and `headers`.
    pub unset_in_maps: Unset,
    /// A leading `~` in `command` and `args` is the home folder.
    pub tilde: bool,
    /// `command` may be a whole command line.
    pub splits_command: bool,

    pub inherit: Inherit,
    /// An entry's `PATH` is added to the inherited one.
    pub appends_path: bool,
    /// Servers start in the project's folder, and a relative `cwd` counts from there and not from the file.
    pub starts_in_project: bool,
    /// Keys that rollcall honours and the client does not, which is worth a warning.
    pub ignores: &'static [&'static str],
    pub untyped_url: UntypedUrl,

    /// The meaning of an entry's `timeout`.
    pub timeout: Option<Timeout>,
    /// The keys, beyond those that every dialect has, that list the only tools to offer.
    pub allow_lists: &'static [&'static str],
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
    /// An administrator's folder, for all users.
    System(&'static str),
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

/// A way to write a variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// `${X}`, and `${X:-default}` for when `X` is unset or empty.
    Braced,
    /// The same, but an empty `X` stays empty.
    BracedKeepingEmpty,
    /// `$X`
    Bare,
    /// `${env:X}`
    Env,
    /// `${file:path}`
    File,
    /// `${input:id}`, which an editor asks the user for.
    Input,
    /// `${workspaceFolder}`, `${userHome}` and the like.
    Editor,
    /// `${CLAUDE_PLUGIN_ROOT}` and `${extensionPath}`.
    PluginRoot,
    /// `{env:X}`
    CurlyEnv,
    /// `{file:path}`
    CurlyFile,
    /// `${{ secrets.X }}`
    Secrets,
}

/// What a client makes of a variable that is not set.
#[derive(Clone, Copy, PartialEq)]
pub enum Unset {
    /// Nothing documented: the string has no value.
    Missing,
    /// The variable's own spelling.
    Literal,
    Empty,
}

/// Which of its own variables a client passes on.
#[derive(Clone, Copy)]
pub enum Inherit {
    Everything,
    /// The short list of the MCP SDKs.
    Basics,
    /// That list if this variable is `1`, else everything.
    BasicsIf(&'static str),
    /// That list, the locale, and where to find certificates.
    BasicsAndMore,
    /// Everything whose name does not suggest a credential.
    AllButSecrets,
}

pub(super) const SECONDS: Timeout = Timeout { unit: Duration::from_secs(1), least: 0.0, covers_start: false };
pub(super) const MILLISECONDS: Timeout = Timeout { unit: Duration::from_millis(1), ..SECONDS };

/// An `mcpServers` file with no variables. Also the dialect of a server given on the command line.
pub const PLAIN: Dialect = Dialect {
    id: "rollcall",
    name: "rollcall",
    syntax: Syntax::Json,
    plain_json: false,
    user: &[],
    project: &[],
    elsewhere: &[],
    tables: &[&["mcpServers"]],
    variables: &[],
    unset: Unset::Missing,
    unset_in_maps: Unset::Missing,
    tilde: false,
    splits_command: false,
    inherit: Inherit::Everything,
    appends_path: false,
    starts_in_project: true,
    ignores: &[],
    untyped_url: UntypedUrl::Http,
    timeout: None,
    allow_lists: &[],
};

/// A file whose path names no client: whatever any client writes, where that has one meaning.
pub const GENERIC: Dialect = Dialect {
    tables: &[
        &["mcpServers"],
        &["servers"],
        &["mcp", "servers"],
        &["mcp.servers"],
        &["settings", "mcp", "servers"],
        &["context_servers"],
        &["mcp"],
        &[],
    ],
    variables: &[Form::Editor, Form::Braced, Form::Env, Form::Input, Form::CurlyEnv],
    starts_in_project: false,
    ..PLAIN
};

pub const GENERIC_TOML: Dialect =
    Dialect { syntax: Syntax::Toml, tables: &[&["mcpServers"], &["mcp_servers"]], ..GENERIC };

pub const GENERIC_YAML: Dialect = Dialect {
    syntax: Syntax::Yaml,
    tables: &[&["mcpServers"], &["mcp_servers"], &["extensions"]],
    ..GENERIC
};

impl Dialect {
    /// Whether `path`, which is absolute, is one of this dialect's files.
    pub(super) fn owns(&self, path: &Path) -> bool {
        let user = self.user.iter().map(|(_, pattern)| pattern);
        user.chain(self.project).chain(self.elsewhere).any(|pattern| before(path, pattern).is_some())
    }

    /// Whether it is that of a file whose path names no client.
    pub fn is_generic(&self) -> bool {
        *self == PLAIN
    }

    /// How the client's file spells the environment variable `name`, if it has a way.
    pub fn reference(&self, name: &str) -> Option<String> {
        self.variables.iter().find_map(|form| match form {
            Form::Braced | Form::BracedKeepingEmpty => Some(format!("${{{name}}}")),
            Form::Env => Some(format!("${{env:{name}}}")),
            Form::CurlyEnv => Some(format!("{{env:{name}}}")),
            _ => None,
        })
    }

    /// The root of the project whose file `path` is.
    pub fn project_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        self.project.iter().find_map(|pattern| before(path, pattern))
    }

    /// The user's files that exist.
    pub fn user_files(&self, host: &Host) -> Vec<PathBuf> {
        existing_under(self.user, host)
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
            Self::App => host.app_folder(),
            Self::System(folder) => Some(folder.into()),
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

pub(super) fn existing_under(places: &[(Base, &str)], host: &Host) -> Vec<PathBuf> {
    let files = |(base, pattern): &(Base, &str)| Some(existing(&base.folder(host)?, pattern));
    places.iter().filter_map(files).flatten().collect()
}
