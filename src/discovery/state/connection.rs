//! A server's current connection, and what is remembered of the last one.

use std::sync::Arc;

use crate::{discovery::Agreement, upstream::Connection};

#[derive(Default)]
pub(super) struct ConnectionSlot {
    open: Option<Arc<Connection>>,
    /// The last handshake of this run.
    agreement: Option<Arc<Agreement>>,
    transport: Option<&'static str>,
    /// Those of the last connection that ended.
    warnings: Vec<String>,
    /// A call has used the open connection.
    is_used: bool,
    /// A connection has ended that may have held state for a client, and nobody has been told.
    has_lost_state: bool,
}

impl ConnectionSlot {
    pub fn get(&self) -> Option<&Arc<Connection>> {
        self.open.as_ref()
    }

    pub fn agreement(&self) -> Option<&Arc<Agreement>> {
        self.agreement.as_ref()
    }

    pub fn transport(&self) -> Option<&'static str> {
        self.transport
    }

    pub fn warnings(&self) -> Vec<String> {
        self.get().map_or_else(|| self.warnings.clone(), |connection| connection.warnings())
    }

    pub fn fill(&mut self, connection: Arc<Connection>) {
        self.transport = Some(connection.transport_name());
        self.open = Some(connection);
    }

    /// Notes the handshake, and says whether clients have lost state since the one before.
    pub fn agree(&mut self, agreement: Arc<Agreement>) -> bool {
        // The handshake may have fallen back to another transport.
        self.transport = self.get().map(|connection| connection.transport_name()).or(self.transport);
        self.agreement = Some(agreement);
        std::mem::take(&mut self.has_lost_state)
    }

    /// Reports these of a connection that was another server's.
    pub fn remember(&mut self, transport: Option<&'static str>, warnings: Vec<String>) {
        (self.transport, self.warnings) = (transport, warnings);
    }

    /// Notes a call, and says whether it is the connection's first.
    pub fn mark_used(&mut self) -> bool {
        !std::mem::replace(&mut self.is_used, true)
    }

    pub fn empty(&mut self) {
        self.has_lost_state = self.has_state_to_lose();
        self.warnings = self.warnings();
        (self.open, self.is_used) = (None, false);
    }

    /// Takes the place of the server that `predecessor` belongs to.
    pub fn succeed(&mut self, predecessor: &Self) {
        self.has_lost_state = predecessor.has_state_to_lose();
    }

    fn has_state_to_lose(&self) -> bool {
        self.has_lost_state || (self.is_used && self.get().is_some_and(|open| open.holds_state()))
    }
}
