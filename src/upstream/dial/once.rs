//! One request on a connection of its own, for logins and for diagnosis.

use std::error::Error;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, header, response::Parts};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio_util::task::AbortOnDropHandle;
use url::{Position, Url};

use super::{Dialer, USER_AGENT};

type AnyError = Box<dyn Error + Send + Sync>;

/// An answer whose body is still to be read. Dropping it closes the connection.
#[derive(Debug)]
pub struct Reply {
    /// The status and the headers.
    pub head: Parts,
    body: Incoming,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

impl Dialer {
    /// Sends one request, and follows no redirect. The caller sets the deadline.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Reply, AnyError> {
        let dialed = self.dial(url).await?;
        let start =
            if dialed.forward_proxy.is_some() { Position::BeforeScheme } else { Position::BeforePath };
        if let Some(credentials) = dialed.forward_proxy.and_then(|proxy| proxy.authorization) {
            headers.insert(header::PROXY_AUTHORIZATION, credentials);
        }
        headers.entry(header::HOST).or_insert(url[Position::BeforeHost..Position::AfterPort].parse()?);
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        let mut request =
            Request::builder().method(method).uri(&url[start..Position::AfterQuery]).body(Full::new(body))?;
        *request.headers_mut() = headers;

        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(dialed.stream)).await?;
        let connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok(Reply { head, body, _connection: connection })
    }
}

impl Reply {
    /// The whole body, or an error if it is longer than `limit`.
    pub async fn body(&mut self, limit: usize) -> Result<Bytes, AnyError> {
        Ok(Limited::new(&mut self.body, limit).collect().await?.to_bytes())
    }

    /// The next piece of a body that may never end. None at its end, however that came.
    pub async fn chunk(&mut self) -> Option<Bytes> {
        self.body.frame().await?.ok()?.into_data().ok()
    }
}
