//! What the two sides of a handshake say of themselves.

use bytes::Bytes;

use super::List;
use crate::wire::{Object, Revision, json, meta};

/// What a server is told about its client.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// `ClientCapabilities`, as JSON.
    pub capabilities: Bytes,
    /// The client's name and version, as JSON.
    pub client_info: Bytes,
    /// The client has a handshake and can be asked questions. Many servers of both eras can ask only
    /// after a handshake, so a launched one is offered that first, as the client itself would do.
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

    /// The lists to fetch. A server that declares none may have forgotten to, so it is asked for tools.
    pub(super) fn lists(&self) -> Vec<List> {
        let declared: Vec<_> =
            List::ALL.into_iter().filter(|list| self.capabilities.has(list.capability())).collect();
        if declared.is_empty() { vec![List::Tools] } else { declared }
    }

    /// Whether a capability has a flag such as `subscribe` set.
    pub fn can(&self, capability: &str, flag: &str) -> bool {
        self.capabilities.object(capability).and_then(|capability| capability.read(flag)) == Some(true)
    }
}

impl Declared {
    /// The parameters that one of rollcall's own requests starts with.
    pub(super) fn params(&self, revision: Option<Revision>) -> Object {
        let Some(revision) = revision.filter(|revision| revision.is_stateless()) else {
            return Object::default();
        };
        let identity = Object::default()
            .with(meta::VERSION, json::string(revision.as_str()))
            .with(meta::CAPABILITIES, self.capabilities.clone())
            .with(meta::CLIENT_INFO, self.client_info.clone());
        Object::default().with(meta::META, identity)
    }
}
