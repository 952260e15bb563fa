//! One connection to one server: process, HTTP or SSE. Reports facts and draws no conclusions.

pub mod auth;
mod connection;
pub mod dial;
mod fault;
mod limits;
pub mod output;
mod pending;
mod request;
pub(crate) mod transport;

use std::sync::{Arc, OnceLock};

use self::{
    auth::{Delegation, Login},
    dial::Dialer,
    limits::ReadLimits,
    output::Output,
    pending::PendingRequests,
    transport::{Http, Stdio, Transport},
};
pub use self::{
    connection::{Connection, Exchange},
    fault::{Broken, Fault, HttpAnswer, LoginError},
    request::{Ask, Purpose},
    transport::shared::{Hubs, Placement, Seat, hub},
};
use crate::{config::Target, state::StateDir, tasks::Budget};

/// What stays the same from one connection to a server to the next.
pub struct Upstream {
    target: Target,
    login: OnceLock<Arc<Login>>,
    user: Option<Arc<Delegation>>,
    state: Option<StateDir>,
    limits: ReadLimits,
    /// What its processes wrote beside the protocol.
    pub output: Arc<Output>,
    /// Opens its TCP and TLS connections.
    pub dialer: Dialer,
    /// Finds its process, where wrappers share one.
    pub hubs: Hubs,
}

impl Upstream {
    /// Starts nothing.
    pub fn new(target: Target, dialer: Dialer, state: Option<StateDir>, message_limit: usize) -> Self {
        let limits = ReadLimits::new(message_limit);
        let hubs = Hubs::new(state.clone());
        Self {
            target,
            login: OnceLock::new(),
            user: None,
            state,
            limits,
            output: Arc::default(),
            dialer,
            hubs,
        }
    }

    /// Charges the server's large messages to `budget`.
    pub fn with_budget(mut self, budget: Budget) -> Self {
        self.limits.budget = budget;
        self
    }

    /// Opens a remote server with what one `user` sends.
    pub fn on_behalf_of(self, user: Option<Arc<Delegation>>) -> Self {
        Self { user, ..self }
    }

    /// Changes the longest message that is read, on the open connection too.
    pub fn set_message_limit(&self, bytes: usize) {
        self.limits.set_message_bytes(bytes);
    }

    /// Launches the process, or opens the TCP and TLS connection. With `terms`, it joins the process of the
    /// wrappers that have the same, if it can.
    pub async fn connect(&self, terms: Option<&str>) -> Result<Arc<Connection>, Fault> {
        let (pending, limits) = (Arc::new(PendingRequests::default()), self.limits.clone());
        let transport = match &self.target {
            Target::Process(launch) => {
                if let Some(terms) = terms {
                    match self.hubs.join(launch, terms, &self.output, limits.clone()).await {
                        Ok((stdio, pending, seat)) => {
                            return Ok(Arc::new(Connection::new(
                                pending,
                                Transport::Stdio(stdio),
                                Some(seat),
                            )));
                        }
                        Err(why) => pending.warn(format!("is not shared: {why}")),
                    }
                }
                Transport::Stdio(Stdio::launch(launch, &pending, &self.output, limits).await?)
            }
            Target::Remote(remote) => {
                let login = || Arc::new(Login::on_behalf_of(self.user.clone(), remote, self.state.as_ref()));
                let login = self.login.get_or_init(login);
                Transport::Http(Http::connect(remote, &self.dialer, login, &pending, limits).await?)
            }
        };
        Ok(Arc::new(Connection::new(pending, transport, None)))
    }
}
