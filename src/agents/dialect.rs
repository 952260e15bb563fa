//! The ways in which clients' files differ. Files of one shape mean different things, so the path decides.

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::places::{Base, before, existing, matching};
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
    /// It complains of a key in an entry that it does not know, so `install` writes none.
    pub checks_keys: bool,

    /// The user's files. Here and below, `*` may start or end the name of a file or a folder.
    pub user: &'static [(Base, &'static str)],
    /// The files of the user's profiles.
    pub profiles: &'static [(Base, &'static str)],
    /// An administrator's files that the user's override.
    pub defaults: &'static [(Base, &'static str)],
    /// An administrator's files that override all others.
    pub managed: &'static [(Base, &'static str)],
    /// A project's files, from its root.
    pub project: &'static [&'static str],
    /// It looks for those in every folder above the working directory, and does not stop at the repository.
    pub looks_above_repository: bool,
    /// How the paths of its other files end.
    pub elsewhere: &'static [&'static str],
    /// The key paths under which servers stand. The empty path is a file with no wrapper.
    pub tables: &'static [&'static [&'static str]],
    /// An entry adds to that of the same name in a file below it, and does not replace it.
    pub merges_entries: bool,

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
#[derive(Clone, Copy, PartialEq, strum::VariantArray)]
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
    /// `${command:words}`
    Command,
    /// `${scheme:anything}`, which is only ever warned of.
    Scheme,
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

/// The forms by which rollcall fetches a secret.
pub const FETCHED: &[Form] = &[Form::File, Form::Command];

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
    checks_keys: false,
    user: &[],
    profiles: &[],
    defaults: &[],
    managed: &[],
    looks_above_repository: false,
    merges_entries: false,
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
    variables: &[
        Form::Editor,
        Form::Braced,
        Form::Env,
        Form::Input,
        Form::CurlyEnv,
        Form::File,
        Form::Command,
    ],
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
    /// Whether the absolute `path` ends as one of this dialect's files does where no variable has moved it.
    pub(super) fn owns(&self, path: &Path) -> bool {
        let usual = |(base, pattern): &(Base, &str)| match base {
            // Under `~/.config` the client's own folder is part of the pattern.
            Base::Var(_, folder) if !folder.is_empty() && !pattern.contains('/') => {
                format!("{folder}/{pattern}")
            }
            _ => (*pattern).to_owned(),
        };
        let users = self.user.iter().chain(self.profiles).map(usual);
        let others = self.project.iter().chain(self.elsewhere).map(|&pattern| pattern.to_owned());
        users.chain(others).any(|pattern| before(path, &pattern).is_some())
    }

    /// Whether `path` is where the client looks for one of its files on `host`.
    pub(super) fn looks_at(&self, path: &Path, host: &Host) -> bool {
        let mut places = [self.user, self.profiles, self.defaults, self.managed].into_iter().flatten();
        places.any(|(base, pattern)| {
            before(path, pattern).is_some_and(|it| Some(it) == base.folder(host).as_deref())
        })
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
        existing(self.user, host)
    }

    /// The files of the user's profiles that exist.
    pub fn profile_files(&self, host: &Host) -> Vec<PathBuf> {
        existing(self.profiles, host)
    }

    /// The files that exist in the project at `root`.
    pub fn project_files(&self, root: &Path) -> Vec<PathBuf> {
        self.project.iter().flat_map(|pattern| matching(root, pattern)).collect()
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
