//! From a name to a TCP connection with one of its addresses.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpSocket, TcpStream};
use url::{Host, Url};

use super::{NameResolver, Obstacle};
use crate::tasks;

/// How long an address has to itself before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);
/// Probes keep a long, quiet call alive in NATs and firewalls, and show when its server has vanished.
const KEEP_ALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));

/// The addresses of `url`'s host: at least one.
pub(super) async fn resolve(url: &Url, resolver: Option<&NameResolver>) -> io::Result<Vec<SocketAddr>> {
    let port = url.port_or_known_default().unwrap_or_default();
    let addresses: Vec<SocketAddr> = match (url.host(), resolver) {
        (Some(Host::Ipv4(address)), _) => vec![(address, port).into()],
        (Some(Host::Ipv6(address)), _) => vec![(address, port).into()],
        (Some(Host::Domain(name)), Some(resolve)) => {
            resolve(name)?.into_iter().map(|ip| (ip, port).into()).collect()
        }
        (Some(Host::Domain(name)), None) => {
            let name = name.to_owned();
            tasks::blocking(move || (name, port).to_socket_addrs()).await??.collect()
        }
        (None, _) => Vec::new(),
    };
    if addresses.is_empty() {
        return Err(io::Error::new(io::ErrorKind::NotFound, "the name has no address"));
    }
    Ok(addresses)
}

/// Connects to whichever of `addresses` accepts first. There are none only if a filter has left none.
pub(super) async fn connect(mut addresses: Vec<SocketAddr>) -> Result<TcpStream, Obstacle> {
    // The other family goes second, so that a broken one costs a single head start.
    if let Some(other) = addresses.iter().position(|address| address.is_ipv4() != addresses[0].is_ipv4()) {
        addresses[1..=other].rotate_right(1);
    }
    let mut untried = addresses.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut errors = Vec::new();
    loop {
        attempts.extend(untried.next().map(|address| async move { (address, attempt(address).await) }));
        tokio::select! {
            biased;
            ended = attempts.next() => match ended {
                Some((_, Ok(socket))) => return Ok(socket),
                Some((address, Err(error))) => errors.push((address, error)),
                None => break,
            },
            () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => {}
        }
    }
    // A refusal says more than another family's lack of a route.
    let telling =
        errors.into_iter().min_by_key(|(_, error)| error.kind() != io::ErrorKind::ConnectionRefused);
    Err(telling.map_or(Obstacle::NotAllowed, |(address, error)| Obstacle::Connect { address, error }))
}

async fn attempt(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&KEEP_ALIVE)?;
    socket.connect(address).await
}
