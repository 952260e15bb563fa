//! The loopback address to which the browser comes back from the authorization server.

use std::{convert::Infallible, io, net::Ipv4Addr};

use futures_util::{StreamExt, stream::FuturesUnordered};
use http::{Request, Response, StatusCode};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use url::Url;

/// Browsers open spare connections and send nothing on them, so several are served at once.
const CONNECTIONS: usize = 32;

pub(super) struct Callback {
    listener: TcpListener,
    /// The redirect URI.
    pub url: Url,
}

impl Callback {
    /// Listens on `port`, or on any free one.
    pub async fn listen(port: Option<u16>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await?;
        // Clients with a fixed port have their redirect URI registered under the name.
        let host = if port.is_some() { "localhost" } else { "127.0.0.1" };
        let url = format!("http://{host}:{}/callback", listener.local_addr()?.port());
        Ok(Self { listener, url: url.parse().map_err(io::Error::other)? })
    }

    /// The first address visited that carries `state`. Other visits are turned away.
    pub async fn visit(&self, state: &str) -> io::Result<Url> {
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if connections.len() < CONNECTIONS => {
                    connections.push(self.serve(accepted?.0, state));
                }
                Some(visited) = connections.next() => if let Some(url) = visited {
                    return Ok(url);
                },
            }
        }
    }

    async fn serve(&self, connection: TcpStream, state: &str) -> Option<Url> {
        let visited = Mutex::new(None);
        let answer = |request: Request<Incoming>| {
            let url = self.url.join(&request.uri().to_string()).ok();
            let url = url.filter(|url| parameter(url, "state").as_deref() == Some(state));
            let (status, text) = match url {
                Some(_) => (StatusCode::OK, "You can close this page. rollcall goes on in the terminal.\n"),
                None => (StatusCode::NOT_FOUND, "This is not the login that rollcall waits for.\n"),
            };
            *visited.lock() = url;
            let mut response = Response::new(text.to_owned());
            *response.status_mut() = status;
            async { Ok::<_, Infallible>(response) }
        };
        let mut http = http1::Builder::new();
        // A browser that leaves before it has the page has still delivered the address.
        let _ = http.keep_alive(false).serve_connection(TokioIo::new(connection), service_fn(answer)).await;
        visited.into_inner()
    }
}

/// The value of `name` in `url`'s query.
pub(super) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
