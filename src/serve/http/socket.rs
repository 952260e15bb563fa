//! A client's connection as hyper sees it, with or without TLS.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use super::activity::ConnectionActivity;
use crate::wire;

pub(super) type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// The stream that hyper is lent. It notes when a request begins to arrive, and when output backs up.
pub(super) struct Socket {
    pub stream: Mutex<Stream>,
    pub activity: Arc<ConnectionActivity>,
}

impl Socket {
    /// Whether the client has left. If not, the task is woken when it does.
    pub fn has_ended(&self, cx: &mut Context<'_>) -> bool {
        let waiting = match &mut *self.stream.lock() {
            Either::Left(plain) => plain.poll_peek(cx, &mut ReadBuf::new(&mut [0])),
            Either::Right(secure) => Pin::new(&mut **secure).poll_fill_buf(cx).map_ok(<[u8]>::len),
        };
        matches!(waiting, Poll::Ready(Ok(0) | Err(_)))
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
            self.activity.receiving();
        }
        read
    }
}

impl AsyncWrite for &Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = wire::poll_write_pieces(&mut *self.stream.lock(), cx, slices);
        if written.is_pending() {
            self.activity.set_behind(true);
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes once it has written all that it holds.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut *self.stream.lock()).poll_flush(cx);
        self.activity.set_behind(flushed.is_pending());
        flushed
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream.lock()).poll_shutdown(cx)
    }
}
