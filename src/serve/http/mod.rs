//! The front for many clients: Streamable HTTP at `/mcp` and `/mcp/NAME`, the probes and the metrics.

mod activity;
mod body;
mod connection;
mod door;
mod mcp;
mod peer;
mod rejection;
mod routes;
mod sessions;

use std::{convert::Infallible, future, io, net::SocketAddr, sync::Arc};

use futures_util::{FutureExt, future::join};
use tokio::{
    net::{TcpListener, TcpSocket},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use self::{door::Door, sessions::HttpSessions};
use super::drain::{drain, usual_deadline};
pub use super::token::Token;
use crate::{gateway::Gateway, os::streams::ACCEPT_PAUSE, tasks::Tasks};

const BACKLOG: u32 = 4096;

/// Serves `gateway` over Streamable HTTP at `/mcp` and `/mcp/NAME`, beside `/healthz`, `/readyz` and `/metrics`.
///
/// Clients must send `token` as a bearer token. When `stop` ends, calls in flight get `drainTimeout` to
/// finish, and the gateway is shut down. Dropping the future instead closes every connection at once, and
/// leaves the gateway running.
///
/// # Errors
/// If the token is blank, or if there is none and `listener` is not on loopback.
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
    let door =
        Door::new(listener.local_addr()?, token.map_or_else(Token::unknown, Token::given), token.is_none())?;
    Listener { socket: listener, door }.serve(gateway, stop.map(|_| future::pending::<()>())).await;
    Ok(())
}

/// A bound address, and who may use it.
pub struct Listener {
    socket: TcpListener,
    door: Door,
}

/// What all connections share.
struct Front {
    gateway: Arc<Gateway>,
    door: Door,
    sessions: HttpSessions,
    /// Requests that go on although their client has disconnected.
    orphans: Tasks,
    stopping: CancellationToken,
}

impl Listener {
    /// Binds `address`. With `open`, which only loopback allows, `/mcp` needs no token.
    pub fn bind(address: SocketAddr, token: Token, open: bool) -> io::Result<Self> {
        let door = Door::new(address, token, open)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket
            .bind(address)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}")))?;
        Ok(Self { socket: socket.listen(BACKLOG)?, door })
    }

    /// Where all servers are served.
    pub fn url(&self) -> io::Result<String> {
        Ok(format!("http://{}/mcp", self.socket.local_addr()?))
    }

    /// Serves until `stop` ends, lets the requests in flight finish unless the future that `stop` gives
    /// ends first, and shuts the gateway down.
    pub async fn serve(self, gateway: Arc<Gateway>, stop: impl Future<Output: Future>) {
        let Self { socket, door } = self;
        let front = Arc::new(Front {
            gateway,
            door,
            sessions: HttpSessions::default(),
            orphans: Tasks::default(),
            stopping: CancellationToken::new(),
        });
        let connections = Tasks::default();
        let hurry = tokio::select! {
            never = accept(socket, &front, &connections) => match never {},
            never = front.sessions.expire(&front.gateway) => match never {},
            hurry = stop => hurry,
        };
        front.stopping.cancel();
        front.sessions.close_streams();
        let requests = join(connections.join(), front.orphans.join());
        drain(&front.gateway, requests, usual_deadline(&front.gateway, hurry)).await;
        front.sessions.end_all();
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
            connections.spawn(connection::turn_away(stream, limit).map(|()| drop(counted)));
        }
    }
}
