//! Which session a call belongs to.

use std::{borrow::Cow, sync::Arc};

use super::{Call, compaction::Signals, fingerprint};
use crate::{
    os::lineage,
    wire::{Object, json},
};

/// Where runtimes put their own id for a conversation: Codex, VS Code, opencode, ChatGPT.
const VENDOR_KEYS: [&str; 5] =
    ["threadId", "vscode.conversationId", "ai.opencode/sessionID", "sessionID", "openai/session"];

const MAX_NAME_BYTES: usize = 128;

/// A client's connection, which stands for its session when nothing better is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConnectionKey(pub(super) Arc<str>);

impl ConnectionKey {
    /// The key of an HTTP session, from its `Mcp-Session-Id`.
    pub fn new(id: &str) -> Self {
        Self(bounded(id).into())
    }

    /// The key of this process's stdio: the agent that started it. Every wrapper that the agent
    /// starts has the same one, and its hooks find it among their ancestors.
    pub fn of_parent_process() -> Self {
        Self::new(&lineage::parent_key())
    }
}

/// A session's name, within its principal's sessions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum KeyedBy {
    Name,
    Vendor,
    Hook,
    Connection,
}

/// What a call says about its sender.
#[derive(Default)]
pub struct Sender {
    /// The session that the call itself names.
    pub named: Option<(SessionId, KeyedBy)>,
    /// Ties the call to the hook that announced it.
    pub tool_use: Option<u64>,
    pub connection: Option<SessionId>,
    pub turn: Option<u64>,
    pub signals: Signals,
}

impl Sender {
    pub fn of(call: &Call<'_>) -> Self {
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
        }
    }

    /// Nothing could tie it to a session.
    pub fn is_anonymous(&self) -> bool {
        self.named.is_none() && self.tool_use.is_none() && self.connection.is_none()
    }
}

/// A member that is a number, or a string with something in it.
fn name_in<'a>(meta: &'a Object, key: &str) -> Option<Cow<'a, str>> {
    match meta.get(key)? {
        raw @ [b'0'..=b'9', ..] => Some(String::from_utf8_lossy(raw)),
        raw => json::text(raw).filter(|name| !name.is_empty()),
    }
}

/// `name`, or its start and a hash of the whole if it is too long.
pub fn bounded(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_NAME_BYTES {
        return name.into();
    }
    let start = &name[..name.floor_char_boundary(MAX_NAME_BYTES - 17)];
    format!("{start}~{:016x}", fingerprint::of_text(name)).into()
}
