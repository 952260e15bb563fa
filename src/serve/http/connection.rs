//! One client connection, and the one timer that serves all of its requests.
//!
//! A timer for each request would cost a small call a tenth of its time. This one ticks only while the
//! connection is busy; requests, which run in the connection's task, look at the count when it wakes.

use std::{
    convert::Infallible,
    future::poll_fn,
    io::{self, IoSlice},
    net::SocketAddr,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use bytes::Buf;
use http::StatusCode;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use super::{Front, routes};
use crate::wire::Rope;

const TICK: Duration = Duration::from_secs(10);
/// A connection with no request for this long is closed.
const IDLE: Duration = Duration::from_secs(600);
const FAREWELL: Duration = Duration::from_secs(1);

/// What a connection and its current request know of each other.
#[derive(Default)]
pub(super) struct Pulse {
    ticks: AtomicU32,
    /// How many requests have been read to their end.
    received: AtomicU32,
    receiving: AtomicBool,
    answering: AtomicBool,
}

/// Held from the end of a request to the end of its response.
pub(super) struct Answering {
    pulse: Arc<Pulse>,
    seen: u32,
}

impl Pulse {
    pub fn received(self: Arc<Self>) -> Answering {
        self.received.fetch_add(1, Relaxed);
        self.receiving.store(false, Relaxed);
        self.answering.store(true, Relaxed);
        Answering { seen: self.ticks.load(Relaxed), pulse: self }
    }
}

impl Answering {
    /// Whether the timer has ticked `count` times since this last said so.
    pub fn has_ticked(&mut self, count: u32) -> bool {
        let now = self.pulse.ticks.load(Relaxed);
        let has_ticked = now.wrapping_sub(self.seen) >= count;
        if has_ticked {
            self.seen = now;
        }
        has_ticked
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.pulse.answering.store(false, Relaxed);
    }
}

/// What the timer is set for.
#[derive(Clone, Copy, PartialEq)]
enum Alarm {
    Tick,
    Idle,
    /// The request that follows this many must be in.
    Request(u32),
}

pub(super) async fn serve(front: Arc<Front>, stream: TcpStream, peer: SocketAddr) {
    // Without it the connection only is slower.
    drop(stream.set_nodelay(true));
    let pulse = Arc::new(Pulse { receiving: true.into(), ..Pulse::default() });
    let limit = front.gateway.relay().context.settings().limits.request_timeout;
    let service = service_fn(|request| {
        let answer = routes::answer(&front, request, peer, pulse.clone());
        Box::pin(async { Ok::<_, Infallible>(answer.await) })
    });
    let io = TokioIo::new(Noticing { stream, pulse: pulse.clone() });
    let mut connection = http1::Builder::new().auto_date_header(false).serve_connection(io, service);
    let (mut timer, mut alarm) = (pin!(sleep(IDLE)), Alarm::Idle);
    let (mut stopping, mut is_stopping) = (pin!(front.stopping.cancelled()), false);
    let mut received_at_tick = 0;

    let is_late = poll_fn(|cx| {
        loop {
            if Pin::new(&mut connection).poll(cx).is_ready() {
                return Poll::Ready(false);
            }
            let received = pulse.received.load(Relaxed);
            let (due, after) = match (pulse.answering.load(Relaxed), pulse.receiving.load(Relaxed)) {
                (false, true) => (Alarm::Request(received), limit),
                (false, false) if received == received_at_tick => (Alarm::Idle, IDLE),
                _ => (Alarm::Tick, TICK),
            };
            if std::mem::replace(&mut alarm, due) != due {
                timer.as_mut().reset(Instant::now() + after);
            }
            if !is_stopping && stopping.as_mut().poll(cx).is_ready() {
                is_stopping = true;
                Pin::new(&mut connection).graceful_shutdown();
                continue;
            }
            std::task::ready!(timer.as_mut().poll(cx));
            if alarm != Alarm::Tick {
                return Poll::Ready(alarm != Alarm::Idle);
            }
            received_at_tick = received;
            pulse.ticks.fetch_add(1, Relaxed);
            timer.as_mut().reset(Instant::now() + TICK);
        }
    });
    if is_late.await {
        let reason = format!(
            "timeout: the request took longer than limits.requestTimeout ({}) to arrive",
            humantime::format_duration(limit)
        );
        refuse(connection.into_parts().io.into_inner().stream, StatusCode::REQUEST_TIMEOUT, &reason).await;
    }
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

/// A stream that notes when a request begins to arrive.
struct Noticing {
    stream: TcpStream,
    pulse: Arc<Pulse>,
}

impl AsyncRead for Noticing {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if read.is_ready() {
            self.pulse.receiving.store(true, Relaxed);
        }
        read
    }
}

impl AsyncWrite for Noticing {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
