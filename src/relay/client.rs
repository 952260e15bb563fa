//! One client: a stdio connection, an HTTP session, or a lone stateless request.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Outbox, Relay, copies::OwnCopies, questions::Questions};
use crate::{
    catalog::Scope,
    discovery::Level,
    guard::ConnectionKey,
    telemetry::Transport,
    wire::{Id, Revision},
};

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// One client. Clients never see each other's ids, progress or questions.
pub struct Client {
    pub scope: Scope,
    pub(super) id: u64,
    pub(super) transport: Transport,
    /// None for a lone request, which has nothing to come back to.
    pub(super) lasting: Option<Box<Lasting>>,
    /// The client that owns a lone request's copies of servers.
    pub(super) stand_in: OnceLock<Arc<Self>>,
}

/// What a client that outlasts one request has.
pub(super) struct Lasting {
    pub key: ConnectionKey,
    /// Its `Mcp-Session-Id`.
    pub session_id: Option<String>,
    pub session: OnceLock<Session>,
    /// Where messages go that belong to no request.
    pub standalone: Mutex<Arc<Outbox>>,
    pub level: Mutex<Option<Level>>,
    /// Taking one out cancels its request.
    pub requests: Mutex<HashMap<Id, oneshot::Sender<()>>>,
    pub questions: Mutex<Questions>,
    pub copies: Mutex<OwnCopies>,
    since: Instant,
}

/// What `initialize` settled.
pub(super) struct Session {
    pub revision: Revision,
    pub capabilities: Bytes,
    /// The capabilities that hold towards a stateless server.
    pub stateless_capabilities: Bytes,
    pub info: Option<Bytes>,
    pub name: String,
}

impl Client {
    /// The client of one stateless HTTP request.
    pub fn lone(scope: Scope) -> Arc<Self> {
        Self::new(scope, Transport::Http, None)
    }

    /// The client of an HTTP session.
    pub fn with_session(scope: Scope, session_id: &str) -> Arc<Self> {
        let lasting = Lasting::new(ConnectionKey::new(session_id), Some(session_id.into()), Arc::default());
        Self::new(scope, Transport::Http, Some(lasting))
    }

    /// A client in this process, which can be asked nothing.
    pub fn embedded() -> Arc<Self> {
        let lasting = Lasting::new(
            ConnectionKey::new(&format!("embedded-{}", std::process::id())),
            None,
            Arc::default(),
        );
        let nothing = Bytes::from_static(b"{}");
        lasting.session.get_or_init(|| Session {
            revision: Revision::LATEST_HANDSHAKE,
            capabilities: nothing.clone(),
            stateless_capabilities: nothing,
            info: None,
            name: "rollcall".into(),
        });
        Self::new(Scope::All, Transport::Stdio, Some(lasting))
    }

    fn new(scope: Scope, transport: Transport, lasting: Option<Box<Lasting>>) -> Arc<Self> {
        Arc::new(Self {
            scope,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            transport,
            lasting,
            stand_in: OnceLock::new(),
        })
    }

    /// The revision that `initialize` settled on.
    pub fn revision(&self) -> Option<Revision> {
        self.session().map(|session| session.revision)
    }

    /// A new stream for messages that belong to no request. It takes over those that wait, and ends the last.
    pub fn open_standalone(&self) -> Arc<Outbox> {
        let outbox = Arc::<Outbox>::default();
        if let Some(lasting) = &self.lasting {
            let mut standalone = lasting.standalone.lock();
            while let Some(waiting) = standalone.try_pop() {
                waiting.push(&outbox);
            }
            std::mem::replace(&mut *standalone, outbox.clone()).close();
        }
        outbox
    }

    /// Whose copies of servers the client uses.
    pub(super) fn owner(&self) -> &Self {
        self.stand_in.get().map_or(self, Arc::as_ref)
    }

    pub(super) fn session(&self) -> Option<&Session> {
        self.lasting.as_ref()?.session.get()
    }

    pub(super) fn standalone(&self) -> Option<Arc<Outbox>> {
        self.lasting.as_ref().map(|lasting| lasting.standalone.lock().clone())
    }

    pub(super) fn level(&self) -> Option<Level> {
        *self.lasting.as_ref()?.level.lock()
    }
}

impl Lasting {
    fn new(key: ConnectionKey, session_id: Option<String>, standalone: Arc<Outbox>) -> Box<Self> {
        Box::new(Self {
            key,
            session_id,
            session: OnceLock::new(),
            standalone: Mutex::new(standalone),
            level: Mutex::default(),
            requests: Mutex::default(),
            questions: Mutex::default(),
            copies: Mutex::default(),
            since: Instant::now(),
        })
    }
}

impl Relay {
    /// The gateway's only client, all of whose messages go to `outbox`.
    pub fn only_client(&self, scope: Scope, key: ConnectionKey, outbox: Arc<Outbox>) -> Arc<Client> {
        self.guard.serve_only(&key);
        let client = Client::new(scope, Transport::Stdio, Some(Lasting::new(key, None, outbox)));
        self.only_client.get_or_init(|| Arc::downgrade(&client));
        client
    }

    /// Cancels a client's requests, and ends its subscriptions and its copies of servers.
    pub fn end_client(&self, client: &Client) {
        let Some(lasting) = &client.lasting else { return };
        lasting.requests.lock().clear();
        self.abandon_questions(client);
        drop(std::mem::take(&mut *lasting.copies.lock()));
        lasting.standalone.lock().close();
        self.hub.leave(client.id);
        self.guard.connection_ended(&lasting.key);
        if let Some(revision) = client.revision() {
            self.context.telemetry.session_ended(client.transport, revision.as_str(), lasting.since);
        }
    }
}
