//! Where clients keep their files: a base folder, and a pattern under it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::os::host::Host;

/// The folder that a user's file is under.
#[derive(Clone, Copy)]
pub enum Base {
    Home,
    /// Where desktop programs keep their settings.
    App,
    /// `App` as a packaged Windows app sees it: the folder of the first name's package if the second, a file, is there.
    Packaged(&'static str, &'static str),
    /// The folder that a variable names, else this one under the home folder.
    Var(&'static str, &'static str),
    /// An administrator's folder, for all users.
    System(&'static str),
    /// The file that a variable names, else this one. The pattern beside it is empty.
    SystemFile(&'static str, &'static str),
}

impl Base {
    pub fn folder(self, host: &Host) -> Option<PathBuf> {
        match self {
            Self::Home => host.home.clone(),
            Self::Var(name, default) => host.folder(name, default),
            Self::App => host.app_folder(),
            Self::Packaged(package, file) => {
                let pattern = format!("Packages/{package}/LocalCache/Roaming/{file}");
                let own = matching(&host.folder("LOCALAPPDATA", "AppData/Local")?, &pattern).pop();
                own.and_then(|own| Some(before(&own, file)?.to_owned())).or_else(|| host.app_folder())
            }
            Self::SystemFile(name, default) => {
                Some(host.var(name).filter(|it| !it.is_empty()).unwrap_or(default.into()).into())
            }
            Self::System(folder) => Some(folder.into()),
        }
    }
}

/// What stands before `pattern` in `path`, if the path ends in it.
pub(super) fn before<'a>(path: &'a Path, pattern: &str) -> Option<&'a Path> {
    pattern
        .rsplit_terminator('/')
        .try_fold(path, |rest, part| rest.parent().filter(|_| is_called(rest, part)))
}

fn is_called(path: &Path, part: &str) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    part.split_once('*').map_or(name == part, |(start, end)| name.starts_with(start) && name.ends_with(end))
}

/// The regular files at `pattern` under `base`. A pipe that nobody has named is not to be waited for.
pub(super) fn matching(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let step = |folder: PathBuf, part: &str| match part.contains('*') {
        true => fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path())
            .filter(|it| is_called(it, part))
            .collect(),
        false => vec![folder.join(part)],
    };
    let mut files = pattern.split_terminator('/').fold(vec![base.to_owned()], |folders, part| {
        folders.into_iter().flat_map(|it| step(it, part)).collect()
    });
    files.retain(|file| file.is_file());
    files.sort();
    files
}

/// The files that exist at these places.
pub fn existing(places: &[(Base, &str)], host: &Host) -> Vec<PathBuf> {
    let files = |(base, pattern): &(Base, &str)| Some(matching(&base.folder(host)?, pattern));
    places.iter().filter_map(files).flatten().collect()
}
