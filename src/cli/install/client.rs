//! The clients that rollcall can install itself into.

use std::path::PathBuf;

use crate::{
    cli::hook::Agent,
    config::{Dialect, Host, clients},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
    #[value(alias = "gemini-cli")]
    Gemini,
}

/// Where and how a client's hooks are registered.
pub struct HookFile {
    pub path: PathBuf,
    pub agent: Agent,
    /// Five seconds, in the client's unit.
    pub timeout: u32,
}

impl Client {
    pub fn dialect(self) -> &'static Dialect {
        match self {
            Self::ClaudeCode => &clients::CLAUDE_CODE,
            Self::ClaudeDesktop => &clients::CLAUDE_DESKTOP,
            Self::Codex => &clients::CODEX,
            Self::Cursor => &clients::CURSOR,
            Self::VsCode => &clients::VS_CODE,
            Self::Gemini => &clients::GEMINI,
        }
    }

    pub fn hook_file(self, host: &Host) -> Option<HookFile> {
        let (base, name, agent, timeout) = match self {
            Self::ClaudeCode => (clients::CLAUDE_FOLDER, "settings.json", Agent::ClaudeCode, 5),
            Self::Codex => (clients::CODEX_FOLDER, "hooks.json", Agent::Codex, 5),
            Self::Gemini => (clients::GEMINI_HOME, ".gemini/settings.json", Agent::Gemini, 5000),
            Self::ClaudeDesktop | Self::Cursor | Self::VsCode => return None,
        };
        Some(HookFile { path: base.folder(host)?.join(name), agent, timeout })
    }
}
