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

/// A session's name, and whose it is. A user's names start with their own, as in `alice/review`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SessionId {
    pub name: Arc<str>,
    pub principal: Option<Arc<str>>,
}

impl SessionId {
    pub fn new(name: &str, principal: Option<&str>) -> Self {
        Self { name: bounded(name).into(), principal: principal.map(Arc::from) }
    }

    /// The session that a call of `principal` means by `name`.
    pub fn called(name: &str, principal: Option<&str>) -> Self {
        let Some(user) = principal else { return Self::new(name, None) };
        Self::new(&format!("{}/{name}", user.replace('%', "%25").replace('/', "%2F")), principal)
    }

    /// The owner's session on `connection`.
    pub fn of(connection: &ConnectionKey) -> Self {
        Self::by_key(connection.0.clone(), None)
    }

    /// [`called`](Self::called) for a key that is short enough already, which the owner's id then shares.
    fn by_key(name: Arc<str>, principal: Option<&str>) -> Self {
        if principal.is_some() { Self::called(&name, principal) } else { Self { name, principal: None } }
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
    /// The name of a user's client.
    Client,
}

/// What a call says about its sender.
pub struct Sender<'a> {
    /// The session that the call itself names.
    pub named: Option<(SessionId, KeyedBy)>,
    /// Ties the call to the hook that announced it.
    pub tool_use: Option<u64>,
    /// The call's connection, and the session that goes by it.
    pub connection: Option<(&'a ConnectionKey, SessionId)>,
    pub turn: Option<u64>,
    pub signals: Signals,
    principal: Option<&'a str>,
    /// The name of the client behind a user's tool call.
    client: Option<&'a str>,
    pub(super) trace: Option<u128>,
    pub(super) process: Option<&'a LocalProcess>,
}

impl<'a> Sender<'a> {
    pub fn of(call: &Call<'a>) -> Self {
        let text = |key| name_in(call.meta?, key);
        let hash = |key| text(key).map(|id| fingerprint::of_text(&id));
        let named = match named_session(call.meta, call.session_header) {
            Some(name) => Some((name, KeyedBy::Name)),
            None => VENDOR_KEYS.into_iter().find_map(text).map(|name| (name, KeyedBy::Vendor)),
        };
        let connection = call.connection.filter(|_| named.is_none());
        let codex_turn =
            || Some(fingerprint::of_text(&call.meta?.object("x-codex-turn-metadata")?.str("turn_id")?));
        Self {
            named: named.map(|(name, keyed_by)| (SessionId::called(&name, call.principal), keyed_by)),
            // Hooks speak for the owner alone.
            tool_use: hash("claudecode/toolUseId").filter(|_| call.principal.is_none()),
            connection: connection.map(|key| (key, SessionId::by_key(key.0.clone(), call.principal))),
            turn: hash("vscode.requestId").or_else(codex_turn),
            signals: Signals {
                messages: call.meta.and_then(|meta| meta.read("rollcall/messages")),
                counter: call.meta.and_then(|meta| meta.read("rollcall/compactions")),
                window: text("windowId").and_then(|id| id.rsplit_once(':')?.1.parse().ok()),
            },
            principal: call.principal,
            trace: call.trace,
            client: (call.principal.is_some() && !call.tool.is_empty()).then_some(call.client),
            // The process at the other end of a user's connection is as likely a balancer as their client.
            process: call.process.filter(|_| call.principal.is_none()),
        }
    }

    /// The trace that the call belongs to, or else its process or its client. Programs that share a trace, as the
    /// steps of one CI job may, are kept apart where their processes are known.
    pub fn origin(&self) -> Option<(SessionId, KeyedBy)> {
        let (name, keyed_by) = match (self.trace, self.process) {
            (Some(trace), Some(process)) => {
                (format!("trace-{trace:032x}-{}", process.pid).into(), KeyedBy::Trace)
            }
            (Some(trace), None) => (format!("trace-{trace:032x}").into(), KeyedBy::Trace),
            (None, Some(process)) => (process.key.clone(), KeyedBy::Process),
            (None, None) => (format!("client-{}", self.client?).into(), KeyedBy::Client),
        };
        Some((SessionId::by_key(name, self.principal), keyed_by))
    }
}

/// The session that a request names: in its `_meta`, or else by its `header`. An empty name, as from a
/// variable that is not set, is none, or it would pool all who send it.
pub fn named_session<'a>(meta: Option<&'a Object>, header: Option<&'a str>) -> Option<Cow<'a, str>> {
    let in_meta = meta.and_then(|meta| name_in(meta, "rollcall/session"));
    in_meta.or(header.filter(|name| !name.is_empty()).map(Cow::Borrowed))
}

/// A member that is a number, or a string with something in it.
fn name_in<'a>(meta: &'a Object, key: &str) -> Option<Cow<'a, str>> {
    match meta.get(key)? {
        raw @ [b'0'..=b'9', ..] => Some(String::from_utf8_lossy(raw)),
        raw => json::text(raw).filter(|name| !name.is_empty()),
    }
}
