//! A request that is to be sent to a server.

use http::{HeaderName, HeaderValue};

use crate::wire::{Method, Object, Revision};

/// A request to send.
pub struct Ask {
    /// From `Connection::mint`. A progress token, if there is one, is the same number.
    pub id: u64,
    pub method: Method,
    pub params: Object,
    pub purpose: Purpose,
    /// The revision that HTTP headers name; none for `initialize`.
    pub revision: Option<Revision>,
    /// `Mcp-Param-*` headers.
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

/// On whose behalf a request is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// rollcall's own.
    Own,
    /// rollcall's `subscriptions/listen`, which is not expected to end.
    Listen,
    /// A client's.
    Call { client: u64 },
}

impl Ask {
    /// Whether it goes by the rules of the stateless era. Over HTTP it then repeats its method and subject
    /// in headers, and its stream cannot be resumed: closing the stream cancels it.
    pub(super) fn is_stateless(&self) -> bool {
        self.revision.is_some_and(Revision::is_stateless)
    }
}
