//! An answer's body as plain chunks. Its connection is kept once the body has been read to its end.

use std::{io::Write, sync::Arc, time::Duration};

use bytes::{Buf, Bytes, BytesMut};
use flate2::write::GzDecoder;
use futures_util::FutureExt;
use http::{HeaderMap, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

use super::{
    HttpError,
    pool::{Pool, PooledConnection},
};
use crate::wire::Pace;

/// How long the end of an unwanted body is waited for.
const END_TIMEOUT: Duration = Duration::from_secs(1);

/// The body of an answer, still to be read. Dropping it before its end closes the connection.
pub struct ResponseBody {
    incoming: Incoming,
    /// None once the last byte has arrived.
    connection: Option<PooledConnection>,
    pool: Arc<Pool>,
    /// The decoder and the input that it has yet to take. Some servers compress unasked.
    gzip: Option<Box<(GzDecoder<Vec<u8>>, Bytes)>>,
    pace: Pace,
}

impl ResponseBody {
    /// How much of an unexpected body is kept as evidence.
    pub const START_BYTES: usize = 64 * 1024;

    pub(super) fn new(
        incoming: Incoming,
        headers: &HeaderMap,
        connection: PooledConnection,
        pool: Arc<Pool>,
    ) -> Self {
        let encoding = headers.get(header::CONTENT_ENCODING);
        let is_gzip = encoding.is_some_and(|encoding| encoding.as_bytes().eq_ignore_ascii_case(b"gzip"));
        let gzip = is_gzip.then(|| Box::new((GzDecoder::new(Vec::new()), Bytes::new())));
        Self { incoming, connection: Some(connection), pool, gzip, pace: Pace::default() }
    }

    /// Whether it travels compressed.
    pub fn is_compressed(&self) -> bool {
        self.gzip.is_some()
    }

    /// How many bytes are still to come, if the server said so.
    pub fn remaining(&self) -> Option<usize> {
        self.incoming.size_hint().exact().filter(|_| self.gzip.is_none())?.try_into().ok()
    }

    /// The next chunk, or none at the end. Cancel-safe.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, HttpError> {
        loop {
            self.pace.turn().await;
            if let Some(chunk) = self.inflate().map_err(HttpError::Gzip)? {
                self.pace.count(chunk.len());
                return Ok(Some(chunk));
            }
            if self.connection.is_none() {
                return Ok(None);
            }
            let frame = self.incoming.frame().await.transpose();
            let frame = frame.map_err(|error| HttpError::closed(&error, true))?;
            if (frame.is_none() || self.incoming.is_end_stream())
                && let Some(connection) = self.connection.take()
            {
                self.pool.put_back(connection);
            }
            let Some(chunk) = frame.and_then(|frame| frame.into_data().ok()) else { continue };
            self.pace.count(chunk.len());
            match &mut self.gzip {
                Some(gzip) => gzip.1 = chunk,
                None => return Ok(Some(chunk)),
            }
        }
    }

    /// Decodes one window at a time, so that the reader's limit applies before much is held.
    fn inflate(&mut self) -> std::io::Result<Option<Bytes>> {
        let Some((decoder, input)) = self.gzip.as_deref_mut() else { return Ok(None) };
        while !input.is_empty() {
            match decoder.write(input)? {
                0 => input.clear(),
                taken => input.advance(taken),
            }
            decoder.flush()?;
            if !decoder.get_ref().is_empty() {
                return Ok(Some(std::mem::take(decoder.get_mut()).into()));
            }
        }
        Ok(None)
    }

    /// All of the body, or an error if it is longer than `limit`.
    pub async fn whole(&mut self, limit: usize) -> Result<Bytes, HttpError> {
        let mut whole = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            if whole.len() + chunk.len() > limit {
                return Err(HttpError::TooLong(limit));
            }
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.freeze())
    }

    /// As much of the start as comes promptly, to go with an error status. If it breaks off, that is all.
    pub async fn start(&mut self) -> Bytes {
        let mut start = BytesMut::new();
        let read = async {
            while start.len() < Self::START_BYTES
                && let Ok(Some(chunk)) = self.chunk().await
            {
                start.extend_from_slice(&chunk);
            }
        };
        drop(timeout(END_TIMEOUT, read).await);
        start.truncate(Self::START_BYTES);
        start.freeze()
    }

    /// Reads the rest in the background, since closing early would cost the connection.
    pub fn discard(mut self) {
        if self.connection.is_some() {
            drop(self.chunk().now_or_never());
        }
        if self.connection.is_some() {
            self.pool.clone().tasks.spawn(async move { drop(self.start().await) });
        }
    }
}
