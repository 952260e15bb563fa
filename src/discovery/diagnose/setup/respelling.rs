//! Finds what a path that leads nowhere may have been meant as.

use std::{
    env,
    path::{Component, Path, PathBuf},
};

use super::{
    case::Case,
    machine::{self, near_names},
};
use crate::{os::IS_WINDOWS, report::Finding};

/// The folders that builds of JavaScript write to.
pub const BUILD_FOLDERS: &[&str] = &["dist", "build", "lib", "out"];

/// Another spelling of a path, which exists.
pub struct Respelling {
    pub finding: Finding,
    /// What is wrong with the path as it is, to follow its name.
    pub why: String,
    pub from: String,
    pub to: String,
}

/// What `path` may have been meant as, the likeliest first.
pub fn respellings<'a>(case: &'a Case, path: &'a str) -> impl Iterator<Item = Respelling> + 'a {
    let whole = move |finding, why: &str, to: PathBuf| Respelling {
        finding,
        why: why.into(),
        from: path.into(),
        // Part by part, so that it has Windows' own separators.
        to: if IS_WINDOWS { to.components().collect() } else { to }.display().to_string(),
    };
    let home = case.machine.home();
    let slashed = path.replace('\\', "/");
    let mut found = Vec::new();
    if let Some((from, to)) = expanded(case, path) {
        let why = format!("is passed on as it is written, since only a shell expands {from}");
        found.push(Respelling {
            finding: Finding::ArgumentUnexpanded,
            why: why.clone(),
            from: from.clone(),
            to: to.clone(),
        });
        found.push(whole(Finding::ArgumentUnexpanded, &why, slashed.replacen(&from, &to, 1).into()));
    }
    found.push(whole(
        Finding::ArgumentQuoted,
        "has quotes or spaces around it that only a shell takes off",
        path.trim().trim_matches(['"', '\'']).into(),
    ));
    let foreign = if IS_WINDOWS { "is written for macOS, Linux or WSL" } else { "is written for Windows" };
    found.extend(translations(&slashed).map(|to| whole(Finding::OtherSystem, foreign, to.into())));
    found.push(whole(
        Finding::ArgumentQuoted,
        "has a backslash that only a shell takes out",
        path.replace("\\ ", " ").into(),
    ));
    let in_a_home =
        slashed.split_once("/Users/").or(slashed.split_once("/home/")).filter(|(root, _)| root.len() <= 2);
    if let Some((_, inside)) =
        in_a_home.and_then(|(_, rest)| rest.split_once('/')).filter(|(_, inside)| !inside.is_empty())
    {
        found.push(whole(
            Finding::OtherSystem,
            "lies in a home folder that this machine does not have",
            home.join(inside),
        ));
    }
    if Path::new(path).is_relative() {
        let beside_config = case
            .config
            .origin
            .place
            .as_ref()
            .and_then(|(file, _)| Some(std::path::absolute(file).ok()?.parent()?.to_owned()));
        let why = format!("does not exist in {}, where the server starts", case.folder().display());
        let bases = beside_config.into_iter().chain(env::current_dir()).chain([home]);
        found.extend(
            bases.map(|base| whole(Finding::PathMissing, &why, base.join(path.trim_start_matches("./")))),
        );
    }
    let separator = if IS_WINDOWS && path.contains('\\') { '\\' } else { '/' };
    for (from, to) in BUILD_FOLDERS.iter().flat_map(|from| BUILD_FOLDERS.iter().map(move |to| (from, to))) {
        let why = format!("does not exist, and the server is built into {to}");
        found.push(Respelling {
            finding: Finding::PathMissing,
            why,
            from: format!("{from}{separator}"),
            to: format!("{to}{separator}"),
        });
    }
    found.extend(declared_entry_point(case, path).map(|file| {
        whole(Finding::PathMissing, "does not exist, and package.json names another file", file)
    }));
    found.extend(misspelt_part(case, path));
    found.into_iter().filter(move |Respelling { finding, from, to, .. }| {
        let meant = case.folder().join(path.replacen(from, to, 1));
        // A server may create the file, but not the folder that it lies in.
        let may_be_created = *finding == Finding::ArgumentUnexpanded
            && meant.extension().is_some_and(|ending| ending != "js" && ending != "py");
        meant.exists()
            || may_be_created
                && (IS_WINDOWS || !to.contains('\\') && !path.contains('\\'))
                && meant.parent().is_some_and(Path::exists)
    })
}

