//! One client connection, from its first byte to its end.

use std::{
    convert::Infallible,
    future::poll_fn,
    io::{self, IoSlice},
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Buf;
use futures_util::FutureExt;
use http::StatusCode;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::TcpStream,
    time::timeout,
};

use super::{
    Front,
    pulse::{Alarm, Pulse, Timer},
    routes,
};
use crate::{relay::HttpConnection, wire::Rope};

const FAREWELL: Duration = Duration::from_secs(1);

pub(super) async fn serve(front: Arc<Front>, stream: TcpStream, peer: SocketAddr) {
    // Without it the connection only is slower.
    drop(stream.set_nodelay(true));
    let socket = Socket { stream: Mutex::new(stream), pulse: Arc::default() };
    let limit = front.gateway.settings().limits.request_timeout;
    if let End::Late =
        converse(&front, &socket, &Arc::new(HttpConnection { address: peer, process: None }), limit).await
    {
        let reason = format!(
            "timeout: the request took longer than limits.requestTimeout ({}) to arrive",
            humantime::format_duration(limit)
        );
        refuse(socket.stream.into_inner(), StatusCode::REQUEST_TIMEOUT, &reason).await;
    }
}

enum End {
    Closed,
    /// A request has not arrived in time.
    Late,
}

async fn converse(
    front: &Arc<Front>,
    socket: &Socket,
    peer: &Arc<HttpConnection>,
    request_timeout: Duration,
) -> End {
    let service = service_fn(|request| {
        routes::answer(front, request, peer, socket.pulse.clone()).map(Ok::<_, Infallible>)
    });
    // hyper's own watch for a client that leaves takes a new read buffer for each request.
    let connection = http1::Builder::new()
        .auto_date_header(false)
        .half_close(true)
        .serve_connection(TokioIo::new(socket), service);
    let (mut connection, mut stopping) = (pin!(connection), pin!(front.stopping.cancelled().fuse()));
    let mut timer = Timer::new(&socket.pulse, &front.gateway.relay().context, request_timeout);
    poll_fn(|cx| {
        loop {
            if connection.poll_unpin(cx).is_ready() || (socket.pulse.is_answering() && socket.has_ended(cx)) {
                return Poll::Ready(End::Closed);
            }
            if stopping.poll_unpin(cx).is_ready() {
                connection.as_mut().graceful_shutdown();
                continue;
            }
            match ready!(timer.poll(cx)) {
                Alarm::Tick | Alarm::StreamTick => {}
                Alarm::Idle => return Poll::Ready(End::Closed),
                Alarm::Request(_) => return Poll::Ready(End::Late),
            }
        }
    })
    .await
}

pub(super) async fn turn_away(stream: TcpStream, limit: usize) {
    let reason =
        format!("limit_reached: the gateway has as many connections as limits.connections allows ({limit})");
    refuse(stream, StatusCode::SERVICE_UNAVAILABLE, &reason).await;
}

/// Answers outside hyper, which is not, or no longer, on the connection.
async fn refuse(mut stream: TcpStream, status: StatusCode, reason: &str) {
    let (body, mut answer) = (routes::refusal_text(reason), Rope::default());
    let length = body.remaining();
    answer.push(format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n").as_bytes());
    answer.append(&body);
    let farewell = async {
        stream.write_all_buf(&mut answer).await?;
        stream.shutdown().await?;
        // Closing with input unread would reset the connection, and the answer could be lost.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    drop(timeout(FAREWELL, farewell).await);
}

/// The stream that hyper is lent. It notes when a request begins to arrive.
struct Socket {
    stream: Mutex<TcpStream>,
    pulse: Arc<Pulse>,
}

impl Socket {
    /// Whether the client has left. If not, the task is woken when it does.
    fn has_ended(&self, cx: &mut Context<'_>) -> bool {
        matches!(self.stream.lock().poll_peek(cx, &mut ReadBuf::new(&mut [0])), Poll::Ready(Ok(0) | Err(_)))
    }
}

impl AsyncRead for &Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut *self.stream.lock()).poll_read(cx, buffer);
        if read.is_ready() {
            self.pulse.receiving();
        }
        read
    }
}

impl AsyncWrite for &Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.stream.lock()).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.stream.lock()).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream.lock()).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream.lock()).poll_shutdown(cx)
    }
}
