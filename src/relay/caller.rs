//! The one context that a call's phases share: who asks, in which revision, since when, and its span.

use std::{borrow::Cow, sync::Arc, time::Instant};

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

use super::{
    client::{
        Cancellation, ClientState, HttpConnection,
        capabilities::{can_be_asked, without_tasks},
    },
    outbox::{Outbox, Outgoing},
};
use crate::{
    config::ServerConfig,
    discovery::{Declared, Level},
    telemetry,
    wire::{Id, Notification, Object, Revision, meta},
};

/// The sender of one request.
pub struct Caller {
    pub client: Arc<ClientState>,
    pub id: Id,
    /// Where all that precedes the response goes.
    pub stream: Arc<Outbox>,
    pub connection: Option<Arc<HttpConnection>>,
    /// The session that the `Rollcall-Session` header, the URL or the client's identity names.
    pub named_session: Option<String>,
    /// The `Mcp-Param-*` headers of a stateless request over HTTP.
    pub param_headers: Option<Vec<(HeaderName, HeaderValue)>>,
    /// The request's headers that some server's `forwardHeaders` names.
    pub forwarded: Vec<(HeaderName, HeaderValue)>,
    pub meta: Option<Object>,
    pub revision: Revision,
    /// A server's `callTimeout` counts from here.
    pub arrived: Instant,
    /// None if no notification can cancel the request.
    pub cancellation: Option<Arc<Cancellation>>,
    pub span: telemetry::Call,
}

impl Caller {
    pub fn is_stateless(&self) -> bool {
        self.revision.is_stateless()
    }

    /// What the client can do, as JSON.
    pub fn capabilities(&self) -> Bytes {
        let declared = match self.is_stateless() {
            true => self.meta.as_ref().and_then(|meta| meta.bytes(meta::CAPABILITIES)),
            false => self.client.handshake().map(|handshake| handshake.capabilities.clone()),
        };
        declared.unwrap_or(Bytes::from_static(b"{}"))
    }

    /// The client's name and version, as JSON.
    pub fn info(&self) -> Option<Bytes> {
        match self.is_stateless() {
            true => self.meta.as_ref()?.bytes(meta::CLIENT_INFO),
            false => self.client.handshake()?.info.clone(),
        }
    }

    /// The client's name, or nothing.
    pub fn name(&self) -> Cow<'_, str> {
        let in_info = || {
            let name = self
                .info()
                .and_then(|info| Some(Object::parse(&info).ok()?.str("name")?.chars().take(200).collect()));
            name.unwrap_or_default()
        };
        match (self.client.handshake().filter(|_| !self.is_stateless()), self.client.sender.get()) {
            (Some(handshake), _) => Cow::Borrowed(&handshake.name),
            (None, Some(sender)) => Cow::Borrowed(sender.sender_name.get_or_init(in_info)),
            (None, None) => Cow::Owned(in_info()),
        }
    }

    /// What a server that has this client alone is told of it.
    pub fn declared(&self) -> Declared {
        let capabilities = match self.is_stateless() {
            true => without_tasks(Object::parse(&self.capabilities()).unwrap_or_default()).into(),
            false => self.capabilities(),
        };
        // Copies, which do not keep alive the buffer that the request was read into.
        Declared {
            capabilities: Bytes::copy_from_slice(&capabilities),
            client_info: self.info().map_or(meta::IDENTITY, |info| Bytes::copy_from_slice(&info)),
            prefers_handshake: !self.is_stateless() && can_be_asked(&capabilities),
        }
    }

    /// The request's headers that go on to `server`.
    pub fn headers_for<'a>(
        &'a self,
        server: &'a ServerConfig,
    ) -> impl Iterator<Item = (HeaderName, HeaderValue)> + 'a {
        self.forwarded.iter().filter(|(name, _)| server.forward_headers().contains(name)).cloned()
    }

    /// The least severe log message that the client has asked for.
    pub fn level(&self) -> Option<Level> {
        match self.is_stateless() {
            true => self.meta.as_ref()?.str(meta::LOG_LEVEL)?.parse().ok(),
            false => self.client.level(),
        }
    }

    /// Whether the front has let go of the request's stream, so that no answer can reach the client.
    pub fn is_unattended(&self) -> bool {
        Arc::strong_count(&self.stream) == 1
    }

    pub fn progress_token(&self) -> Option<Bytes> {
        self.meta.as_ref().filter(|meta| meta.has(meta::PROGRESS_TOKEN))?.bytes(meta::PROGRESS_TOKEN)
    }

    /// Sends a notification on the request's stream, unless the client is too far behind.
    pub fn notify(&self, notification: &Notification) {
        Outgoing::from(notification.encode()).offer(&self.stream);
    }
}
