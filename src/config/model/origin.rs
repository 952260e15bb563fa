//! Where in which file something is written.

use std::{fmt, path::PathBuf};

use crate::agents::AgentProfile;

/// Where an entry stands, for hints.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    /// The file as the user named it, and the entry's line. None for a server given on the command line.
    pub place: Option<(PathBuf, usize)>,
    /// The client that the file belongs to, where the file was found and not named.
    pub client: Option<String>,
    /// The id of the client that the file belongs to, such as `claude-code`, also where the file was named.
    pub agent: Option<&'static str>,
    /// The keys that lead to the entry in its file. An index into a list is in decimal.
    pub keys: Vec<String>,
}

impl Origin {
    /// The profile of the client that the file belongs to.
    pub(crate) fn profile(&self) -> Option<&'static AgentProfile> {
        AgentProfile::named(self.agent?)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some((file, line)) => write!(f, "{}:{line}", file.display()),
            None => f.write_str("the command line"),
        }
    }
}
