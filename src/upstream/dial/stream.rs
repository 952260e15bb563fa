//! A connection, with or without TLS.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_rustls::client::TlsStream;

use crate::wire;

/// A connection, with or without TLS.
#[derive(Debug)]
pub enum NetworkStream {
    /// Plain TCP.
    Tcp(TcpStream),
    /// TLS over TCP, or over a tunnel that has TLS of its own.
    Tls(Box<TlsStream<NetworkStream>>),
}

impl NetworkStream {
    /// Whether the TLS handshake settled on HTTP/2.
    pub fn is_http2(&self) -> bool {
        matches!(self, Self::Tls(stream) if stream.get_ref().1.alpn_protocol() == Some(b"h2"))
    }
}

macro_rules! delegate {
    ($stream:ident.$method:ident($($argument:ident),*)) => {
        match $stream.get_mut() {
            NetworkStream::Tcp(inner) => Pin::new(inner).$method($($argument),*),
            NetworkStream::Tls(inner) => Pin::new(&mut **inner).$method($($argument),*),
        }
    };
}

impl AsyncRead for NetworkStream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        delegate!(self.poll_read(cx, buf))
    }
}

impl AsyncWrite for NetworkStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        delegate!(self.poll_write(cx, buf))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self.get_mut() {
            Self::Tcp(plain) => wire::poll_write_pieces(plain, cx, bufs),
            Self::Tls(secure) => Pin::new(&mut **secure).poll_write_vectored(cx, bufs),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        delegate!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        delegate!(self.poll_shutdown(cx))
    }
}
