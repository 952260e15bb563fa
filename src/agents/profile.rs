//! All that rollcall knows of one agent client.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    dialect::{Dialect, PLAIN},
    places::{Base, existing},
    tool_rules::{self, ToolRules},
};
use crate::os::{host::Host, shell::WindowsShell};

/// One agent client. Each profile says only how it differs from [`UNKNOWN`].
pub struct AgentProfile {
    /// How it reads its files, and what it is called.
    pub dialect: Dialect,
    /// Its settings, where people put servers that it never looks for.
    pub unread: Option<Dialect>,
    /// Other spellings of its [`id`](Self::id) on a command line.
    pub aliases: &'static [&'static str],
    /// How its name in `clientInfo` starts.
    pub client_info: &'static [&'static str],
    /// An administrator's files that say which servers it may have.
    pub managed_settings: &'static [(Base, &'static str)],
    pub hooks: Option<Hooks>,
    pub results: ResultReading,
    /// It lists tools at its start, and ignores `list_changed`.
    pub lists_once: bool,
    /// How long it waits for a server to start, where the entry does not say.
    pub start_timeout: Option<Duration>,
    /// The variable that overrides that, in milliseconds.
    pub start_timeout_variable: Option<&'static str>,
    /// The variable in which it tells its servers the id of its session, which is no secret.
    pub session_variable: Option<&'static str>,
    /// What it, or its model, refuses in a tool.
    pub tool_rules: &'static ToolRules,
}

/// A client of which nothing is known.
pub const UNKNOWN: AgentProfile = AgentProfile {
    dialect: PLAIN,
    unread: None,
    aliases: &[],
    client_info: &[],
    managed_settings: &[],
    hooks: None,
    results: WHOLE_RESULT,
    lists_once: false,
    session_variable: None,
    start_timeout: None,
    start_timeout_variable: None,
    tool_rules: &tool_rules::UNKNOWN,
};

/// The hooks in which a client runs `rollcall hook ID`.
pub struct Hooks {
    /// Where `install` registers them; none if that is left to the user.
    pub file: Option<HookFile>,
    /// The events, each with its matcher if it has one.
    pub events: &'static [(&'static str, Option<&'static str>)],
    /// Its hooks can only report a compaction, and cannot speak to the model.
    pub compaction_only: bool,
    /// It appends a hook's words to the tool's output, and cuts them off after an output of this size.
    pub longest_tool_output: Option<usize>,
}

pub(super) const NO_HOOKS: Hooks =
    Hooks { file: None, events: &[], compaction_only: false, longest_tool_output: None };

/// The file that a client reads its hooks from.
pub struct HookFile {
    pub base: Base,
    pub path: &'static str,
    /// Five seconds, in the client's unit.
    pub timeout: u32,
    pub shell: WindowsShell,
}

/// How much of a tool's result a client shows its model, as seen in the requests that it sends.
#[derive(Clone, Copy)]
pub struct ResultReading {
    /// Where a result has `structuredContent`, the model gets that in place of the text.
    pub drops_text: bool,
    /// It is known to show the text even then. With neither, a client may read either half.
    pub shows_text: bool,
    /// With `isError` the model gets the text all the same, cut like this.
    pub error_text: Option<Cut>,
    pub text: Option<Cut>,
    pub structure: Option<Cut>,
}

pub(super) const WHOLE_RESULT: ResultReading =
    ResultReading { drops_text: false, shows_text: false, error_text: None, text: None, structure: None };

/// How a client shortens a long result.
#[derive(Clone, Copy)]
pub struct Cut {
    /// Somewhat under the bytes at which it was seen to cut.
    pub limit: usize,
    /// If it cuts out the middle, at least this many bytes of the end are left.
    pub kept_end: usize,
}

impl AgentProfile {
    /// As a command line spells it.
    pub fn id(&self) -> &'static str {
        self.dialect.id
    }

    /// As a sentence spells it.
    pub fn name(&self) -> &'static str {
        self.dialect.name
    }

    /// The settings files that exist and bind it when it is started in `folder`. A later one overrides an earlier.
    pub fn policies(&self, host: &Host, folder: &Path) -> Vec<PathBuf> {
        let managed = existing(self.managed_settings, host);
        let Some(settings) = &self.unread else { return managed };
        // The last of a project's files is the user's own, and holds throughout the repository.
        let local =
            host.at(folder).main_worktree().zip(settings.project.last()).map(|(root, name)| root.join(name));
        let mut files = settings.user_files(host);
        for file in settings.project_files(folder).into_iter().chain(local).chain(managed) {
            if file.is_file() && !files.contains(&file) {
                files.push(file);
            }
        }
        files
    }

    /// How long the client that has launched this process waits for it to start, where the entry does not say.
    pub fn start_patience(&self) -> Option<Duration> {
        let millis =
            self.start_timeout_variable.and_then(|name| std::env::var(name).ok()?.trim().parse::<u32>().ok());
        millis.filter(|&it| it > 0).map(|it| Duration::from_millis(it.into())).or(self.start_timeout)
    }

    pub fn dialects(&self) -> impl Iterator<Item = &Dialect> {
        std::iter::once(&self.dialect).chain(&self.unread)
    }
}

impl PartialEq for AgentProfile {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl std::fmt::Debug for AgentProfile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.id())
    }
}

impl HookFile {
    /// Where it is, or would be.
    pub fn locate(&self, host: &Host) -> Option<PathBuf> {
        Some(self.base.folder(host)?.join(self.path).components().collect())
    }
}

impl ResultReading {
    /// Whether the model is given a result's `structuredContent` in place of its text.
    pub fn reads_structure(&self, has_structure: bool, is_error: bool) -> bool {
        self.drops_text && has_structure && !(is_error && self.error_text.is_some())
    }

    /// How such a result is cut, if it is.
    pub fn cut(&self, has_structure: bool, is_error: bool) -> Option<Cut> {
        let usual = if self.reads_structure(has_structure, is_error) { self.structure } else { self.text };
        self.error_text.filter(|_| is_error).or(usual)
    }
}
