//! A command that was not found: where it is instead, or what was meant.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

use super::recast;
use crate::{
    config::Launch,
    report::{Cause, Evidence, Failure},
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
    "AppData/Roaming/npm",
    "scoop/shims",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
    "/snap/bin",
];

/// The launchers that most entries name, and what brings them.
const LAUNCHERS: &[(&str, &str)] = &[
    ("npx", "Node.js"),
    ("node", "Node.js"),
    ("uvx", "uv"),
    ("uv", "uv"),
    ("python3", "Python"),
    ("python", "Python"),
    ("docker", "Docker"),
    ("bunx", "Bun"),
];

/// Explains an entry's command that leads to no file.
pub(super) fn missing(failure: &Failure, launch: &Launch) -> Failure {
    let command = launch.command.as_str();
    let hint = split_command_line(launch).unwrap_or_else(|| advice(command, launch));
    if !is_path(command) {
        let path = path_of(launch).map(|path| path.to_string_lossy().into_owned());
        return recast(failure, Cause::CommandNotFound, format!("no command named {command}"))
            .with_hint(hint)
            .with_evidence(Evidence { path, ..*failure.evidence.clone() });
    }
    let file = folder_of(launch).join(command);
    let message = match fs::read_link(&file) {
        Ok(target) => format!("{command} is a link to {}, which does not exist", target.display()),
        Err(_) => format!("{command} does not exist"),
    };
    recast(failure, Cause::CommandNotFound, message).with_hint(hint)
}

/// The next thing to do about `command`, which the server's process cannot find.
pub(super) fn advice(command: &str, launch: &Launch) -> String {
    let name = Path::new(command).file_name().and_then(OsStr::to_str).unwrap_or(command);
    if command.starts_with('~') {
        return "write the home folder out: only a shell expands ~".into();
    }
    if is_path(command) {
        let file = folder_of(launch).join(command);
        let found = nearest(name, file.parent().map(Path::to_owned))
            .map(|near| Path::new(command).with_file_name(near))
            .or_else(|| find_in(name, on_path(launch)))
            .or_else(|| elsewhere(name, launch));
        return match found {
            Some(found) => format!("did you mean {}?", found.display()),
            None if Path::new(command).is_relative() => {
                format!(
                    "give the full path, or set \"cwd\": it was sought in {}",
                    folder_of(launch).display()
                )
            }
            None => "install or build the server, or correct the path".into(),
        };
    }
    if let Some(found) = elsewhere(name, launch) {
        return add_to_path(&found);
    }
    let unwrapped = name.trim_matches([' ', '"', '\'']).trim_end_matches(".exe").trim_end_matches(".cmd");
    let meant =
        [unwrapped.to_owned(), format!("{name}3")].into_iter().find(|meant| is_on_path(meant, launch));
    let package = LAUNCHERS.iter().find(|(launcher, _)| *launcher == name);
    // A launcher's name is no slip, however like another it is.
    let meant = if package.is_some() { meant } else { meant.or_else(|| nearest(name, on_path(launch))) };
    match (meant, package) {
        (Some(meant), _) => format!("did you mean {meant}?"),
        (None, Some((_, package))) => format!("install {package}, which brings {name}"),
        (None, None) if name == "cmd" => "drop \"cmd /c\", which only Windows has".into(),
        (None, None) => format!("install {name}, or give its full path"),
    }
}

/// The hint for a command that was `found` outside the server's `PATH`.
pub(super) fn add_to_path(found: &Path) -> String {
    format!(
        "{} exists, but its folder is not on this server's PATH; add it to PATH in \"env\"",
        found.display()
    )
}

pub(super) fn is_on_path(name: &str, launch: &Launch) -> bool {
    find_in(name, on_path(launch)).is_some()
}

/// `name` in a folder that the server's `PATH` lacks: a version manager's, rollcall's own, the project's.
pub(super) fn elsewhere(name: &str, launch: &Launch) -> Option<PathBuf> {
    let home =
        launch.env.get(OsStr::new("HOME")).map(PathBuf::from).or_else(env::home_dir).unwrap_or_default();
    let usual = USUAL_FOLDERS.iter().flat_map(|folder| match folder.split_once("/*/") {
        Some((versions, inside)) => {
            newest_first(&home.join(versions)).map(|version| version.join(inside)).collect()
        }
        None => vec![home.join(folder)],
    });
    let own = env::var_os("PATH").unwrap_or_default();
    let project = ["", "node_modules/.bin", ".venv/bin"].map(|inside| folder_of(launch).join(inside));
    find_in(name, env::split_paths(&own).chain(usual).chain(project))
}

/// The hint for a whole command line in `command`.
fn split_command_line(launch: &Launch) -> Option<String> {
    let words = shell_words::split(&launch.command).ok()?;
    let (program, args) = words.split_first().filter(|(_, args)| !args.is_empty())?;
    // Otherwise this is a path with a space in it.
    (!is_path(program) || folder_of(launch).join(program).is_file()).then(|| {
        let args = serde_json::Value::from([args, &launch.args].concat());
        format!("\"command\" takes the program alone: use \"command\": {program:?}, \"args\": {args}")
    })
}

/// The file in `folders` whose name is a slip of the hand away from `name`.
fn nearest(name: &str, folders: impl IntoIterator<Item = PathBuf>) -> Option<String> {
    let slips = match name.len() {
        ..3 => 0,
        3..8 => 1,
        _ => 2,
    };
    let files = folders.into_iter().flat_map(fs::read_dir).flatten().flatten();
    files
        .filter_map(|file| file.file_name().into_string().ok())
        .filter(|other| other != name && other.len().abs_diff(name.len()) <= slips)
        .map(|other| {
            let rank = LAUNCHERS.iter().position(|(launcher, _)| *launcher == other).unwrap_or(usize::MAX);
            (strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase()), rank, other)
        })
        .filter(|(distance, ..)| *distance <= slips)
        .min()
        .map(|(.., other)| other)
}

fn newest_first(versions: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut versions: Vec<_> = fs::read_dir(versions).into_iter().flatten().flatten().collect();
    versions.sort_by_cached_key(|version| {
        let name = version.file_name().to_string_lossy().into_owned();
        name.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect::<Vec<u32>>()
    });
    versions.into_iter().rev().map(|version| version.path())
}

fn find_in(name: &str, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    folders.into_iter().find_map(|folder| which::which_in(name, Some(&folder), &folder).ok())
}

fn on_path(launch: &Launch) -> Vec<PathBuf> {
    path_of(launch).into_iter().flat_map(env::split_paths).collect()
}

fn path_of(launch: &Launch) -> Option<&OsString> {
    launch.env.iter().find_map(|(name, value)| name.eq_ignore_ascii_case("PATH").then_some(value))
}

/// The folder that the process would start in.
fn folder_of(launch: &Launch) -> PathBuf {
    launch.cwd.clone().or_else(|| env::current_dir().ok()).unwrap_or_default()
}

fn is_path(command: &str) -> bool {
    command.contains(std::path::is_separator)
}
