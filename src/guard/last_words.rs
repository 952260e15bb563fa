//! Why a server is missing, left on disk for the agent's next hook.
//!
//! Codex ends a wrapper whose list of tools fails, often before any hook has asked it why.

use std::{fs, io, path::PathBuf};

use super::{ConnectionKey, Guard, fingerprint, hook::failure_of, stored, wording};
use crate::{os::lineage, report::api::ServerReport, state::StateDir};

/// One note, in a file named for its agent and its server.
pub struct LastWords {
    path: PathBuf,
    agent: String,
    server: String,
}

impl LastWords {
    pub fn to_agents(state: &StateDir, agents: &[String]) -> io::Result<Vec<Self>> {
        Ok(all(state)?.into_iter().filter(|words| agents.contains(&words.agent)).collect())
    }

    pub fn text(&self) -> io::Result<String> {
        stored::load(&self.path)
    }

    /// Another process may have been first, and at worst the note is told twice.
    pub fn forget(self) {
        fs::remove_file(self.path).ok();
    }
}

impl Guard {
    /// For a gateway on stdio that is ending: leaves word of the failed servers that its agent has not been told of.
    pub fn leave_last_words(&self, state: &StateDir, servers: &[ServerReport]) -> io::Result<()> {
        let Some((agent, told)) = self.locked(|store| store.agent_and_told()) else { return Ok(()) };
        let is_untold = |server: &&ServerReport| failure_of(server).is_some_and(|it| !told.contains(&it));
        for server in servers.iter().filter(is_untold) {
            let path = folder(state).join(format!("{agent}.{}.json", server_part(&server.name)));
            stored::save(&path, wording::missing(server))?;
        }
        Ok(())
    }
}

/// For a gateway that is starting: forgets what was left of these servers, which its agent is
/// trying again, and whatever was left for agents that have ended.
pub fn retract_last_words(state: &StateDir, servers: &[ServerReport]) -> io::Result<()> {
    for words in all(state)? {
        let is_retried = servers.iter().any(|server| server_part(&server.name) == words.server)
            && *ConnectionKey::of_parent_process().0 == *words.agent;
        if is_retried || !lineage::is_alive(&words.agent) {
            words.forget();
        }
    }
    Ok(())
}

fn all(state: &StateDir) -> io::Result<Vec<LastWords>> {
    let parse = |name: &String| {
        let (agent, server) = name.strip_suffix(".json")?.split_once('.')?;
        Some(LastWords { path: folder(state).join(name), agent: agent.into(), server: server.into() })
    };
    Ok(stored::names_in(&folder(state))?.iter().filter_map(parse).collect())
}

fn folder(state: &StateDir) -> PathBuf {
    state.join("missing")
}

fn server_part(name: &str) -> String {
    format!("{:016x}", fingerprint::of_text(name))
}
