//! Keeps what a peer says unasked, so that it is read as the answer to the first request.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf};

/// A stream that gives no data before it has been written to. Its end and its errors show at once.
///
/// SSH, mail and database servers greet first, and a full HTTP server may refuse at once. hyper drops such
/// bytes unparsed if they beat the request, so the failure's cause would depend on a race.
pub(super) struct RequestFirst<S> {
    stream: BufReader<S>,
    has_written: bool,
}

impl<S: AsyncRead + Unpin> RequestFirst<S> {
    pub fn new(stream: S) -> Self {
        // One byte tells data from the end, and longer reads pass the buffer by.
        Self { stream: BufReader::with_capacity(1, stream), has_written: false }
    }

    fn for_writing(&mut self, cx: &Context<'_>) -> Pin<&mut BufReader<S>> {
        if !self.has_written {
            self.has_written = true;
            // The task that writes also reads, and no socket will wake it for data that was held back.
            cx.waker().wake_by_ref();
        }
        Pin::new(&mut self.stream)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for RequestFirst<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.has_written && !ready!(Pin::new(&mut self.stream).poll_fill_buf(cx))?.is_empty() {
            return Poll::Pending;
        }
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for RequestFirst<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.for_writing(cx).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.for_writing(cx).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
