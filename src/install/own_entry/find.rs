//! Finding the entry that has started this wrapper.

use std::{cmp::Reverse, path::Path};

use super::target::may_be_filled_in;
use crate::{
    agents::AGENTS,
    config::{
        ConfigError, ConfigFile, Host,
        edit::{Document, EntryEditor},
        invocation::{Invocation, values_of},
        trust,
    },
    install::entries::places,
};

pub struct Found {
    pub file: ConfigFile,
    pub keys: Vec<String>,
    /// The wrapper was not told the file, which is a project's that the user has not confirmed.
    pub is_guess: bool,
}

/// How well an entry fits this process, the weightiest sign first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    has_same_words: bool,
    /// It is not kept for some other project.
    applies_here: bool,
    /// Its variables that this process has as they are written, less those that it has not.
    variables: isize,
    is_for_this_project: bool,
    is_under_own_name: bool,
}

/// The wrapper `name` that runs `rollcall ARGS`, in the file that its `--config` names.
pub fn in_config(config: &Path, name: &str, args: &[String], host: &Host) -> Result<Found, ConfigError> {
    let path = host.cwd.ancestors().map(|it| it.join(config)).find(|it| it.is_file());
    let path = path.ok_or_else(|| ConfigError::new(config, None, "there is no such file"))?;
    let file = ConfigFile::read(&path, host)?;
    let (_, keys) = best_entry(&file, name, args, host)
        .ok_or_else(|| ConfigError::new(&path, None, format!("it has no wrapper named {name}")))?;
    Ok(Found { file, keys, is_guess: false })
}

/// The wrapper `name` that runs `rollcall ARGS`, in any client's files.
pub fn anywhere(name: &str, args: &[String], host: &Host) -> Option<Found> {
    let dialects = || AGENTS.iter().map(|agent| &agent.dialect);
    let users: Vec<_> = dialects().flat_map(|dialect| dialect.user_files(host)).collect();
    let projects = host.project_folders().flat_map(|root| dialects().flat_map(|it| it.project_files(root)));
    let entries = users.iter().cloned().chain(projects).filter_map(|path| {
        let file = ConfigFile::read(&path, host).ok().filter(|file| file.text.contains("wrap"))?;
        let (fit, keys) = best_entry(&file, name, args, host)?;
        fit.has_same_words.then_some((fit, file, keys))
    });
    let (_, file, keys) = entries.min_by_key(|(fit, ..)| Reverse(*fit))?;
    Some(Found { is_guess: !users.contains(&file.path) && !trust::is_trusted(&file), file, keys })
}

/// The keys of the wrapper called `name` in `file` that is most like this one.
fn best_entry(file: &ConfigFile, name: &str, args: &[String], host: &Host) -> Option<(Fit, Vec<String>)> {
    let mut document = Document::parse(file.dialect.syntax, file.text.clone()).ok()?;
    let may_give = |written: &str, given: &str| written == given || may_be_filled_in(written);
    let is_given = |(name, value): &(String, String)| host.var(name).is_some_and(|it| may_give(value, &it));
    let wrappers = places(&document, &file.absolute, file.dialect).into_iter().filter_map(|place| {
        let entry = EntryEditor::new(&mut document, &place.keys);
        let words = entry.words().ok()?;
        let (command, written) = words.split_first()?;
        values_of("--name", Invocation::of(command, written)?.wrapper_flags()).find(|own| *own == name)?;
        let is_here = place.project.as_ref().map(|root| host.project_folders().any(|it| it == root));
        let fit = Fit {
            has_same_words: written.len() == args.len()
                && written.iter().zip(args).all(|(it, arg)| may_give(it, arg)),
            applies_here: is_here != Some(false),
            variables: entry
                .pairs(&entry.env_keys())
                .iter()
                .map(|it| if is_given(it) { 1 } else { -1 })
                .sum(),
            is_for_this_project: is_here == Some(true),
            is_under_own_name: place.name == name,
        };
        Some((fit, place.keys))
    });
    wrappers.min_by_key(|(fit, _)| Reverse(*fit))
}
