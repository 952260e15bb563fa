//! What an agent sends its hook, and what that means.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{agents::AgentProfile, report::api};

/// The point in an agent's work at which a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Moment {
    /// The agent starts.
    Start,
    /// The session takes the place of any that the agent was in, as after `/clear` or `/resume`.
    Replaced,
    /// Its context has been compacted.
    Compacted,
    /// Its context is about to be.
    Compacting,
    /// The user has sent a prompt.
    Prompt,
    /// A tool is about to be called.
    BeforeTool,
    /// A tool has answered.
    AfterTool,
    /// A tool has answered, and nothing can be added to its output.
    Working,
    /// The turn, or the session, is over.
    Stop,
}

impl Moment {
    /// Whether the hook's output reaches the model.
    pub fn adds_context(self) -> bool {
        matches!(self, Self::Start | Self::Replaced | Self::Compacted | Self::Prompt | Self::AfterTool)
    }
}

/// What a hook reads on stdin.
#[derive(Deserialize)]
pub struct HookEvent {
    #[serde(alias = "hookEventName")]
    pub hook_event_name: String,
    session_id: Option<String>,
    #[serde(alias = "sessionId")]
    conversation_id: Option<String>,
    /// Present in a subagent, whose `session_id` is its parent's.
    agent_id: Option<String>,
    source: Option<String>,
    trigger: Option<String>,
    tool_use_id: Option<String>,
    tool_response: Option<Box<RawValue>>,
}

impl HookEvent {
    /// What to tell the gateways. None if the event names no session. `agents` are the keys of the
    /// processes that may have run the hook.
    pub fn report(
        &self,
        agent: &AgentProfile,
        moment: Moment,
        agents: Vec<String>,
    ) -> Option<api::HookReport> {
        let (session, subagent) =
            [(&self.agent_id, true), (&self.conversation_id, false), (&self.session_id, false)]
                .into_iter()
                .find_map(|(id, subagent)| Some((id.clone().filter(|id| !id.is_empty())?, subagent)))?;
        Some(api::HookReport {
            client: agent.id().into(),
            session,
            moment: <&str>::from(moment).into(),
            agents,
            subagent,
            tool_use_id: self.tool_use_id.clone(),
            run: rand::random(),
        })
    }

    /// None for an event that tells the guard nothing.
    pub fn moment(&self, agent: &AgentProfile) -> Option<Moment> {
        let (hooks, name) = (agent.hooks.as_ref()?, &*self.hook_event_name);
        if hooks.compaction_only {
            return hooks.events.iter().any(|(event, _)| *event == name).then_some(Moment::Compacting);
        }
        let output_bytes = self.tool_response.as_ref().map_or(0, |output| output.get().len());
        let is_cut_off = hooks.longest_tool_output.is_some_and(|longest| output_bytes > longest);
        Some(match name {
            // With `auto` it runs before the size is checked, whether or not anything is compressed.
            "PreCompress" if self.trigger.as_deref() == Some("manual") => Moment::Compacting,
            "SessionStart" if self.source.as_deref() == Some("compact") => Moment::Compacted,
            "SessionStart" if matches!(self.source.as_deref(), Some("clear" | "resume")) => Moment::Replaced,
            "SessionStart" => Moment::Start,
            "UserPromptSubmit" | "BeforeAgent" => Moment::Prompt,
            "PreToolUse" | "BeforeTool" => Moment::BeforeTool,
            "AfterTool" if is_cut_off => Moment::Working,
            "PostToolUse" | "PostToolUseFailure" | "AfterTool" => Moment::AfterTool,
            "Stop" | "AfterAgent" | "SessionEnd" => Moment::Stop,
            "SubagentStop" if self.agent_id.is_some() => Moment::Stop,
            _ => return None,
        })
    }
}
