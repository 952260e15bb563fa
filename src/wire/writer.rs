//! Writes messages to a stream, with few and cheap system calls.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Buf;
use smallvec::SmallVec;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::Rope;

/// Messages are gathered into one write until it is this long.
const BATCH: usize = 64 * 1024;
/// Pieces of this length in all are cheaper to copy into one than for the kernel to gather.
const JOIN_UP_TO: usize = 2048;

/// A vectored write, or a plain one if the pieces are short, as the head and the body of a small call are.
pub fn poll_write_pieces(
    output: &mut (impl AsyncWrite + Unpin),
    cx: &mut Context<'_>,
    pieces: &[IoSlice<'_>],
) -> Poll<io::Result<usize>> {
    if pieces.iter().map(|piece| piece.len()).sum::<usize>() > JOIN_UP_TO {
        return Pin::new(output).poll_write_vectored(cx, pieces);
    }
    let mut joined = SmallVec::<[u8; JOIN_UP_TO]>::new();
    pieces.iter().for_each(|piece| joined.extend_from_slice(piece));
    Pin::new(output).poll_write(cx, &joined)
}

/// Writes `first` as a line, and in the same system call those messages that `next` has ready.
pub async fn write_lines(
    output: &mut (impl AsyncWrite + Unpin),
    first: Rope,
    mut next: impl FnMut() -> Option<Rope>,
) -> io::Result<()> {
    let mut batch = first.into_line();
    while batch.remaining() < BATCH
        && let Some(message) = next()
    {
        batch.append(&message.into_line());
    }
    output.write_all_buf(&mut batch).await?;
    output.flush().await
}
