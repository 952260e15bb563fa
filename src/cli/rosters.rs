//! The roster for a command: from the files that it names, or from those that the user's clients read.

use std::path::PathBuf;

use console::style;

use super::{Error, dry_run, error::all_known, terminal::confirm};
use crate::{
    config::{self, ConfigError, ConfigFile, Found, Host, Loader, Roster, trust},
    report::redact::clean,
};

/// Reads `paths`; with none, every client's files for this user and this project, and says which on stderr.
/// If `interactive`, it asks whether to trust a project's file.
pub fn resolve(paths: &[PathBuf], interactive: bool) -> Result<Roster, ConfigError> {
    Ok(collect(paths, &Host::current(), interactive)?.finish())
}

/// [`resolve`] for a roster that is only shown: it asks nothing, and runs no command.
pub fn preview(paths: &[PathBuf]) -> Result<Roster, ConfigError> {
    Ok(collect(paths, &Host::current(), false)?.preview())
}

/// The roster to follow `before`. It asks and prints nothing, and any broken file is an error.
pub fn reload(paths: &[PathBuf], before: &Roster) -> Result<Roster, ConfigError> {
    if !paths.is_empty() {
        return config::load(paths);
    }
    let host = Host::current();
    let Found { loader, errors, .. } = config::search(&host, before, |_, _| false);
    errors.into_iter().next().map_or_else(|| Ok(loader.finish()), Err)
}

/// Leaves in `roster` the servers with these `names`, or all if there is none, and refuses a name that no server has.
pub fn select(roster: &mut Roster, names: &[String]) -> Result<(), Error> {
    let known: Vec<_> = roster.servers.iter().map(|server| server.name.clone()).collect();
    all_known(&roster.select(names), known.iter().map(String::as_str))
}

fn collect<'a>(paths: &[PathBuf], host: &'a Host, interactive: bool) -> Result<Loader<'a>, ConfigError> {
    if !paths.is_empty() {
        return Loader::of(paths, host);
    }
    let Found { loader, read, mut errors } =
        config::search(host, &Roster::default(), |file, listing| interactive && ask_for_trust(file, listing));
    match errors.len() {
        _ if !read.is_empty() => {}
        0 => errln!("No client's config for this user or this folder has a server; name a file to read it."),
        1 => return Err(errors.remove(0)),
        _ => {}
    }
    for (path, client, is_trusted) in read {
        let remark = if is_trusted { "" } else { ", not confirmed" };
        errln!("{}", style(clean(&format!("read {} ({client}{remark})", path.display()))).for_stderr().dim());
    }
    Ok(loader)
}

fn ask_for_trust(file: &ConfigFile, listing: &Roster) -> bool {
    let name = clean(&file.path.to_string_lossy());
    errln!("{name} came with this project. Opening it runs or contacts:");
    for server in &listing.servers {
        errln!("  {}  {}", style(clean(&server.name)).for_stderr().bold(), dry_run::summary(&server.written));
    }
    for command in file.commands() {
        errln!("  {}  {}", style("for a secret").for_stderr().bold(), clean(&format!("{command:?}")));
    }
    errln!(
        "They get your files and your environment. *** hides what looks like a secret; the file has it all."
    );
    if file.settings().is_some() {
        errln!("It also changes rollcall's own settings.");
    }
    if !confirm(&format!("Trust {name}?")) {
        return false;
    }
    if let Err(error) = trust::remember(file) {
        errln!("Trusted for this once, since the answer cannot be kept: {error}");
    }
    true
}
