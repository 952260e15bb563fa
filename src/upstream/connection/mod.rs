//! One connection to a server, whatever carries it.

mod exchange;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

pub use self::exchange::Exchange;
use super::{Ask, Fault, Purpose, Seat, pending::PendingRequests, transport::Transport};
use crate::wire::{Id, Message, Method, Notification, Object, Outcome, Response, Revision, Rope};

/// A launched process or an HTTP session. Dropping it ends either at once.
pub struct Connection {
    pending: Arc<PendingRequests>,
    transport: Transport,
    seat: Option<Arc<Seat>>,
    revision: OnceLock<Revision>,
}

impl Ask {
    /// One of rollcall's own requests, in the connection's revision.
    pub fn own(connection: &Connection, method: Method, params: Object) -> Self {
        let purpose = if method == Method::Listen { Purpose::Listen } else { Purpose::Own };
        let (id, revision) = (connection.mint(), connection.revision());
        Self { id, method, params, purpose, revision, headers: Vec::new() }
    }
}

impl Connection {
    pub(super) fn new(pending: Arc<PendingRequests>, transport: Transport, seat: Option<Arc<Seat>>) -> Self {
        Self { pending, transport, seat, revision: OnceLock::new() }
    }

    /// An id that no request on this connection has had.
    pub fn mint(&self) -> u64 {
        self.pending.mint()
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
        self.pending.end_handshake();
    }

    /// Sends one of rollcall's own requests and waits for the answer.
    pub async fn request(self: &Arc<Self>, method: Method, params: Object) -> Result<Outcome, Fault> {
        let exchange = Exchange::start(self, Ask::own(self, method, params));
        exchange.map_err(|broken| broken.fault)?.answer().await
    }

    /// Sends a notification, and returns once the server has been handed it.
    pub async fn notify(&self, notification: &Notification) -> Result<(), Fault> {
        match &self.transport {
            Transport::Stdio(_) => self.send(notification.encode()),
            Transport::Http(http) => http.deliver(notification.encode()).await?,
        }
        Ok(())
    }

    /// Answers a request from the server.
    pub fn respond(&self, id: &Id, outcome: &Outcome) {
        self.send(Response::encode(Some(id), outcome));
    }

    /// Sends a message that gets no answer, in the background.
    pub fn send(&self, message: Rope) {
        let is_taken = match &self.transport {
            Transport::Stdio(stdio) => stdio.input.add_message(message),
            Transport::Http(http) => http.deliver_later(message),
        };
        if !is_taken {
            self.warn("does not take notifications and responses; some were dropped".into());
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
            http.open_standalone().await;
        }
    }

    /// The next message that belongs to no request.
    pub async fn unsolicited(&self) -> Option<Message> {
        self.pending.unsolicited.pop().await
    }

    /// Waits for the connection to end, and says why it did.
    pub async fn closed(&self) -> Fault {
        self.pending.closed().await
    }

    /// Why the connection ended, if it has.
    pub fn fault(&self) -> Option<Fault> {
        self.pending.fault()
    }

    /// Fails all requests, open or to come, with `fault`.
    pub fn fail(&self, fault: Fault) {
        self.pending.close(fault);
    }

    /// Ends the session, or gives the process `grace` to exit before it is ended.
    pub async fn close(&self, grace: Duration) {
        self.fail(Fault::Closed("rollcall closed the connection to restart or stop the server".into()));
        match &self.transport {
            Transport::Stdio(stdio) => stdio.close(grace).await,
            // Requests that are still open get their own verdicts; the last of them ends the connection.
            Transport::Http(_) if self.fault().is_some_and(|fault| fault.spares_open_requests()) => {}
            Transport::Http(http) => http.close(grace).await,
        }
    }

    /// Whether the server has sent any message since this was last asked.
    pub fn take_heard(&self) -> bool {
        self.pending.take_heard()
    }

    /// The process's id, for a launched server.
    pub fn pid(&self) -> Option<u32> {
        match &self.transport {
            Transport::Stdio(stdio) => Some(stdio.pid),
            Transport::Http(_) => None,
        }
    }

    /// Its place at the hub, for a process that wrappers share.
    pub fn seat(&self) -> Option<&Arc<Seat>> {
        self.seat.as_ref()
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
            Transport::Http(http) => http.is_in_session(),
        }
    }

    /// Notes an oddity that was tolerated.
    pub fn warn(&self, warning: String) {
        self.pending.warn(warning);
    }

    /// The oddities so far.
    pub fn warnings(&self) -> Vec<String> {
        self.pending.warnings()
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
