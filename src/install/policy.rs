//! A client's rules that know a server by its command or URL, which a wrapper would hide from them.

use std::path::{Path, PathBuf};

use crate::{
    agents::AgentProfile,
    config::{
        ConfigError, Host,
        edit::{Part, UserFile},
    },
};

/// The rules in force for one client.
#[derive(Default)]
pub struct Policy(Vec<Rule>);

struct Rule {
    file: PathBuf,
    key: &'static str,
    binds: Binds,
}

/// The entries whose verdict a wrapper could change.
enum Binds {
    /// Once a list allows by command, only the commands in it are launched. This is one, if it is known.
    All(Vec<String>),
    /// A wrapped remote server has no URL for the client to judge.
    Remotes,
    Command(Vec<String>),
}

impl Policy {
    /// The user's and the machine's rules, and those of the projects at `roots`.
    pub fn of<'a>(
        agent: &AgentProfile,
        roots: impl Iterator<Item = &'a Path>,
        host: &Host,
    ) -> Result<Self, ConfigError> {
        let mut files: Vec<_> = roots.flat_map(|root| agent.policies(host, root)).collect();
        files.sort();
        files.dedup();
        let mut policy = Self::default();
        for file in files {
            let document = UserFile::read(&file, host)?.document;
            let list = |key: &str| document.children(&[key.to_owned()]);
            let mut add = |key, binds| policy.0.push(Rule { file: file.clone(), key, binds });
            // Codex's requirements give each allowed server an `identity`, which is its command or URL.
            if list("mcp_servers").iter().any(|server| server.get("identity").is_some()) {
                add("mcp_servers", Binds::All(Vec::new()));
            }
            for key in ["allowedMcpServers", "deniedMcpServers"] {
                for rule in list(key) {
                    let words = |list: &Part| {
                        list.children().iter().filter_map(Part::scalar).map(Into::into).collect()
                    };
                    match rule.get("serverCommand").map(words) {
                        Some(words) if key == "allowedMcpServers" => add(key, Binds::All(words)),
                        Some(words) => add(key, Binds::Command(words)),
                        None if rule.get("serverUrl").is_some() => add(key, Binds::Remotes),
                        None => {}
                    }
                }
            }
        }
        Ok(policy)
    }

    /// Whether a rule may allow this very command line.
    pub fn names(&self, words: &[String]) -> bool {
        self.0
            .iter()
            .any(|rule| matches!(&rule.binds, Binds::All(allowed) if allowed.is_empty() || allowed == words))
    }

    /// Says which rule needs to see this command line, or with no words, a remote server's URL.
    pub fn permits_wrapping(&self, words: &[String]) -> Result<(), String> {
        // Either side may hold a variable, which the client fills in before it compares.
        let may_equal =
            |(one, other): (&String, &String)| one == other || one.contains("${") || other.contains("${");
        let binds = |rule: &&Rule| match &rule.binds {
            Binds::All(_) => true,
            Binds::Remotes => words.is_empty(),
            Binds::Command(denied) => denied.len() == words.len() && denied.iter().zip(words).all(may_equal),
        };
        let what = if words.is_empty() { "URL" } else { "command" };
        self.0.iter().find(binds).map_or(Ok(()), |Rule { file, key, .. }| {
            Err(format!("\"{key}\" in {} goes by its {what}, which a wrapper would hide", file.display()))
        })
    }
}
