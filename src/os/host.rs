//! What a config is resolved against: the environment and the folders of this process.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

/// A snapshot of the process's surroundings.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub env: BTreeMap<OsString, OsString>,
    pub home: Option<PathBuf>,
    pub cwd: PathBuf,
}

impl Host {
    pub fn current() -> Self {
        Self {
            env: env::vars_os().map(|(name, value)| (env_name(name), value)).collect(),
            home: env::home_dir(),
            // If the folder is gone, relative paths stay relative and fail under their own names.
            cwd: env::current_dir().unwrap_or_default(),
        }
    }

    /// The same surroundings with another working directory.
    pub fn at(&self, cwd: &Path) -> Self {
        Self { cwd: cwd.to_owned(), ..self.clone() }
    }

    pub fn var(&self, name: &str) -> Option<String> {
        self.env.get(&env_name(name)).map(|value| value.to_string_lossy().into_owned())
    }

    /// The folder that the variable `name` holds, else `default` under the home folder.
    pub fn folder(&self, name: &str, default: &str) -> Option<PathBuf> {
        match self.env.get(&env_name(name)).filter(|value| !value.is_empty()) {
            Some(folder) => Some(folder.into()),
            None => Some(self.home.as_ref()?.join(default).components().collect()),
        }
    }

    /// Where desktop programs keep their settings.
    pub fn app_folder(&self) -> Option<PathBuf> {
        if cfg!(windows) {
            self.folder("APPDATA", "AppData/Roaming")
        } else if cfg!(target_os = "macos") {
            Some(self.home.as_ref()?.join("Library/Application Support"))
        } else {
            self.folder("XDG_CONFIG_HOME", ".config")
        }
    }

    /// The root of the repository that the working directory is in.
    pub fn repository(&self) -> Option<&Path> {
        self.cwd.ancestors().find(|folder| folder.join(".git").exists())
    }

    /// The root of the repository's main worktree, which is [`repository`](Self::repository) unless that is a linked one.
    pub fn main_worktree(&self) -> Option<PathBuf> {
        let root = self.repository()?;
        let line = |file: PathBuf| file.is_file().then(|| fs::read_to_string(file).ok()).flatten();
        let main = || {
            let own = root.join(line(root.join(".git"))?.strip_prefix("gitdir:")?.trim());
            let common = super::files::real_path(&own.join(line(own.join("commondir"))?.trim())).ok()?;
            common.parent().filter(|_| common.ends_with(".git")).map(Path::to_owned)
        };
        Some(main().unwrap_or_else(|| root.to_owned()))
    }

    /// The working directory, and those above it within its repository.
    pub fn project_folders(&self) -> impl Iterator<Item = &Path> {
        let top = self.repository().unwrap_or(&self.cwd);
        self.cwd.ancestors().take_while(move |folder| folder.starts_with(top))
    }

    /// `text` with a leading `~` as the home folder.
    pub fn expand_tilde(&self, text: &str) -> String {
        match (text.strip_prefix('~'), &self.home) {
            (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with(std::path::is_separator) => {
                format!("{}{rest}", home.display())
            }
            _ => text.to_owned(),
        }
    }
}

/// A variable's name as a key: on Windows, `Path` and `PATH` are one variable.
pub fn env_name(name: impl AsRef<OsStr>) -> OsString {
    if cfg!(windows) { name.as_ref().to_ascii_uppercase() } else { name.as_ref().to_owned() }
}

/// The variables that the MCP SDKs pass on to a server when they pass no others, and those that Node adds.
pub const BASIC_VARIABLES: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "COMSPEC",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "LOGONSERVER",
        "PATH",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "TMP",
        "USERDOMAIN",
        "USERNAME",
        "USERPROFILE",
        "WINDIR",
    ]
} else {
    &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]
};

/// Where administrators keep a program's settings for all users, given that path on each platform.
pub const fn system_path(linux: &'static str, macos: &'static str, windows: &'static str) -> &'static str {
    if cfg!(windows) {
        windows
    } else if cfg!(target_os = "macos") {
        macos
    } else {
        linux
    }
}

/// What runs a command line that is given as one more argument.
pub const SHELL: [&str; 2] = if cfg!(windows) { ["cmd", "/C"] } else { ["sh", "-c"] };

/// What Python's own installer calls it.
pub const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

/// Where rollcall has kept its state before, if that is elsewhere. Windows gives the children of a packaged app,
/// such as Claude Desktop, a copy of their own of what they create there.
pub fn former_state_folder() -> Option<PathBuf> {
    cfg!(windows).then(|| Host::current().folder("LOCALAPPDATA", "AppData/Local"))?
}
