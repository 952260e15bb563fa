//! What is known of one client: a stdio connection, an HTTP session, or a single stateless request.

pub(super) mod capabilities;
mod open_requests;
mod server_requests;

use std::{
    net::SocketAddr,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Instant,
};

use bytes::Bytes;
use parking_lot::Mutex;

pub(super) use self::{
    open_requests::{Cancellation, OpenRequests},
    server_requests::{Asker, ServerRequests},
};
use super::outbox::Outbox;
use crate::{
    catalog::Scope,
    config::User,
    discovery::Level,
    guard::ConnectionKey,
    os::peer::LocalProcess,
    telemetry::Transport,
    wire::{Method, Object, Revision, error},
};

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// How a client is connected.
#[derive(Clone, Default)]
pub enum Link {
    /// It is part of this process.
    #[default]
    Embedded,
    /// It is the gateway's only client, and all its messages go to this outbox.
    Stdio(Arc<Outbox>),
    /// It has the HTTP session of this id.
    HttpSession(String),
    /// It is one stateless HTTP request.
    HttpRequest,
}

/// One TCP connection to the HTTP front. It lives as long as that is open.
pub struct HttpConnection {
    pub address: SocketAddr,
    /// The process at its other end, if that is on this machine.
    pub process: Option<LocalProcess>,
}

/// One client. Clients never see each other's ids, progress or server requests.
pub struct ClientState {
    pub scope: Scope,
    pub(super) id: u64,
    /// None for the owner.
    principal: Option<Arc<str>>,
    /// With the groups and the token of their latest request. None for the owner.
    user: Option<Mutex<Arc<User>>>,
    pub(super) transport: Transport,
    /// Whether it is part of this process.
    pub(super) is_embedded: bool,
    /// The guard's session for all its calls that name none.
    pub(super) named_session: Option<String>,
    /// None for a stateless HTTP request, which has nothing to come back to.
    pub(super) session: Option<Box<ClientSession>>,
    /// For a stateless HTTP request, the lasting record of the program that sent it.
    pub(super) sender: OnceLock<Arc<Self>>,
    /// For such a record, the name in the `clientInfo` that all its requests have.
    pub(super) sender_name: OnceLock<String>,
}

/// What a client has that outlasts one request.
pub(super) struct ClientSession {
    pub key: ConnectionKey,
    /// Its `Mcp-Session-Id`.
    pub http_id: Option<String>,
    pub handshake: OnceLock<Handshake>,
    pub level: Mutex<Option<Level>>,
    pub requests: OpenRequests,
    pub server_requests: ServerRequests,
    pub since: Instant,
    /// Where messages go that belong to no request.
    standalone: Mutex<Arc<Outbox>>,
    /// When its latest HTTP request came, and on which connection.
    last_request: Mutex<(Instant, Weak<HttpConnection>)>,
    has_ended: AtomicBool,
}

/// What `initialize` settled.
pub(super) struct Handshake {
    pub revision: Revision,
    pub capabilities: Bytes,
    /// The capabilities that hold towards a stateless server.
    pub stateless_capabilities: Bytes,
    pub info: Option<Bytes>,
    pub name: String,
}

impl ClientState {
    pub fn new(
        scope: Scope,
        link: Link,
        named_session: Option<String>,
        user: Option<Arc<User>>,
    ) -> Arc<Self> {
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let session = |key, http_id, outbox| Some(ClientSession::new(key, http_id, outbox));
        let is_embedded = matches!(link, Link::Embedded);
        let (transport, session) = match link {
            Link::Embedded => {
                let key = ConnectionKey::new(&format!("embedded-{}-{id}", std::process::id()));
                (Transport::Stdio, session(key, None, Arc::default()))
            }
            Link::Stdio(outbox) => {
                (Transport::Stdio, session(ConnectionKey::of_parent_process(), None, outbox))
            }
            Link::HttpSession(id) => {
                (Transport::Http, session(ConnectionKey::new(&id), Some(id), Arc::default()))
            }
            Link::HttpRequest => (Transport::Http, None),
        };
        Arc::new(Self {
            scope,
            id,
            principal: user.as_ref().and_then(|user| user.id().cloned()),
            user: user.map(Mutex::new),
            transport,
            is_embedded,
            named_session,
            session,
            sender: OnceLock::new(),
            sender_name: OnceLock::new(),
        })
    }

    /// The name of the client's user. None for the owner.
    pub fn principal(&self) -> Option<&Arc<str>> {
        self.principal.as_ref()
    }

    /// The user whom rules bind. None for the owner.
    pub fn user(&self) -> Option<Arc<User>> {
        self.user.as_ref().map(|user| user.lock().clone())
    }

