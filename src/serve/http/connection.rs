//! One client connection, from its first byte to its end.

use std::{
    convert::Infallible,
    future::poll_fn,
    net::SocketAddr,
    pin::pin,
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use bytes::Buf;
use futures_util::FutureExt;
use http::StatusCode;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};

use super::{
    Front,
    activity::{Alarm, Timer},
    peer::Peer,
    routes,
    socket::{Socket, Stream},
};
use crate::{serve::inbound::invalid, wire::Rope};

/// How long a refusal that is written outside hyper may take.
const LAST_WRITE: Duration = Duration::from_secs(1);
/// A client that takes longer to read one answer is given up, even if nobody needs the memory.
const LONGEST_READ: Duration = Duration::from_secs(600);
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;

pub(super) async fn serve(front: Arc<Front>, stream: TcpStream, address: SocketAddr) {
    // A socket without an address has been reset already.
    let Ok(local) = stream.local_addr() else { return };
    // Without it the connection only is slower.
    drop(stream.set_nodelay(true));
    let Some(stream) = secure(&front, stream, front.gateway.settings().limits.request_timeout).await else {
        return;
    };
    let socket = Socket { stream: Mutex::new(stream), activity: Arc::default() };
    let peer = Peer::new(local, address);
    let peer = if front.replicas.is_some() { peer.unidentified() } else { peer };
    let end = converse(&front, &socket, &peer).await;
    let limit = humantime::format_duration(front.gateway.settings().limits.request_timeout);
    match end {
        End::Closed => {}
        End::SlowRequest => {
            let reason =
                format!("timeout: the request took longer than limits.requestTimeout ({limit}) to arrive");
            refuse(socket.stream.into_inner(), StatusCode::REQUEST_TIMEOUT, reason).await;
        }
        End::SlowReader => tracing::warn!(
            "the connection from {address} is closed: it left an answer unread for longer than \
             limits.requestTimeout ({limit}), which takes room in limits.bytesInFlight"
        ),
    }
}

/// Adds TLS if the listener speaks it. None if the client does not, or takes longer than `patience`.
async fn secure(front: &Front, stream: TcpStream, patience: Duration) -> Option<Stream> {
    let Some(certificate) = &front.certificate else { return Some(Stream::Left(stream)) };
    let handshake = async {
        let mut first = [0];
        if stream.peek(&mut first).await? == 1 && first != [TLS_HANDSHAKE] {
            let reason = "this port speaks TLS; use https://".into();
            refuse(Stream::Left(stream), StatusCode::BAD_REQUEST, reason).await;
            return Err(std::io::Error::other("it spoke plain text"));
        }
        certificate.acceptor(&front.gateway).await.accept(stream).await
    };
    let secured = front.stopping.run_until_cancelled(Box::pin(timeout(patience, handshake))).await?;
    let secured = secured.unwrap_or_else(|late| Err(late.into()));
    let stream =
        secured.inspect_err(|error| tracing::debug!("a client's TLS handshake failed: {error}")).ok()?;
    Some(Stream::Right(Box::new(stream)))
}

enum End {
    Closed,
    SlowRequest,
    SlowReader,
}

async fn converse(front: &Arc<Front>, socket: &Socket, peer: &Peer) -> End {
    let activity = &socket.activity;
    let service =
        service_fn(|request| routes::answer(front, request, peer, activity).map(Ok::<_, Infallible>));
    // hyper's own watch for a client that leaves takes a new read buffer for each request.
    let connection = http1::Builder::new()
        .auto_date_header(false)
        .half_close(true)
        .serve_connection(TokioIo::new(socket), service);
    let (mut connection, mut stopping) = (pin!(connection), pin!(front.stopping.cancelled().fuse()));
    let mut timer = Timer::new(activity);
    let request_timeout = || front.gateway.settings().limits.request_timeout;
    let read_timeout = || if front.gateway.budget().is_exceeded() { request_timeout() } else { LONGEST_READ };
    poll_fn(|cx| {
        loop {
            if connection.poll_unpin(cx).is_ready() || (activity.is_answering() && socket.has_ended(cx)) {
                return Poll::Ready(End::Closed);
            }
            if stopping.poll_unpin(cx).is_ready() {
                connection.as_mut().graceful_shutdown();
                continue;
            }
            match ready!(timer.poll(cx, request_timeout)) {
                Alarm::Idle => return Poll::Ready(End::Closed),
                Alarm::Request(_) => return Poll::Ready(End::SlowRequest),
                _ if activity.behind_for() > read_timeout() => return Poll::Ready(End::SlowReader),
                Alarm::Tick | Alarm::StreamTick => {}
            }
        }
    })
    .await
}

pub(super) async fn turn_away(front: Arc<Front>, stream: TcpStream, limit: usize) {
    let Some(stream) = secure(&front, stream, LAST_WRITE).await else { return };
    let reason =
        format!("limit_reached: the gateway has as many connections as limits.connections allows ({limit})");
    refuse(stream, StatusCode::SERVICE_UNAVAILABLE, reason).await;
}

/// Answers on a connection that hyper has not been given, or has been taken off.
async fn refuse(mut stream: Stream, status: StatusCode, reason: String) {
    let (body, mut answer) = (invalid(reason).response(), Rope::default());
    let length = body.remaining();
    answer.push(format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n").as_bytes());
    answer.append(&body);
    let write = async {
        stream.write_all_buf(&mut answer).await?;
        stream.shutdown().await?;
        // Closing with input unread would reset the connection, and the answer could be lost.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    drop(timeout(LAST_WRITE, write).await);
}
