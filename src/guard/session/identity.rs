//! Which session a call belongs to.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    guard::{
        detect::{Signals, fingerprint},
        request::{Call, ConnectionKey, bounded},
    },
    os::peer::LocalProcess,
    wire::{Object, json},
};

/// Where runtimes put their own id for a conversation: Codex, VS Code, opencode, ChatGPT.
const VENDOR_KEYS: [&str; 5] =
    ["threadId", "vscode.conversationId", "ai.opencode/sessionID", "sessionID", "openai/session"];

/// A session's name, within its principal's sessions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SessionId {
    pub name: Arc<str>,
    pub principal: Option<Arc<str>>,
}

impl SessionId {
    pub fn new(name: &str, principal: Option<&str>) -> Self {
        Self { name: bounded(name).into(), principal: principal.map(Arc::from) }
    }

    /// The owner's session on `connection`.
    pub fn of(connection: &ConnectionKey) -> Self {
        Self { name: connection.0.clone(), principal: None }
    }
}

/// What gave a session its name, the strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum KeyedBy {
    Name,
    Vendor,
    Hook,
    Connection,
    Trace,
    Process,
}

/// What a call says about its sender.
pub struct Sender<'a> {
    /// The session that the call itself names.
    pub named: Option<(SessionId, KeyedBy)>,
    /// Ties the call to the hook that announced it.
    pub tool_use: Option<u64>,
    pub connection: Option<SessionId>,
    pub turn: Option<u64>,
    pub signals: Signals,
    principal: Option<&'a str>,
    pub(super) trace: Option<u128>,
    pub(super) process: Option<&'a LocalProcess>,
}

impl<'a> Sender<'a> {
    pub fn of(call: &Call<'a>) -> Self {
        let text = |key| name_in(call.meta?, key);
        let hash = |key| text(key).map(|id| fingerprint::of_text(&id));
        let header = call.session_header.filter(|name| !name.is_empty()).map(Cow::Borrowed);
        let named = match text("rollcall/session").or(header) {
            Some(name) => Some((name, KeyedBy::Name)),
            None => VENDOR_KEYS.into_iter().find_map(text).map(|name| (name, KeyedBy::Vendor)),
        };
        let connection = call.connection.filter(|_| named.is_none());
        let codex_turn =
            || Some(fingerprint::of_text(&call.meta?.object("x-codex-turn-metadata")?.str("turn_id")?));
        Self {
            named: named.map(|(name, keyed_by)| (SessionId::new(&name, call.principal), keyed_by)),
            // Hooks speak for the owner alone.
            tool_use: hash("claudecode/toolUseId").filter(|_| call.principal.is_none()),
            connection: connection
                .map(|key| SessionId { name: key.0.clone(), principal: call.principal.map(Arc::from) }),
            turn: hash("vscode.requestId").or_else(codex_turn),
            signals: Signals {
                messages: call.meta.and_then(|meta| meta.read("rollcall/messages")),
                counter: call.meta.and_then(|meta| meta.read("rollcall/compactions")),
                window: text("windowId").and_then(|id| id.rsplit_once(':')?.1.parse().ok()),
            },
            principal: call.principal,
            trace: call.trace,
            process: call.process,
        }
    }

    /// The trace that the call belongs to, or else its process. Programs that share a trace, as the
    /// steps of one CI job may, are kept apart where their processes are known.
    pub fn origin(&self) -> Option<(SessionId, KeyedBy)> {
        let (name, keyed_by) = match (self.trace, self.process) {
            (Some(trace), Some(process)) => {
                (format!("trace-{trace:032x}-{}", process.pid).into(), KeyedBy::Trace)
            }
            (Some(trace), None) => (format!("trace-{trace:032x}").into(), KeyedBy::Trace),
            (None, process) => (process?.key.clone(), KeyedBy::Process),
        };
        Some((SessionId { name, principal: self.principal.map(Arc::from) }, keyed_by))
    }
}

/// A member that is a number, or a string with something in it.
fn name_in<'a>(meta: &'a Object, key: &str) -> Option<Cow<'a, str>> {
    match meta.get(key)? {
        raw @ [b'0'..=b'9', ..] => Some(String::from_utf8_lossy(raw)),
        raw => json::text(raw).filter(|name| !name.is_empty()),
    }
}
