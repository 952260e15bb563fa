//! Why a server is missing, left on disk for the agent's next hook.
//!
//! An agent may give up on a wrapper, and end it, before any hook has asked it why its server is down.

use std::{fs, io, path::PathBuf};

use crate::{
    guard::{Guard, detect::fingerprint, note::wording, request::ConnectionKey, session::Carryover, stored},
    os::lineage,
    report::{State, api::ServerReport},
    state::StateDir,
};

/// One failure, in a file named for its agent and its server.
pub struct PendingFailure {
    path: PathBuf,
    agent: String,
    server: String,
}

impl PendingFailure {
    pub fn for_agents(state: &StateDir, agents: &[String]) -> io::Result<Vec<Self>> {
        Ok(all(state)?.into_iter().filter(|failure| agents.contains(&failure.agent)).collect())
    }

    pub fn text(&self) -> io::Result<Option<String>> {
        stored::load(&self.path)
    }

    /// An error is ignored: another process may have removed it first, and at worst it is told twice.
    pub fn forget(self) {
        fs::remove_file(self.path).ok();
    }
}

impl Guard {
    /// For a gateway on stdio that is ending: stores the failures that its agent has not been told of. Blocks.
    pub fn leave_pending_failures(&self, state: &StateDir, servers: &[ServerReport]) -> io::Result<()> {
        let Some((agent, told)) = self.locked(|memory| memory.sessions.agent_and_told()) else {
            return Ok(());
        };
        let is_untold = |server: &&ServerReport| failure_of(server).is_some_and(|it| !told.contains(&it));
        for server in servers.iter().filter(is_untold) {
            let path = folder(state).join(format!("{agent}.{}.json", server_part(&server.name)));
            stored::save(&path, wording::missing(server))?;
        }
        Ok(())
    }

    /// For a gateway that is starting: forgets the stored failures of these servers, which its agent
    /// is trying again, and whatever was stored for agents that have ended. Blocks.
    pub fn forget_outdated(state: &StateDir, servers: &[ServerReport]) -> io::Result<()> {
        for failure in all(state)? {
            let is_retried = servers.iter().any(|server| server_part(&server.name) == failure.server)
                && *ConnectionKey::of_parent_process().0 == *failure.agent;
            if is_retried || !lineage::is_alive(&failure.agent) {
                failure.forget();
            }
        }
        Carryover::all(state)?.iter().filter(|it| !it.agent_is_alive()).try_for_each(Carryover::remove)
    }
}

/// A hash that stays the same while the server is missing for the same cause.
pub fn failure_of(server: &ServerReport) -> Option<u64> {
    let missing = matches!(server.state.parse(), Ok(State::Failed | State::Starting));
    let failure = server.failure.as_ref().filter(|_| missing)?;
    Some(fingerprint::of_text(&format!("{}\n{}", server.name, failure.cause)))
}

fn all(state: &StateDir) -> io::Result<Vec<PendingFailure>> {
    let parse = |name: &String| {
        let (agent, server) = name.split_once('.')?;
        Some(PendingFailure {
            path: folder(state).join(format!("{name}.json")),
            agent: agent.into(),
            server: server.into(),
        })
    };
    Ok(stored::names_in(&folder(state))?.iter().filter_map(parse).collect())
}

fn folder(state: &StateDir) -> PathBuf {
    state.join("missing")
}

fn server_part(name: &str) -> String {
    format!("{:016x}", fingerprint::of_text(name))
}
