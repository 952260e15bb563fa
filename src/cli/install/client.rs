//! The clients that rollcall can install itself into.

use std::path::PathBuf;

use crate::{
    cli::hook,
    config::{Dialect, Host, dialects},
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
    pub client: hook::Client,
    /// Five seconds, in the client's unit.
    pub timeout: u32,
}

impl Client {
    pub fn dialect(self) -> &'static Dialect {
        match self {
            Self::ClaudeCode => &dialects::CLAUDE_CODE,
            Self::ClaudeDesktop => &dialects::CLAUDE_DESKTOP,
            Self::Codex => &dialects::CODEX,
            Self::Cursor => &dialects::CURSOR,
            Self::VsCode => &dialects::VS_CODE,
            Self::Gemini => &dialects::GEMINI,
        }
    }

    pub fn hook_file(self, host: &Host) -> Option<HookFile> {
        let (base, name, client, timeout) = match self {
            Self::ClaudeCode => (dialects::CLAUDE_FOLDER, "settings.json", hook::Client::ClaudeCode, 5),
            Self::Codex => (dialects::CODEX_FOLDER, "hooks.json", hook::Client::Codex, 5),
            Self::Gemini => (dialects::GEMINI_HOME, ".gemini/settings.json", hook::Client::Gemini, 5000),
            Self::ClaudeDesktop | Self::Cursor | Self::VsCode => return None,
        };
        Some(HookFile { path: base.folder(host)?.join(name), client, timeout })
    }
}