    /// Whether the client is `user`'s. If so, it takes over that user's present groups and token.
    pub fn claim(&self, user: &Arc<User>) -> bool {
        let Some(own) = &self.user else { return user.is_owner() };
        let mut own = own.lock();
        let is_same = own.id() == user.id();
        if is_same {
            *own = user.clone();
        }
        is_same
    }

    /// What the guard knows the client's connection by.
    pub fn key(&self) -> Option<&ConnectionKey> {
        self.session.as_ref().map(|session| &session.key)
    }

    /// The revision that `initialize` settled on.
    pub fn revision(&self) -> Option<Revision> {
        self.handshake().map(|handshake| handshake.revision)
    }

    /// The stream for messages that belong to no request.
    pub fn standalone(&self) -> Option<Arc<Outbox>> {
        self.session.as_ref().map(|session| session.standalone.lock().clone())
    }

    /// Replaces that stream. The new one takes over the messages that wait, and the old one ends.
    pub fn open_standalone(&self) -> Arc<Outbox> {
        let outbox = Arc::<Outbox>::default();
        if let Some(session) = &self.session {
            let mut standalone = session.standalone.lock();
            while let Some(waiting) = standalone.try_pop() {
                waiting.push(&outbox);
            }
            std::mem::replace(&mut *standalone, outbox.clone()).close();
        }
        outbox
    }

    /// Its open requests from servers, unless it can be sent none.
    pub fn server_requests(&self) -> Option<&ServerRequests> {
        self.session.as_ref().map(|session| &session.server_requests)
    }

    /// The client that owns this one's instances: itself, or the sender of a stateless request.
    pub(super) fn owner(self: &Arc<Self>) -> &Arc<Self> {
        self.sender.get().unwrap_or(self)
    }

    /// Stands in for the handshake of a client in this process, which can be asked nothing.
    pub fn assume_handshake(&self) {
        let nothing = Bytes::from_static(b"{}");
        let handshake = || Handshake {
            revision: Revision::LATEST_HANDSHAKE,
            capabilities: nothing.clone(),
            stateless_capabilities: nothing.clone(),
            info: None,
            name: "rollcall".into(),
        };
        if let Some(session) = &self.session {
            session.handshake.get_or_init(handshake);
        }
    }

    pub(super) fn handshake(&self) -> Option<&Handshake> {
        self.session.as_ref()?.handshake.get()
    }

    /// Sends the server requests that were held until the client was ready for them.
    pub(super) fn release_server_requests(&self) {
        if let Some((requests, stream)) = self.server_requests().zip(self.standalone()) {
            requests.release(&stream);
        }
    }

    pub(super) fn level(&self) -> Option<Level> {
        *self.session.as_ref()?.level.lock()
    }

    /// Sends a server's request on `stream` and gives its id. If it cannot be sent, the asker gets an error.
    pub(super) fn ask(
        &self,
        server: &str,
        request: (&Method, Object),
        asker: Asker,
        stream: &Outbox,
    ) -> Option<u64> {
        let (Some(requests), Some(handshake)) = (self.server_requests(), self.handshake()) else {
            asker.refuse(error::INTERNAL_ERROR, "this client can be asked only during one of its calls");
            return None;
        };
        if let Some(needed) = capabilities::lacking(&handshake.capabilities, request.0, &request.1) {
            asker.refuse(error::METHOD_NOT_FOUND, &format!("the client has not declared {needed}"));
            return None;
        }
        requests.send(server, request, asker, stream)
    }
}

impl ClientSession {
    fn new(key: ConnectionKey, http_id: Option<String>, standalone: Arc<Outbox>) -> Box<Self> {
        let since = Instant::now();
        Box::new(Self {
            key,
            http_id,
            handshake: OnceLock::new(),
            level: Mutex::default(),
            requests: OpenRequests::default(),
            server_requests: ServerRequests::default(),
            since,
            standalone: Mutex::new(standalone),
            last_request: Mutex::new((since, Weak::new())),
            has_ended: AtomicBool::new(false),
        })
    }

    pub fn note_request(&self, at: Instant, connection: &Arc<HttpConnection>) {
        *self.last_request.lock() = (at, Arc::downgrade(connection));
    }

    pub fn last_request(&self) -> Instant {
        self.last_request.lock().0
    }

    /// Whether the client has a stream open, or the connection of its last request. One that leaves
    /// HTTP without a DELETE shows it in no other way.
    pub fn is_connected(&self) -> bool {
        self.http_id.is_none()
            || Arc::strong_count(&self.standalone.lock()) > 1
            || self.last_request.lock().1.strong_count() > 0
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Relaxed)
    }

    /// Cancels all that is open in either direction. False if the session had ended before.
    pub fn end(&self) -> bool {
        self.requests.cancel_all();
        self.server_requests.abandon();
        self.standalone.lock().close();
        !self.has_ended.swap(true, Ordering::Relaxed)
    }
}
