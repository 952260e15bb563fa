//! This machine as a server's process would see it: its folders, commands and installed packages.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::command_line::{package_name, without_ending};
use crate::{
    config::Launch,
    os::{IS_WINDOWS, host::env_name, process::command_in},
};

/// Where installers put commands, from the home folder. `*` stands for any version.
const USUAL_FOLDERS: &[&str] = &[
    ".local/bin",
    ".nvm/versions/node/*/bin",
    ".local/share/fnm/node-versions/*/installation/bin",
    "Library/Application Support/fnm/node-versions/*/installation/bin",
    ".fnm/node-versions/*/installation/bin",
    ".volta/bin",
    ".asdf/shims",
    ".local/share/mise/shims",
    ".nodenv/shims",
    ".pyenv/shims",
    ".pyenv/versions/*/bin",
    ".rbenv/shims",
    ".sdkman/candidates/*/current/bin",
    ".npm-global/bin",
    ".local/share/pnpm",
    ".bun/bin",
    ".deno/bin",
    ".cargo/bin",
    ".dotnet/tools",
    ".docker/bin",
    ".nix-profile/bin",
    "go/bin",
    "miniconda3/bin",
    "Library/pnpm",
    "Library/Python/*/bin",
    ".orbstack/bin",
    "AppData/Roaming/npm",
    "AppData/Local/nvm/*/",
    "AppData/Roaming/nvm/*/",
    "AppData/Roaming/fnm/node-versions/*/installation",
    "AppData/Local/Volta/bin",
    "AppData/Local/Programs/Python/*/",
    "AppData/Local/Programs/Python/*/Scripts",
    "AppData/Local/Microsoft/WinGet/Links",
    "scoop/shims",
    ".local/share/mise/installs/node/*/bin",
    ".asdf/installs/nodejs/*/bin",
    ".volta/tools/image/node/*/bin",
    "/opt/homebrew/bin",
    "/opt/local/bin",
    "/Library/Frameworks/Python.framework/Versions/*/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
    "/usr/bin",
    "/snap/bin",
    "/Applications/Docker.app/Contents/Resources/bin",
    // On Windows these are on the home folder's drive.
    "/Program Files/nodejs",
    "/Program Files/Docker/Docker/resources/bin",
];

/// A manifest or a source file that is longer than this is not read.
const LONGEST_FILE: u64 = 1 << 20;

/// The machine, seen with one launch's environment and working directory.
#[derive(Clone, Copy)]
pub struct Machine<'a>(pub &'a Launch);

impl<'a> Machine<'a> {
    pub fn variable(self, name: &str) -> Option<&'a str> {
        self.0.env.iter().find(|(other, _)| env_name(other) == env_name(name))?.1.to_str()
    }

    pub fn home(self) -> PathBuf {
        self.variable("HOME").map(PathBuf::from).or_else(env::home_dir).unwrap_or_default()
    }

    /// The folder that the process starts in.
    pub fn folder(self) -> PathBuf {
        self.0.cwd.clone().or_else(|| env::current_dir().ok()).unwrap_or_default()
    }

    pub fn path(self) -> Vec<PathBuf> {
        self.variable("PATH").into_iter().flat_map(env::split_paths).collect()
    }

    pub fn on_path(self, name: &str) -> Option<PathBuf> {
        self.path().iter().find_map(|folder| command_in(folder, name))
    }

    /// Each `name` in the folders that a server's `PATH` may lack: beside the entry's command, on rollcall's
    /// own `PATH`, a version manager's with the newest first, the project's.
    pub fn elsewhere(self, name: &str) -> impl Iterator<Item = PathBuf> {
        let home = self.home();
        let beside =
            Path::new(&self.0.command).parent().filter(|folder| folder.is_absolute()).map(Path::to_owned);
        let mut folders = Vec::from_iter(beside);
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        let of_managers = USUAL_FOLDERS.iter().flat_map(|folder| match folder.split_once("/*/") {
            Some((versions, inside)) => {
                let mut versions = children(&home.join(versions));
                versions.sort_by_cached_key(|version| numbers(&name_of(version)));
                versions.iter().rev().map(|version| version.join(inside)).collect()
            }
            None => vec![home.join(folder)],
        });
        folders.extend(of_managers);
        folders.extend(["", "node_modules/.bin", ".venv/bin"].map(|inside| self.folder().join(inside)));
        folders
            .into_iter()
            .filter_map(move |folder| command_in(&folder.components().collect::<PathBuf>(), name))
    }

    /// The folder of an npm package that is installed for the project, or in npx's cache.
    pub fn npm_package(self, spec: &str) -> Option<PathBuf> {
        let cache = self.cache("npm_config_cache", ".npm", "AppData/Local/npm-cache");
        let roots = self
            .folder()
            .ancestors()
            .map(Path::to_owned)
            .chain(children(&cache.join("_npx")))
            .collect::<Vec<_>>();
        roots
            .iter()
            .map(|root| root.join("node_modules").join(package_name(spec)))
            .find(|folder| folder.is_dir())
    }

    pub fn npm_manifest(self, spec: &str) -> Option<Value> {
        manifest(&self.npm_package(spec)?)
    }

    /// The metadata of a package in uv's cache, which ends with its README.
    pub fn uv_metadata(self, spec: &str) -> Option<String> {
        let cache = self.cache("UV_CACHE_DIR", ".cache/uv", "AppData/Local/uv/cache");
        let start = package_name(spec).to_ascii_lowercase().replace(['-', '.'], "_") + "-";
        let mut folders =
            children(&cache.join("archive-v0")).into_iter().flat_map(|archive| children(&archive));
        read(&folders.find(|folder| name_of(folder).starts_with(&start))?.join("METADATA"))
    }

    fn cache(self, variable: &str, on_unix: &str, on_windows: &str) -> PathBuf {
        let usual = || self.home().join(if IS_WINDOWS { on_windows } else { on_unix });
        self.variable(variable).map_or_else(usual, PathBuf::from)
    }
}

/// The `package.json` in `folder`.
pub fn manifest(folder: &Path) -> Option<Value> {
    serde_json::from_str(&read(&folder.join("package.json"))?).ok()
}

/// A regular file's text. Opening a pipe or a device could block.
pub fn read(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|file| file.is_file() && file.len() <= LONGEST_FILE)?;
    fs::read_to_string(file).ok()
}

pub fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path()).collect()
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The numbers in a version, which compare as versions do.
pub fn numbers(version: &str) -> Vec<u32> {
    version.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect()
}

/// The names in `folders` that are a slip of the hand away from `name`, the nearest first.
pub fn near_names(name: &str, folders: &[PathBuf]) -> Vec<String> {
    let slips = match name.len() {
        ..3 => 0,
        3..8 => 1,
        _ => 2,
    };
    let others = folders.iter().flat_map(|folder| children(folder)).map(|file| name_of(&file));
    let is_bare = IS_WINDOWS && without_ending(name) == name;
    let others = others.map(|other| if is_bare { without_ending(&other).to_owned() } else { other });
    let mut near: Vec<_> = others
        .filter(|other| other != name && other.len().abs_diff(name.len()) <= slips)
        .map(|other| (strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase()), other))
        .filter(|(distance, _)| *distance <= slips)
        .collect();
    near.sort();
    near.into_iter().map(|(_, other)| other).collect()
}
