//! One HTTP/1.1 or HTTP/2 connection.

use http::{Request, Response};
use http_body_util::Full;
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;

use super::HttpError;
use crate::wire::Rope;

/// What HTTP/1.1 allows here too. hyper's default for HTTP/2 is less than some sign-in cookies take.
const MAX_HEADER_BYTES: u32 = 400 << 10;

/// A connection that carries one request at a time. Dropping it closes the socket.
///
/// HTTP/2 could carry several, but then calls that last for hours would use up the server's limit on
/// streams, and one slow reader would stall the others.
pub(super) struct ClientConnection {
    sender: RequestSender,
    task: AbortOnDropHandle<hyper::Result<()>>,
}

enum RequestSender {
    Http1(http1::SendRequest<Full<Rope>>),
    Http2(http2::SendRequest<Full<Rope>>),
}

impl ClientConnection {
    pub async fn open(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        is_http2: bool,
    ) -> Result<Self, HttpError> {
        let (stream, failed) = (TokioIo::new(stream), |error| HttpError::closed(&error, false));
        // An error that ends the task also reaches the request that was on the connection.
        let (sender, task) = if is_http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            let handshake = builder.max_header_list_size(MAX_HEADER_BYTES).handshake(stream);
            let (sender, connection) = handshake.await.map_err(failed)?;
            (RequestSender::Http2(sender), tokio::spawn(connection))
        } else {
            let (sender, connection) = http1::handshake(stream).await.map_err(failed)?;
            (RequestSender::Http1(sender), tokio::spawn(connection))
        };
        Ok(Self { sender, task: AbortOnDropHandle::new(task) })
    }

    pub fn is_http2(&self) -> bool {
        matches!(self.sender, RequestSender::Http2(_))
    }

    pub fn is_closed(&self) -> bool {
        match &self.sender {
            RequestSender::Http1(sender) => sender.is_closed(),
            RequestSender::Http2(sender) => sender.is_closed(),
        }
    }

    /// Sends `request` once the connection is free, and waits for the head of the answer.
    pub async fn send(&mut self, request: Request<Full<Rope>>) -> Result<Response<Incoming>, HttpError> {
        let unsent = |error| HttpError::closed(&error, false);
        let answer = match &mut self.sender {
            RequestSender::Http1(sender) => {
                sender.ready().await.map_err(unsent)?;
                sender.try_send_request(request).await
            }
            RequestSender::Http2(sender) => {
                sender.ready().await.map_err(unsent)?;
                sender.try_send_request(request).await
            }
        };
        answer.map_err(|mut failed| {
            let was_sent = failed.take_message().is_none();
            match failed.into_error() {
                error if error.is_parse() => HttpError::NotHttp(error.to_string()),
                error => HttpError::closed(&error, was_sent),
            }
        })
    }
}

/// Sends one HTTP/1.1 request on `stream`, which is closed when the answer's body is read or dropped.
pub async fn send_once(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Full<Rope>>,
) -> Result<Response<Incoming>, HttpError> {
    let mut connection = ClientConnection::open(stream, false).await?;
    let response = connection.send(request).await?;
    connection.task.detach();
    Ok(response)
}
