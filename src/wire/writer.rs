//! Writes messages to a stream, one to a line.

use std::io;

use bytes::Buf;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::Rope;

/// Messages are gathered into one write until it is this long.
const BATCH: usize = 64 * 1024;

/// Writes `first`, and in the same system call those messages that `next` has ready.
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
