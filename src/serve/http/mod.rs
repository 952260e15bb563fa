//! The front for many clients: Streamable HTTP at `/mcp` and `/mcp/NAME`, the probes and the metrics.

mod activity;
mod body;
mod connection;
pub(crate) mod door;
mod mcp;
mod operators;
mod peer;
mod received;
mod rejection;
mod replicas;
mod routes;
mod sessions;
mod socket;
mod tls;

use std::{convert::Infallible, future, io, net::SocketAddr, sync::Arc};

use futures_util::{
    FutureExt,
    future::{OptionFuture, join},
};
use tokio::{
    net::{TcpListener, TcpSocket},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

pub use self::tls::Certificate;
use self::{
    door::Door,
    replicas::{Heartbeat, Replicas},
    sessions::HttpSessions,
};
use super::drain::{drain, usual_deadline};
pub use super::token::Token;
#[cfg(feature = "cli")]
use crate::control::ControlApi;
use crate::{
    config::Settings,
    gateway::Gateway,
    os::streams::ACCEPT_PAUSE,
    tasks::{self, Tasks, if_any},
};

const BACKLOG: u32 = 4096;

/// Serves `gateway` over Streamable HTTP at `/mcp` and `/mcp/NAME`, beside `/healthz`, `/readyz` and `/metrics`.
///
/// Clients must send `token` as a bearer token. When `stop` ends, calls in flight get `drainTimeout` to
/// finish, and the gateway is shut down. Dropping the future instead closes every connection at once, and
/// leaves the gateway running.
///
/// The settings `auth`, `users`, `tls` and `store` hold as they do for `rollcall serve`. With users, `token` is the
/// owner's, and with none nobody is the owner.
///
/// # Errors
/// If the token is blank, if there are neither users nor a token and `listener` is not on loopback, or if the
/// settings have a [`fault`](Settings::fault) or name a certificate that cannot be used.
pub async fn serve_http(
    gateway: Arc<Gateway>,
    listener: TcpListener,
    token: Option<&str>,
    stop: impl Future,
) -> io::Result<()> {
    let token = token.map(str::trim);
    if token == Some("") {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "the token is blank"));
    }
    let settings = gateway.settings();
    if let Some(fault) = &settings.fault {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, fault.clone()));
    }
    let is_open = token.is_none() && !settings.has_users();
    let door = Door::new(listener.local_addr()?, token.map_or_else(Token::unknown, Token::given), is_open)?;
    let listener = tasks::blocking(move || Listener::new(listener, door, &settings)).await??;
    listener.serve(gateway, stop.map(|_| future::pending::<()>())).await;
    Ok(())
}

/// A bound address, and who may use it.
pub struct Listener {
    socket: TcpListener,
    door: Door,
    certificate: Option<Certificate>,
    replicas: Option<Replicas>,
    #[cfg(feature = "cli")]
    control: Option<ControlApi>,
}

/// What all connections share.
struct Front {
    gateway: Arc<Gateway>,
    door: Door,
    certificate: Option<Certificate>,
    #[cfg(feature = "cli")]
    control: Option<ControlApi>,
    sessions: HttpSessions,
    replicas: Option<Replicas>,
    /// Requests that go on although their client has disconnected.
    orphans: Tasks,
    stopping: CancellationToken,
}

impl Listener {
    /// Binds `address`. With `open`, which only loopback allows, `/mcp` needs no token.
    pub fn bind(address: SocketAddr, token: Token, open: bool, settings: &Settings) -> io::Result<Self> {
        let door = Door::new(address, token, open)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket
            .bind(address)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}")))?;
        Self::new(socket.listen(BACKLOG)?, door, settings)
    }

    /// It blocks.
    fn new(socket: TcpListener, door: Door, settings: &Settings) -> io::Result<Self> {
        let certificate = settings.tls.as_ref().map(Certificate::load).transpose()?;
        let replicas = |store| Replicas::new(store, socket.local_addr()?, certificate.as_ref());
        Ok(Self {
            replicas: settings.store.as_ref().map(replicas).transpose()?,
            socket,
            door,
            certificate,
            #[cfg(feature = "cli")]
            control: None,
        })
    }

    /// Lets operators use `api` at `/v1`.
    #[cfg(feature = "cli")]
    pub fn with_control(self, api: ControlApi) -> Self {
        Self { control: Some(api), ..self }
    }

    /// Where all servers are served.
    pub fn url(&self) -> io::Result<String> {
        let scheme = if self.certificate.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}/mcp", self.socket.local_addr()?))
    }

    /// Serves until `stop` ends, lets the requests in flight finish unless the future that `stop` gives
    /// ends first, and shuts the gateway down.
    pub async fn serve(self, gateway: Arc<Gateway>, stop: impl Future<Output: Future>) {
        let front = Arc::new(Front {
            gateway,
            door: self.door,
            certificate: self.certificate,
            #[cfg(feature = "cli")]
            control: self.control,
            sessions: HttpSessions::new(self.replicas.as_ref().map(|replicas| replicas.store.clone())),
            replicas: self.replicas,
            orphans: Tasks::default(),
            stopping: CancellationToken::new(),
        });
        let connections = Tasks::default();
        let heartbeat =
            OptionFuture::from(front.replicas.as_ref().map(|it| Heartbeat::start(it, &front))).await;
        let leave = OptionFuture::from(front.replicas.as_ref().map(Replicas::leave));
        let stop = stop.then(|hurry| leave.map(|_| hurry));
        let hurry = tokio::select! {
            never = if_any(heartbeat.map(Heartbeat::go_on)) => match never {},
            never = accept(self.socket, &front, &connections) => match never {},
            never = front.sessions.expire(&front.gateway) => match never {},
            never = front.follow_reloads() => match never {},
            hurry = stop => hurry,
        };
        front.stopping.cancel();
        front.sessions.close_streams();
        let requests = join(connections.join(), front.orphans.join());
        drain(&front.gateway, requests, usual_deadline(&front.gateway, hurry)).await;
        front.sessions.end_all();
    }
}

impl Front {
    fn has_tls(&self) -> bool {
        self.certificate.is_some()
    }

    /// Has an issuer's keys fetched before the first token comes, and puts each reload in force for the
    /// sessions that are open.
    async fn follow_reloads(&self) -> Infallible {
        loop {
            let reloaded = self.gateway.next_reload();
            self.sessions.review(&self.door.roll(&self.gateway));
            reloaded.await;
        }
    }
}

async fn accept(socket: TcpListener, front: &Arc<Front>, connections: &Tasks) -> Infallible {
    // Each connection holds a clone of one of these, which counts them.
    let (served, turned_away) = (Arc::new(()), Arc::new(()));
    loop {
        let (stream, peer) = match socket.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!("a connection cannot be accepted: {error}");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let limit = front.gateway.settings().limits.connections;
        if Arc::strong_count(&served) <= limit {
            let counted = served.clone();
            connections.spawn(connection::serve(front.clone(), stream, peer).map(|()| drop(counted)));
        } else if Arc::strong_count(&turned_away) <= BACKLOG as usize {
            let counted = turned_away.clone();
            connections.spawn(connection::turn_away(front.clone(), stream, limit).map(|()| drop(counted)));
        }
    }
}
