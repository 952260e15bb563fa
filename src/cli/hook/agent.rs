//! What each agent's hooks are called, and what they send.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::guard::Moment;

/// Gemini CLI appends a hook's words to the tool's output, and then cuts that at 64 KiB.
const GEMINI_OUTPUT_BYTES: usize = 55_000;

/// An agent whose hooks rollcall speaks.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Agent {
    /// Claude Code.
    #[value(alias = "claude")]
    ClaudeCode,
    /// Codex.
    Codex,
    /// Gemini CLI.
    #[value(alias = "gemini-cli")]
    Gemini,
    /// VS Code: its PreCompact hook only.
    Vscode,
    /// Cursor: its preCompact hook only.
    Cursor,
}

impl Agent {
    /// The events to register `rollcall hook` for, each with its matcher if it has one.
    pub fn registrations(self) -> &'static [(&'static str, Option<&'static str>)] {
        match self {
            Self::ClaudeCode => &[
                ("SessionStart", None),
                ("UserPromptSubmit", None),
                ("PreToolUse", Some("mcp__.*")),
                ("PostToolUse", None),
                ("PostToolUseFailure", None),
                ("Stop", None),
                ("SubagentStop", None),
                ("SessionEnd", None),
            ],
            Self::Codex => {
                &[("SessionStart", None), ("UserPromptSubmit", None), ("PostToolUse", None), ("Stop", None)]
            }
            Self::Gemini => &[
                ("SessionStart", None),
                ("BeforeAgent", None),
                ("AfterTool", None),
                ("PreCompress", None),
                ("AfterAgent", None),
                ("SessionEnd", None),
            ],
            Self::Vscode => &[("PreCompact", None)],
            Self::Cursor => &[("preCompact", None)],
        }
    }
}

/// What a hook reads on stdin.
#[derive(Deserialize)]
pub struct Input {
    #[serde(alias = "hookEventName")]
    pub hook_event_name: String,
    session_id: Option<String>,
    #[serde(alias = "sessionId")]
    conversation_id: Option<String>,
    /// Present in a subagent, whose `session_id` is its parent's.
    agent_id: Option<String>,
    source: Option<String>,
    trigger: Option<String>,
    pub tool_use_id: Option<String>,
    tool_response: Option<Box<RawValue>>,
}

impl Input {
    /// The session, and whether it is a subagent's.
    pub fn session(&self) -> Option<(&str, bool)> {
        [(&self.agent_id, true), (&self.conversation_id, false), (&self.session_id, false)]
            .into_iter()
            .find_map(|(id, subagent)| Some((id.as_deref().filter(|id| !id.is_empty())?, subagent)))
    }

    /// None for an event that tells the guard nothing.
    pub fn moment(&self, agent: Agent) -> Option<Moment> {
        let output_bytes = self.tool_response.as_ref().map_or(0, |output| output.get().len());
        Some(match (agent, &*self.hook_event_name) {
            (Agent::Vscode, "PreCompact") | (Agent::Cursor, "preCompact") => Moment::Compacting,
            (Agent::Vscode | Agent::Cursor, _) => return None,
            // With `auto` it runs before the size is checked, whether or not anything is compressed.
            (_, "PreCompress") if self.trigger.as_deref() == Some("manual") => Moment::Compacting,
            (_, "SessionStart") if self.source.as_deref() == Some("compact") => Moment::Compacted,
            (_, "SessionStart") => Moment::Start,
            (_, "UserPromptSubmit" | "BeforeAgent") => Moment::Prompt,
            (_, "PreToolUse" | "BeforeTool") => Moment::BeforeTool,
            (_, "AfterTool") if output_bytes > GEMINI_OUTPUT_BYTES => Moment::Working,
            (_, "PostToolUse" | "PostToolUseFailure" | "AfterTool") => Moment::AfterTool,
            (_, "Stop" | "AfterAgent" | "SessionEnd") => Moment::Stop,
            (_, "SubagentStop") if self.agent_id.is_some() => Moment::Stop,
            _ => return None,
        })
    }
}
