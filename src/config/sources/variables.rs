//! Variables that a client takes from files of its own, and then treats as part of its environment.

use super::source::Source;
use crate::{
    agents::{
        clients::{CLAUDE_CODE, CODEX, CODEX_FOLDER, GEMINI, GEMINI_HOME},
        existing,
    },
    config::{
        fetch,
        parse::{env_file::assignments, file::ConfigFile},
        resolve::secrets,
    },
    os::host::env_name,
};

/// Adds them to the source's host, and returns a warning if their file cannot be read.
pub fn add(source: &mut Source) -> Option<String> {
    let dialect = source.file.dialect;
    let variables = match of_client(source) {
        Ok(variables) => variables,
        Err(warning) => return Some(warning),
    };
    for (name, value) in variables.into_iter().filter(|(name, _)| !name.is_empty() && !name.contains('=')) {
        secrets::note(&name, &value);
        // Gemini CLI alone lets the real environment win.
        if *dialect != GEMINI.dialect || source.host.var(&name).is_none() {
            source.host.env.insert(env_name(name), value.into());
        }
    }
    None
}

fn of_client(source: &Source) -> Result<Vec<(String, String)>, String> {
    let Source { file, host, .. } = source;
    let env_files = if *file.dialect == CLAUDE_CODE.dialect {
        return Ok(of_claude_code(source));
    } else if *file.dialect == CODEX.dialect {
        existing(&[(CODEX_FOLDER, ".env")], host)
    } else if *file.dialect == GEMINI.dialect {
        // A project's `.env` may be a stranger's, so it is only for that project's own, trusted servers.
        let folders =
            file.project(host).filter(|_| source.is_trusted()).into_iter().flat_map(|it| it.ancestors());
        let projects = folders.flat_map(|folder| [folder.join(".gemini/.env"), folder.join(".env")]);
        let users = existing(&[(GEMINI_HOME, ".gemini/.env"), (GEMINI_HOME, ".env")], host);
        projects.filter(|path| path.is_file()).chain(users).collect()
    } else {
        Vec::new()
    };
    let Some(path) = env_files.first() else { return Ok(Vec::new()) };
    let text = fetch::read(path).map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
    Ok(assignments(&text))
}

/// The `env` of the user's and the administrator's settings. The switches report those that cannot be read.
fn of_claude_code(Source { host, .. }: &Source) -> Vec<(String, String)> {
    let users = CLAUDE_CODE.unread.iter().flat_map(|settings| settings.user_files(host));
    let mut variables = Vec::new();
    for settings in
        users.chain(existing(CLAUDE_CODE.managed_settings, host)).flat_map(|it| ConfigFile::read(&it, host))
    {
        let members = settings.root.get("env").into_iter().flat_map(|env| env.members());
        variables
            .extend(members.filter_map(|(name, value)| Some((name.to_owned(), value.scalar()?.to_owned()))));
    }
    variables
}
