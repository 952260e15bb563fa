//! A file that is part of a roster, and how it came to be.

use std::path::Path;

use crate::{
    config::parse::{file::ConfigFile, tree::Node},
    os::host::Host,
};

/// How a file came to be read. Of one client's entries with one name, that of the later kind counts.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Provenance {
    /// On the command line.
    Named,
    /// Found in the project, and not confirmed. Its entries are listed, and nothing else of it takes effect.
    Untrusted,
    /// One of the user's profiles. Which of them the client is started with is not known, so it replaces nothing.
    Profile,
    /// Part of a plugin or extension that the user has installed.
    Plugin,
    /// An administrator's defaults.
    Defaults,
    User,
    /// Found in the project, and confirmed.
    Project,
    /// An entry that `~/.claude.json` keeps for this project.
    Local,
    /// An administrator's last word.
    Managed,
}

pub struct Source {
    pub file: ConfigFile,
    pub provenance: Provenance,
    /// With the variables that a client adds for a plugin.
    pub host: Host,
    /// What the client puts before the names of its servers.
    pub name_prefix: String,
}

impl Source {
    pub fn new(file: ConfigFile, provenance: Provenance, host: &Host) -> Self {
        Self { file, provenance, host: host.clone(), name_prefix: String::new() }
    }

    pub fn is_named(&self) -> bool {
        self.provenance == Provenance::Named
    }

    pub fn is_trusted(&self) -> bool {
        self.provenance != Provenance::Untrusted
    }

    /// The `"rollcall"` object, if it counts. A plugin's author has no say in the gateway's settings.
    pub fn settings(&self) -> Option<&Node> {
        self.file
            .settings()
            .filter(|_| !matches!(self.provenance, Provenance::Untrusted | Provenance::Plugin))
    }

    /// The folder that the client has open when it reads the file.
    pub fn workspace(&self) -> &Path {
        let is_this_project = |project: &&Path| self.host.project_folders().any(|folder| folder == *project);
        self.file
            .project(&self.host)
            .filter(|it| self.is_named() || is_this_project(it))
            .unwrap_or(&self.host.cwd)
    }
}
