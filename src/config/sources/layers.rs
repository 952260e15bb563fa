//! Clients that merge an entry, key by key, into the one of the same name in their other files.

use std::path::PathBuf;

use super::trust;
use crate::{
    agents::existing,
    config::{model::ConfigError, parse::file::ConfigFile},
    os::host::Host,
};

/// Completes the entries of `file` from the files below it, and returns those that cannot be read.
pub fn merge(file: &mut ConfigFile, host: &Host) -> Vec<ConfigError> {
    let mut errors = Vec::new();
    for (path, needs_trust) in below(file, host) {
        match ConfigFile::read_as(file.dialect, &path, host) {
            Ok(base) if needs_trust && !trust::is_trusted(&base) => {}
            Ok(base) => inherit(file, &base),
            Err(error) => errors.push(error),
        }
    }
    errors
}

/// The nearest first, each with whether it is a project's.
fn below(file: &ConfigFile, host: &Host) -> Vec<(PathBuf, bool)> {
    let dialect = file.dialect;
    if !dialect.merges_entries {
        return Vec::new();
    }
    let users = [dialect.user_files(host), existing(dialect.defaults, host)].concat();
    let (mut files, project) = (Vec::new(), file.project(host));
    if let Some(own) = users.iter().position(|path| *path == file.absolute) {
        return users.into_iter().skip(own + 1).map(|path| (path, false)).collect();
    } else if let Some(project) = project {
        let there = host.at(project);
        let above = there.project_folders().skip(1).flat_map(|folder| dialect.project_files(folder));
        files.extend(above.filter(|path| !users.contains(path)).map(|path| (path, true)));
    } else if !dialect.profile_files(host).contains(&file.absolute) {
        return files;
    }
    files.extend(users.into_iter().map(|path| (path, false)));
    files
}

fn inherit(file: &mut ConfigFile, base: &ConfigFile) {
    for path in file.dialect.tables {
        let Some((table, bases)) = file.root.descend_mut(path).zip(base.root.descend(path)) else { continue };
        // opencode keeps one of its tables inside the other.
        let is_table = |name: &str| file.dialect.tables.contains(&&[*path, &[name]].concat()[..]);
        for (name, inherited) in bases.members().into_iter().filter(|(name, _)| !is_table(name)) {
            if let Some(entry) = table.descend_mut(&[name]) {
                entry.inherit(inherited);
            }
        }
    }
}