/// What a path of the other family of systems may be called here. WSL and Git Bash show drive `C:` as `/mnt/c`
/// and `/c`, and a virtual environment keeps its programs in `bin` or in `Scripts`.
fn translations(slashed: &str) -> impl Iterator<Item = String> {
    let (on_its_drive, in_venv): (_, fn(&str) -> String) = if IS_WINDOWS {
        let rest = slashed.strip_prefix("/mnt/").or(slashed.strip_prefix('/'));
        let parts = rest.and_then(|rest| rest.split_once('/')).filter(|(drive, _)| drive.len() == 1);
        (parts.map(|(drive, rest)| format!("{}:/{rest}", drive.to_uppercase())), |path| {
            path.replace("/bin/python3", "/bin/python").replace("/bin/", "/Scripts/") + ".exe"
        })
    } else {
        let parts = slashed.split_once(":/").filter(|(drive, _)| drive.len() == 1);
        (parts.map(|(drive, rest)| format!("/mnt/{}/{rest}", drive.to_lowercase())), |path| {
            path.replace("/Scripts/", "/bin/").trim_end_matches(".exe").to_owned()
        })
    };
    let in_venv = in_venv(on_its_drive.as_deref().unwrap_or(slashed));
    [in_venv].into_iter().chain(on_its_drive)
}

/// The `~` or variable that `path` begins with, and what it stands for.
pub fn expanded(case: &Case, path: &str) -> Option<(String, String)> {
    let start = path.split(['/', '\\']).next().filter(|start| start.starts_with(['~', '$', '%']))?;
    let value = match start.trim_matches(['$', '%', '{', '}']).trim_start_matches("env:") {
        "~" | "HOME" | "USERPROFILE" | "userHome" => case.machine.home(),
        "PWD" | "(pwd)" | "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => {
            env::current_dir().ok()?
        }
        name => case.machine.variable(name).filter(|value| Path::new(value).is_absolute())?.into(),
    };
    Some((start.to_owned(), value.display().to_string()))
}

/// The file that the nearest `package.json` above a missing script names as its program.
fn declared_entry_point(case: &Case, path: &str) -> Option<PathBuf> {
    let script = case.script().filter(|_| case.target() == Some(path) && Path::new(path).is_absolute())?;
    let (folder, manifest) =
        script.ancestors().skip(1).take(2).find_map(|folder| Some((folder, machine::manifest(folder)?)))?;
    let only_bin =
        manifest["bin"].as_object().filter(|bins| bins.len() == 1).and_then(|bins| bins.values().next());
    let file = [only_bin.unwrap_or(&manifest["bin"]), &manifest["main"]]
        .into_iter()
        .find_map(|file| file.as_str())?;
    Some(folder.join(file.trim_start_matches("./")))
}

/// The first part of `path` that does not exist, if a name beside it differs by a slip.
fn misspelt_part(case: &Case, path: &str) -> Option<Respelling> {
    let (mut folder, mut written) = (case.folder(), PathBuf::new());
    for part in Path::new(path).components() {
        if let Component::Normal(name) = part
            && !folder.join(name).exists()
        {
            let name = name.to_str()?;
            // `notes2` is no slip for `notes1`.
            let near = near_names(name, &[folder])
                .into_iter()
                .find(|near| machine::numbers(near) == machine::numbers(name))?;
            let [from, to] = [name, &near].map(|name| written.join(name).display().to_string());
            return Some(Respelling {
                finding: Finding::PathMissing,
                why: format!("does not exist, and {to} does"),
                from,
                to,
            });
        }
        folder.push(part);
        written.push(part);
    }
    None
}
