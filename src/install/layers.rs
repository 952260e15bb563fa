//! Entries that a client puts together from several files, as Codex does with a profile's or a project's.

use std::{collections::HashMap, path::Path};

use super::entries::places;
use crate::{
    agents::Dialect,
    config::{
        Host,
        edit::{EntryEditor, Part, UserFile},
    },
};

/// The servers whose command line one file gives and another replaces in part, each with the reason to leave it:
/// the wrapper would be left with other arguments, or its arguments with another program.
pub fn partly_replaced(dialect: &Dialect, host: &Host) -> HashMap<String, String> {
    let mut reasons = HashMap::new();
    if !dialect.merges_entries {
        return reasons;
    }
    let (mut names, mut files) = (Vec::new(), dialect.profile_files(host));
    files.extend(host.project_folders().flat_map(|root| dialect.project_files(root)));
    let users = dialect.user_files(host);
    for file in users.iter().filter_map(|path| UserFile::read(path, host).ok()) {
        names.extend(places(&file.document, &file.path, dialect).into_iter().map(|place| place.name));
        let projects = file.document.children(&["projects".to_owned()]);
        files.extend(
            projects.iter().filter_map(Part::name).flat_map(|it| dialect.project_files(Path::new(it))),
        );
    }
    // A file that cannot be read stops its client anyway.
    for mut file in
        files.iter().filter(|it| !users.contains(it)).filter_map(|it| UserFile::read(it, host).ok())
    {
        for place in places(&file.document, &file.path, dialect) {
            let keys = EntryEditor::new(&mut file.document, &place.keys).names();
            let has = |key: &str| keys.iter().any(|own| own == key);
            let is_remote =
                keys.iter().any(|key| key == "url" || key.contains("http_") || key.contains("bearer_"));
            if names.contains(&place.name) && (has("command") != has("args") || is_remote) {
                let why = format!(
                    "{} replaces a part of it, which would take a wrapper apart",
                    file.path.display()
                );
                reasons.insert(place.name, why);
            }
        }
    }
    reasons
}
