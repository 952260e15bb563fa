//! The messages in a successful HTTP answer. Its first bytes say how they are framed, not its label.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes, BytesMut};
use futures_util::future::BoxFuture;
use http::{HeaderValue, header};

use super::{Answer, Http, Posted, resumption::Resumption};
use crate::{
    upstream::{Broken, Fault},
    wire::{
        self, Malformed, Revision, Values, json,
        sse::{self, Event},
    },
};

pub(in crate::upstream) struct Replies {
    http: Arc<Http>,
    answer: Answer,
    framing: Framing,
    batch: std::vec::IntoIter<Bytes>,
    ended: bool,
    /// Where the streams before this one left off.
    resumption: Option<Box<Resumption>>,
}

enum Framing {
    Unknown,
    /// JSON of known length, which is nearly always one value and needs no search for its end.
    Whole(BytesMut),
    Values(Values),
    Events(Box<sse::Parser>),
}

impl Replies {
    pub(super) fn new(http: Arc<Http>, answer: Answer) -> Self {
        Self {
            http,
            answer,
            framing: Framing::Unknown,
            batch: Vec::new().into_iter(),
            ended: false,
            resumption: None,
        }
    }

    /// The text of the next message, or none at the end.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Fault>> {
        loop {
            if let Some(text) = self.batch.next() {
                return Poll::Ready(Ok(Some(text)));
            }
            let Some(Event { name, data }) = ready!(self.poll_event(cx))? else {
                return Poll::Ready(Ok(None));
            };
            if !name.is_empty() && name != "message" {
                continue;
            }
            match data.starts_with(b"[").then(|| json::elements(&data)) {
                Some(Ok(batch)) => self.batch = batch.into_iter(),
                _ => return Poll::Ready(Ok(Some(data))),
            }
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// The next event. A JSON value counts as one without a name.
    pub(super) fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Event>, Fault>> {
        let limit = self.http.limit;
        let unnamed = |data| Poll::Ready(Ok(Some(Event { name: Bytes::new(), data })));
        loop {
            match &mut self.framing {
                Framing::Events(parser) => {
                    if let Some(event) =
                        parser.next_event().map_err(|sse::TooLong| Fault::TooLarge { limit })?
                    {
                        return Poll::Ready(Ok(Some(event)));
                    }
                }
                Framing::Values(values) => {
                    let value = values.next_value();
                    if value.as_deref().unwrap_or(values.unfinished()).len() > limit {
                        return Poll::Ready(Err(Fault::TooLarge { limit }));
                    }
                    if let Some(value) = value {
                        return unnamed(value);
                    }
                    if self.ended && !values.unfinished().trim_ascii().is_empty() {
                        // A value that the end cut short is given once, to be found unusable.
                        return unnamed(Bytes::copy_from_slice(
                            std::mem::take(values).unfinished().trim_ascii(),
                        ));
                    }
                }
                Framing::Unknown | Framing::Whole(_) => {}
            }
            if self.ended {
                return Poll::Ready(Ok(None));
            }
            let Some(chunk) = ready!(self.answer.body.poll_chunk(&self.http.pool, cx))? else {
                self.ended = true;
                if let Framing::Events(parser) = &mut self.framing {
                    // Some servers end the stream without the blank line that ends its last event.
                    parser.push(b"\n\n");
                }
                continue;
            };
            if let Some(whole) = self.take_in(chunk)? {
                self.ended = true;
                if !holds_several(&whole) {
                    return unnamed(whole);
                }
                let mut values = Values::default();
                values.push(&whole);
                self.framing = Framing::Values(values);
            }
        }
    }

    /// Adds a chunk, and gives out a body of known length once it is complete.
    fn take_in(&mut self, mut chunk: Bytes) -> Result<Option<Bytes>, Fault> {
        let remaining = self.answer.body.remaining();
        if let Framing::Unknown = self.framing {
            if chunk.starts_with(wire::BYTE_ORDER_MARK) {
                self.http.board.warn("starts its answers with a byte order mark".into());
                chunk.advance(wire::BYTE_ORDER_MARK.len());
            }
            chunk.advance(chunk.len() - chunk.trim_ascii_start().len());
            if chunk.is_empty() {
                return Ok(None);
            }
            self.framing = match (self.is_event_stream(&chunk)?, remaining.map(|rest| rest + chunk.len())) {
                (true, _) => Framing::Events(Box::new(sse::Parser::new(self.http.limit))),
                (false, None) => Framing::Values(Values::default()),
                (false, Some(length)) if length > self.http.limit => {
                    return Err(Fault::TooLarge { limit: self.http.limit });
                }
                (false, Some(length)) if length == chunk.len() => return Ok(Some(chunk)),
                (false, Some(length)) => {
                    let mut whole = BytesMut::new();
                    wire::buffer::reserve(&mut whole, length);
                    Framing::Whole(whole)
                }
            };
        }
        match &mut self.framing {
            Framing::Events(parser) => parser.push(&chunk),
            Framing::Values(values) => values.push(&chunk),
            Framing::Whole(whole) => {
                whole.extend_from_slice(&chunk);
                return Ok((remaining == Some(0)).then(|| std::mem::take(whole).into()));
            }
            Framing::Unknown => {}
        }
        Ok(None)
    }

    fn is_event_stream(&self, start: &Bytes) -> Result<bool, Fault> {
        let label =
            self.answer.head.headers.get(header::CONTENT_TYPE).map_or(&b"nothing"[..], HeaderValue::as_bytes);
        let is_labelled = |kind: &str| {
            label.get(..kind.len()).is_some_and(|start| start.eq_ignore_ascii_case(kind.as_bytes()))
        };
        let starts_with_field = || {
            ["event:", "data:", "id:", "retry:", ":"].iter().any(|field| start.starts_with(field.as_bytes()))
        };
        let kind = match start[0] {
            b'{' | b'[' => wire::header::JSON,
            _ if is_labelled(wire::header::EVENT_STREAM) || starts_with_field() => wire::header::EVENT_STREAM,
            _ => return Err(self.not_mcp(start.clone())),
        };
        if !is_labelled(kind) {
            self.http.board.warn(format!("sends {kind} labelled as {}", String::from_utf8_lossy(label)));
        }
        if self.answer.body.is_compressed() {
            self.http.board.warn("compresses its answers with gzip, which was not asked for".into());
        }
        Ok(kind == wire::header::EVENT_STREAM)
    }

    pub(super) fn not_mcp(&self, mut body: Bytes) -> Fault {
        body.truncate(super::body::START_BYTES);
        Fault::NotMcp(self.http.describe(&self.answer, body, None))
    }

    /// The fault of a text in this answer that is no message.
    pub fn unusable(&self, malformed: &Malformed, text: &Bytes) -> Fault {
        match memchr::memmem::find(text, b"\"jsonrpc\"") {
            Some(_) => Fault::invalid(malformed, text),
            None => self.not_mcp(text.clone()),
        }
    }

    /// The fault of an answer that ended without the response.
    pub fn ended_early(&self) -> Fault {
        match self.framing {
            Framing::Events(_) => Fault::Closed("the server closed the stream without an answer".into()),
            _ => Fault::invalid(
                format!("the server answered {} without a response to the request", self.answer.head.status),
                b"",
            ),
        }
    }

    /// The event from which the stream can be resumed, and how long the server wants us to wait first.
    pub(super) fn position(&self) -> (Option<HeaderValue>, Option<Duration>) {
        let Framing::Events(parser) = &self.framing else { return (None, None) };
        (parser.last_id.clone().and_then(|id| HeaderValue::from_maybe_shared(id).ok()), parser.retry)
    }

    /// Picks up a stream that a handshake-era server closed after giving an event an id.
    pub fn resume(
        &mut self,
        ended: &Fault,
        revision: Option<Revision>,
    ) -> Option<BoxFuture<'static, Result<Posted, Broken>>> {
        let mut resumption = self.resumption.take().unwrap_or_default();
        let pause = resumption.after(self);
        let is_resumable = matches!(ended, Fault::Closed(_)) && !revision.is_some_and(Revision::is_stateless);
        let last_id = resumption.last_id.clone().filter(|_| is_resumable && resumption.may_bring_more())?;
        let (http, ended) = (self.http.clone(), ended.clone());
        Some(Box::pin(async move {
            tokio::time::sleep(pause).await;
            match http.get(revision, Some(last_id)).await {
                Ok(replies) => {
                    Ok(Posted::Replies(Box::new(Self { resumption: Some(resumption), ..replies })))
                }
                Err(Fault::Status(_)) => Err(Broken::sent(ended)),
                Err(fault) => Err(Broken::sent(fault)),
            }
        }))
    }

    /// Lets go of an answer whose response has come.
    pub fn finish(self) {
        self.answer.body.discard(&self.http);
    }
}

/// Whether a JSON body holds one message per line: a later line starts a value at its first column.
fn holds_several(body: &[u8]) -> bool {
    memchr::memchr_iter(b'\n', body)
        .any(|end| body.get(end + 1) == Some(&b'{') && body[..end].trim_ascii_end().ends_with(b"}"))
}
