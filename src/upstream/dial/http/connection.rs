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

use super::{HttpError, request_first::RequestFirst};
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
        let failed = |error| HttpError::closed(&error, false);
        // An error that ends the task also reaches the request that was on the connection.
        let (sender, task) = if is_http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            let handshake = builder.max_header_list_size(MAX_HEADER_BYTES).handshake(TokioIo::new(stream));
            let (sender, connection) = handshake.await.map_err(failed)?;
            (RequestSender::Http2(sender), tokio::spawn(connection))
        } else {
            let stream = TokioIo::new(RequestFirst::new(stream));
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
        let ready = match &mut self.sender {
            RequestSender::Http1(sender) => sender.ready().await,
            RequestSender::Http2(sender) => sender.ready().await,
        };
        if let Err(closed) = ready {
            // The sender knows only that the connection has ended. Its task knows why.
            let why = (&mut self.task).await.ok().and_then(Result::err);
            return Err(HttpError::closed(&why.unwrap_or(closed), false));
        }
        let answer = match &mut self.sender {
            RequestSender::Http1(sender) => sender.try_send_request(request).await,
            RequestSender::Http2(sender) => sender.try_send_request(request).await,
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

#[cfg(test)]
mod tests {
    use std::io;

    use http::StatusCode;
    use tokio::io::{AsyncWriteExt, duplex, join, sink};
    use tokio_util::io::StreamReader;

    use super::*;

    /// The answer of a peer that had said `words` before the request was sent.
    async fn answer_after(words: &str) -> Result<Response<Incoming>, HttpError> {
        let (stream, mut peer) = duplex(1024);
        peer.write_all(words.as_bytes()).await.unwrap();
        send_once(stream, Request::new(Full::default())).await
    }

    #[tokio::test]
    async fn a_greeting_that_beats_the_request_is_not_http() {
        let answer = answer_after("SSH-2.0-OpenSSH_9.6\r\n").await;
        assert!(matches!(answer, Err(HttpError::NotHttp(_))), "{answer:?}");
    }

    #[tokio::test]
    async fn a_refusal_that_beats_the_request_keeps_its_status() {
        let answer = answer_after("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n").await;
        assert_eq!(answer.unwrap().status(), StatusCode::SERVICE_UNAVAILABLE);
    }

    #[tokio::test]
    async fn an_error_that_beats_the_request_keeps_its_reason() {
        let alert = Err::<&[u8], _>(io::Error::other("CertificateRequired"));
        let stream = join(StreamReader::new(futures_util::stream::iter([alert])), sink());
        let mut connection = ClientConnection::open(stream, false).await.unwrap();
        // The connection's task runs first, as it may on another thread.
        tokio::task::yield_now().await;
        let error = connection.send(Request::new(Full::default())).await.unwrap_err();
        assert!(error.to_string().contains("CertificateRequired") && !error.was_sent(), "{error:?}");
    }
}
