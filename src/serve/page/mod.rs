//! The page: a loopback listener that serves it, and answers it from the running gateways.

mod api;
mod assets;

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc};

use http::{HeaderValue, Request, StatusCode, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{net::TcpListener, task::JoinSet};

use super::token::Token;
use crate::control::{
    gateways::Gateways,
    reply::{Reply, whole},
};

const MAX_CONNECTIONS: usize = 64;

/// The page may load only its own files, and no script can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

/// The page's listener. Its token is made for it, and ends with it.
pub struct Page {
    listener: TcpListener,
    door: Door,
}

struct Door {
    address: SocketAddr,
    token: Token,
}

impl Page {
    /// Listens on loopback, at `port` or, for 0, at any that is free.
    pub async fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port)).await?;
        let door = Door { address: listener.local_addr()?, token: Token::unknown() };
        Ok(Self { listener, door })
    }

    /// The address to open, with the token.
    pub fn url(&self) -> String {
        format!("http://{}/?token={}", self.door.address, self.door.token.as_str())
    }

    /// Shows `gateways`, until it is dropped or the listener fails.
    pub async fn serve(self, gateways: Gateways) -> io::Result<()> {
        let shared = Arc::new((self.door, gateways));
        let mut connections = JoinSet::new();
        loop {
            let stream = tokio::select! {
                Some(_) = connections.join_next() => continue,
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                    accepted => accepted?.0,
                },
            };
            let shared = shared.clone();
            connections.spawn(async move {
                let (door, gateways) = &*shared;
                let service = service_fn(|request| async {
                    Ok::<_, Infallible>(hardened(answer(request, door, gateways).await))
                });
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), service)
                    .await
            });
        }
    }
}

async fn answer(request: Request<Incoming>, door: &Door, gateways: &Gateways) -> Reply {
    if !door.is_addressed(&request) {
        return refusal(StatusCode::FORBIDDEN, "the page answers only to its own address");
    }
    // These hold no data, and a browser asks for them without the token.
    if let Some(asset) = request.uri().path().strip_prefix("/assets/").and_then(assets::find) {
        return asset;
    }
    if !door.has_token(&request) {
        return refusal(
            StatusCode::UNAUTHORIZED,
            "open the address that `rollcall ui` printed, with its token",
        );
    }
    if request.uri().path() == "/" {
        return assets::index();
    }
    api::answer(request, gateways).await.unwrap_or_else(|error| refusal(StatusCode::BAD_GATEWAY, error))
}

impl Door {
    /// Keeps other sites out, also one whose name has been pointed at loopback. The port may be a tunnel's.
    fn is_addressed(&self, request: &Request<Incoming>) -> bool {
        let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        matches!(host.split(':').next(), Some("127.0.0.1" | "localhost"))
            && text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
    }

    fn has_token(&self, request: &Request<Incoming>) -> bool {
        // A browser opens the page by its address alone. The page's own requests have the header.
        match request.uri().path() {
            "/" => parameter(request, "token").is_some_and(|given| self.token.is(given.as_bytes())),
            _ => self.token.is_in(request.headers()),
        }
    }
}

/// A parameter of the query, unless it is empty.
fn parameter(request: &Request<Incoming>, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into_owned())
}

fn hardened(mut answer: Reply) -> Reply {
    answer.headers_mut().extend([
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY)),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::REFERRER_POLICY, HeaderValue::from_static("same-origin")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    answer
}

fn refusal(status: StatusCode, reason: impl ToString) -> Reply {
    let mut answer = whole("text/plain; charset=utf-8", reason.to_string());
    *answer.status_mut() = status;
    answer
}
