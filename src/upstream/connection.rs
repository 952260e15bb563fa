//! One connection to a server, whatever carries it.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use super::{
    Ask, Broken, Exchange, Fault, auth::Login, dial::Dialer, http::Http, output::Output, stdio::Stdio,
    switchboard::Switchboard,
};
use crate::{
    config::Target,
    state::StateDir,
    wire::{Id, Message, Method, Notification, Object, Outcome, Response, Revision, Rope},
};

/// What stays the same from one connection to a server to the next.
pub struct Upstream {
    target: Target,
    login: OnceLock<Arc<Login>>,
    state: Option<StateDir>,
    message_limit: usize,
    /// What its processes wrote beside the protocol.
    pub output: Arc<Output>,
    /// Opens its TCP and TLS connections.
    pub dialer: Dialer,
}

impl Upstream {
    /// Starts nothing.
    pub fn new(target: Target, dialer: Dialer, state: Option<StateDir>, message_limit: usize) -> Self {
        Self { target, login: OnceLock::new(), state, message_limit, output: Arc::default(), dialer }
    }

    /// Launches the process, or opens the TCP and TLS connection.
    pub async fn connect(&self) -> Result<Arc<Connection>, Fault> {
        let board = Arc::new(Switchboard::default());
        let transport = match &self.target {
            Target::Process(launch) => {
                Transport::Stdio(Stdio::launch(launch, &board, &self.output, self.message_limit).await?)
            }
            Target::Remote(remote) => {
                let login = self.login.get_or_init(|| Arc::new(Login::new(remote, self.state.as_ref())));
                Transport::Http(Http::connect(remote, &self.dialer, login, &board, self.message_limit).await?)
            }
        };
        Ok(Arc::new(Connection { board, transport, next_id: AtomicU64::new(1), revision: OnceLock::new() }))
    }
}

/// A launched process or an HTTP session. Dropping it ends either at once.
pub struct Connection {
    pub(super) board: Arc<Switchboard>,
    pub(super) transport: Transport,
    next_id: AtomicU64,
    revision: OnceLock<Revision>,
}

pub(super) enum Transport {
    Stdio(Stdio),
    Http(Arc<Http>),
}

impl Connection {
    /// An id that no request on this connection has had.
    pub fn mint(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// The revision that the handshake settled on.
    pub fn revision(&self) -> Option<Revision> {
        self.revision.get().copied()
    }

    /// Fixes the revision for the rest of the connection.
    pub fn agree(&self, revision: Revision) {
        self.revision.get_or_init(|| revision);
        if let Transport::Http(http) = &self.transport {
            http.settle(revision);
        }
        self.board.end_handshake();
    }

    /// Sends one of rollcall's own requests and waits for the answer.
    pub async fn request(self: &Arc<Self>, method: Method, params: Object) -> Result<Outcome, Fault> {
        let exchange = Exchange::start(self, Ask::own(self, method, params));
        exchange.map_err(|broken: Broken| broken.fault)?.answer().await
    }

    /// Sends a notification, and returns once the server has been handed it.
    pub async fn notify(&self, notification: &Notification) -> Result<(), Fault> {
        match &self.transport {
            Transport::Stdio(stdio) => stdio.send(notification.encode()),
            Transport::Http(http) => http.deliver(notification.encode(), self.revision()).await,
        }
    }

    /// Answers a request from the server.
    pub fn respond(&self, id: &Id, outcome: &Outcome) {
        self.send(Response::encode(Some(id), outcome));
    }

    /// Sends a message that gets no answer, in the background.
    pub fn send(&self, message: Rope) {
        match &self.transport {
            Transport::Stdio(stdio) => {
                if let Err(fault) = stdio.send(message) {
                    tracing::debug!("a message was not sent: {fault:?}");
                }
            }
            Transport::Http(http) => http.deliver_later(message, self.revision()),
        }
    }

    /// Switches a URL that refuses POST to the HTTP+SSE transport.
    pub async fn fall_back_to_sse(&self) -> Result<(), Fault> {
        match &self.transport {
            Transport::Stdio(_) => Ok(()),
            Transport::Http(http) => http.open_sse().await,
        }
    }

    /// Opens the stream on which a handshake-era HTTP server speaks unasked.
    pub async fn open_standalone_stream(&self) {
        if let Transport::Http(http) = &self.transport {
            http.open_standalone(self.revision()).await;
        }
    }

    /// The next message that belongs to no request.
    pub async fn unsolicited(&self) -> Option<Message> {
        self.board.unsolicited.pop().await
    }

    /// Waits for the connection to end, and says why it did.
    pub async fn closed(&self) -> Fault {
        self.board.closed().await
    }

    /// Why the connection ended, if it has.
    pub fn fault(&self) -> Option<Fault> {
        self.board.fault()
    }

    /// Fails all requests, open or to come, with `fault`.
    pub fn fail(&self, fault: Fault) {
        self.board.close(fault);
    }

    /// Ends the session, or gives the process `grace` to exit before it is ended.
    pub async fn close(&self, grace: Duration) {
        self.fail(Fault::Closed("rollcall closed the connection to restart or stop the server".into()));
        match &self.transport {
            Transport::Stdio(stdio) => stdio.close(grace).await,
            // Requests that are still open get their own verdicts; the last of them ends the connection.
            Transport::Http(_) if self.fault().is_some_and(|fault| fault.spares_open_requests()) => {}
            Transport::Http(http) => http.close(self.revision(), grace).await,
        }
    }

    /// Whether the server has spoken on a shared stream since this was last asked.
    pub fn take_heard(&self) -> bool {
        self.board.take_heard()
    }

    /// The process's id, for a launched server.
    pub fn pid(&self) -> Option<u32> {
        match &self.transport {
            Transport::Stdio(stdio) => Some(stdio.pid),
            Transport::Http(_) => None,
        }
    }

    /// `stdio`, `http` or `sse`.
    pub fn transport_name(&self) -> &'static str {
        match &self.transport {
            Transport::Stdio(_) => "stdio",
            Transport::Http(http) if http.is_sse() => "sse",
            Transport::Http(_) => "http",
        }
    }

    /// Whether each request is answered on a stream of its own.
    pub fn has_request_streams(&self) -> bool {
        matches!(&self.transport, Transport::Http(http) if !http.is_sse())
    }

    /// Whether the server keeps something for us that a new connection would not find.
    pub fn holds_state(&self) -> bool {
        match &self.transport {
            Transport::Stdio(_) => true,
            Transport::Http(http) => http.is_sse() || http.has_session(),
        }
    }

    /// Notes an oddity that was tolerated.
    pub fn warn(&self, warning: String) {
        self.board.warn(warning);
    }

    /// The oddities so far.
    pub fn warnings(&self) -> Vec<String> {
        self.board.warnings()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        match &self.transport {
            Transport::Stdio(stdio) => stdio.abort(),
            Transport::Http(http) => http.abort(),
        }
    }
}
