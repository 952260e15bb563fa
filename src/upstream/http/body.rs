//! An answer's body as plain chunks. Its connection is kept once the body has been read to its end.

use std::{
    future::poll_fn,
    io::Write,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes, BytesMut};
use flate2::write::GzDecoder;
use http::{HeaderMap, header};
use hyper::body::{Body as _, Incoming};
use tokio::time::timeout;

use super::{
    Http,
    pool::{Lease, Pool},
};
use crate::upstream::Fault;

/// How much of an unexpected body is kept, and how long its end is waited for.
pub(super) const START_BYTES: usize = 64 * 1024;
const END_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Body {
    incoming: Incoming,
    lease: Option<Lease>,
    /// The decoder and the input that it has yet to take. Some servers compress unasked.
    gzip: Option<Box<(GzDecoder<Vec<u8>>, Bytes)>>,
}

impl Body {
    pub fn new(incoming: Incoming, headers: &HeaderMap, lease: Lease) -> Self {
        let encoding = headers.get(header::CONTENT_ENCODING);
        let is_gzip = encoding.is_some_and(|encoding| encoding.as_bytes().eq_ignore_ascii_case(b"gzip"));
        Self {
            incoming,
            lease: Some(lease),
            gzip: is_gzip.then(|| Box::new((GzDecoder::new(Vec::new()), Bytes::new()))),
        }
    }

    pub fn is_compressed(&self) -> bool {
        self.gzip.is_some()
    }

    /// How many bytes are still to come, if the server said so.
    pub fn remaining(&self) -> Option<usize> {
        self.incoming
            .size_hint()
            .exact()
            .filter(|_| self.gzip.is_none())
            .and_then(|length| length.try_into().ok())
    }

    /// The next chunk, or none at the end.
    pub fn poll_chunk(&mut self, pool: &Pool, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Fault>> {
        loop {
            if let Some(chunk) =
                self.inflate().map_err(|error| Fault::invalid(format!("bad gzip data: {error}"), b""))?
            {
                return Poll::Ready(Ok(Some(chunk)));
            }
            let frame = match self.lease {
                Some(_) => ready!(Pin::new(&mut self.incoming).poll_frame(cx)).transpose(),
                None => Ok(None),
            }
            .map_err(|error| Fault::closed(&error))?;
            if (frame.is_none() || self.incoming.is_end_stream())
                && let Some(lease) = self.lease.take()
            {
                pool.put_back(lease);
            }
            match (frame.map(|frame| frame.into_data()), &mut self.gzip) {
                (None, _) => return Poll::Ready(Ok(None)),
                (Some(Ok(chunk)), Some(gzip)) => gzip.1 = chunk,
                (Some(Ok(chunk)), None) => return Poll::Ready(Ok(Some(chunk))),
                (Some(Err(_trailers)), _) => {}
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

    /// As much of the start as comes promptly. The status is the reason; a body that breaks only adds less to it.
    pub async fn start(&mut self, pool: &Pool) -> Bytes {
        let mut start = BytesMut::new();
        let read = async {
            while start.len() < START_BYTES
                && let Ok(Some(chunk)) = poll_fn(|cx| self.poll_chunk(pool, cx)).await
            {
                start.extend_from_slice(&chunk);
            }
        };
        drop(timeout(END_TIMEOUT, read).await);
        start.truncate(START_BYTES);
        start.freeze()
    }

    /// Reads the rest in the background, since closing early would cost the connection.
    pub fn discard(mut self, http: &Arc<Http>) {
        let mut now = Context::from_waker(std::task::Waker::noop());
        drop(self.poll_chunk(&http.pool, &mut now));
        if self.lease.is_some() {
            let owner = http.clone();
            http.pool.tasks.spawn(async move { drop(self.start(&owner.pool).await) });
        }
    }
}
