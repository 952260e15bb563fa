//! The front for many clients: Streamable HTTP at `/mcp` and `/mcp/NAME`, the probes and the metrics.

mod body;
mod connection;
mod door;
mod mcp;
mod pulse;
mod routes;
mod sessions;
mod token;

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc};

use futures_util::{FutureExt, future::join};
pub use token::Token;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use self::{door::Door, sessions::Sessions};
use super::drain::drain;
use crate::{gateway::Gateway, os::streams::ACCEPT_PAUSE, tasks::Tasks};

const BACKLOG: u32 = 4096;

/// A bound address, and who may use it.
pub struct Listener {
    socket: TcpListener,
    door: Door,
}

/// What all connections share.
struct Front {
    gateway: Arc<Gateway>,
    door: Door,
    sessions: Sessions,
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
            sessions: Sessions::default(),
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
        drain(&front.gateway, join(connections.join(), front.orphans.join()), hurry).await;
        front.sessions.end_all();
    }
}

async fn accept(socket: TcpListener, front: &Arc<Front>, connections: &Tasks) -> Infallible {
    let limit = front.gateway.settings().limits.connections;
    let room = Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS)));
    let turned_away = Arc::new(Semaphore::new(BACKLOG as usize));
    loop {
        let (stream, peer) = match socket.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!("a connection cannot be accepted: {error}");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        if let Ok(permit) = room.clone().try_acquire_owned() {
            connections.spawn(connection::serve(front.clone(), stream, peer).map(|()| drop(permit)));
        } else if let Ok(permit) = turned_away.clone().try_acquire_owned() {
            connections.spawn(connection::turn_away(stream, limit).map(|()| drop(permit)));
        }
    }
}
