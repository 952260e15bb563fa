//! What the two sides of a handshake say of themselves.

use bytes::Bytes;
use serde_json::{Map, Value};

use crate::{
    config::Settings,
    wire::{Object, Revision, json, meta},
};

/// What a server is told about its client.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// `ClientCapabilities`, as JSON.
    pub capabilities: Bytes,
    /// The client's name and version, as JSON.
    pub client_info: Bytes,
    /// A launched or wrapped server is offered `initialize` first, as the client itself would do. Many
    /// servers of both eras send requests to their client only after a handshake.
    pub prefers_handshake: bool,
}

/// What a server said of itself.
#[derive(Debug)]
pub struct Agreement {
    pub revision: Revision,
    /// The result of `initialize` or `server/discover`.
    pub result: Object,
    /// The server's capabilities.
    pub capabilities: Object,
}

impl PartialEq for Agreement {
    fn eq(&self, other: &Self) -> bool {
        self.revision == other.revision && self.result.original() == other.result.original()
    }
}

impl Agreement {
    pub(super) fn new(revision: Revision, result: Object) -> Self {
        Self { revision, capabilities: result.object("capabilities").unwrap_or_default(), result }
    }

    /// Whether a capability has a flag such as `subscribe` set.
    pub fn can(&self, capability: &str, flag: &str) -> bool {
        self.capabilities.object(capability).and_then(|capability| capability.read(flag)) == Some(true)
    }
}

impl Declared {
    /// What a server that all clients share is told. Never roots or tasks, which it would keep as its own state.
    pub fn shared(settings: &Settings) -> Self {
        let mut capabilities = settings.shared_capabilities.clone();
        for plain in ["sampling", "elicitation"] {
            capabilities.entry(plain).or_insert_with(|| serde_json::json!({}));
        }
        capabilities.retain(|name, _| !matches!(name.as_str(), "roots" | "tasks"));
        Self {
            capabilities: json::encode(&capabilities),
            client_info: meta::IDENTITY,
            prefers_handshake: false,
        }
    }

    /// These capabilities with those of `later` added. None if `later` has nothing new.
    pub fn widened_by(&self, later: &Self) -> Option<Self> {
        if self.capabilities == later.capabilities {
            return None;
        }
        let mut capabilities = serde_json::from_slice(&self.capabilities).ok()?;
        add_missing(&mut capabilities, serde_json::from_slice(&later.capabilities).ok()?)
            .then(|| Self { capabilities: json::encode(&capabilities), ..later.clone() })
    }

    /// The parameters that one of rollcall's own requests starts with.
    pub(super) fn params(&self, revision: Revision) -> Object {
        if !revision.is_stateless() {
            return Object::default();
        }
        let identity = Object::default()
            .with(meta::VERSION, json::string(revision.as_str()))
            .with(meta::CAPABILITIES, self.capabilities.clone())
            .with(meta::CLIENT_INFO, self.client_info.clone());
        Object::default().with(meta::META, identity)
    }
}

/// Adds to `known` the members of `later` that it lacks, at any depth. Says whether there were any.
fn add_missing(known: &mut Map<String, Value>, later: Map<String, Value>) -> bool {
    let mut has_grown = false;
    for (name, value) in later {
        match (known.get_mut(&name), value) {
            (Some(Value::Object(known)), Value::Object(later)) => has_grown |= add_missing(known, later),
            (_, Value::Null | Value::Bool(false)) => {}
            (None | Some(Value::Null | Value::Bool(false)), value) => {
                known.insert(name, value);
                has_grown = true;
            }
            _ => {}
        }
    }
    has_grown
}
