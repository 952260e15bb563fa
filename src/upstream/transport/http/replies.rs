//! The texts in a successful HTTP answer. Its first bytes say how they are framed, not its label.

use std::{sync::Arc, time::Duration};

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderValue, Method, header};

use crate::{
    tasks::Charge,
    upstream::{
        Fault, HttpAnswer,
        dial::{Endpoint, HttpResponse, ResponseBody},
        limits::ReadLimits,
        pending::PendingRequests,
    },
    wire::{
        self, Values,
        sse::{self, Event, TooLong},
    },
};

/// Reads the body of one answer.
pub(super) struct Replies {
    method: Method,
    response: HttpResponse,
    framing: Framing,
    has_ended: bool,
    charge: Charge,
    /// Set while an event is skipped for want of room, and not for its length.
    over_budget: Option<Fault>,
    pending: Arc<PendingRequests>,
    limits: ReadLimits,
}

enum Framing {
    Unknown,
    /// JSON of known length, which is nearly always one value and needs no search for its end.
    Whole(BytesMut),
    Values(Values),
    Events(Box<sse::Parser>),
}

/// One part of a body.
pub(super) enum BodyPart {
    /// An event, or a JSON value, which counts as an event without a name.
    Event(Event),
    /// The last event, which lacks its end and may be cut short.
    Unfinished(Event),
    /// An event that could not be held.
    Skipped(TooLong, Fault),
}

impl Replies {
    pub fn new(
        method: Method,
        response: HttpResponse,
        pending: &Arc<PendingRequests>,
        limits: &ReadLimits,
    ) -> Self {
        Self {
            method,
            response,
            framing: Framing::Unknown,
            has_ended: false,
            charge: limits.budget.for_server(),
            over_budget: None,
            pending: pending.clone(),
            limits: limits.clone(),
        }
    }

    /// The next part, or none at the end.
    pub async fn next(&mut self) -> Result<Option<BodyPart>, Fault> {
        loop {
            let part = match self.next_buffered()? {
                Some(part) => part,
                None if self.has_ended => return Ok(None),
                None => match self.read().await? {
                    Some(part) => part,
                    None => continue,
                },
            };
            let BodyPart::Event(Event { name, data }) = part else { return Ok(Some(part)) };
            return Ok(Some(match self.charge.cover(data.len()).await {
                Ok(()) => BodyPart::Event(Event { name, data: self.charge.attach(data) }),
                Err(refusal) => {
                    BodyPart::Skipped(TooLong { start: data.clone(), end: Some(data) }, refusal.into())
                }
            }));
        }
    }

    /// Says that the event just skipped has been dealt with, so its end is of no interest.
    pub fn dismiss(&mut self) {
        self.over_budget = None;
        if let Framing::Events(parser) = &mut self.framing {
            parser.dismiss();
        }
    }

    /// The next part, if all of it has been read.
    fn next_buffered(&mut self) -> Result<Option<BodyPart>, Fault> {
        let limit = self.limits.message_bytes();
        match &mut self.framing {
            Framing::Events(parser) => {
                parser.set_limit(limit);
                Ok(parser.next_event().map(|event| event.map(BodyPart::Event)).unwrap_or_else(|skipped| {
                    self.charge.release();
                    Some(BodyPart::Skipped(
                        skipped,
                        self.over_budget.clone().unwrap_or(Fault::TooLarge { limit }),
                    ))
                }))
            }
            Framing::Values(values) => {
                let mut value = values.next_value();
                if value.as_deref().unwrap_or(values.unfinished()).len() > limit {
                    return Err(Fault::TooLarge { limit });
                }
                if value.is_none() && self.has_ended {
                    // A value that the end cut short is given once, to be found unusable.
                    value =
                        Some(std::mem::take(values).into_rest()).filter(|rest| !rest.trim_ascii().is_empty());
                }
                Ok(value.map(unnamed))
            }
            Framing::Unknown | Framing::Whole(_) => Ok(None),
        }
    }

    /// Waits for room in the budget, and reads one more chunk.
    async fn read(&mut self) -> Result<Option<BodyPart>, Fault> {
        let held = match &self.framing {
            Framing::Unknown => 0,
            Framing::Whole(whole) => whole.len(),
            Framing::Values(values) => values.unfinished().len(),
            Framing::Events(parser) => parser.unfinished(),
        };
        if let Err(refusal) = self.charge.cover(held).await {
            let Framing::Events(parser) = &mut self.framing else { return Err(refusal.into()) };
            self.over_budget = Some(refusal.into());
            return Ok(parser.skip().map(|skipped| BodyPart::Skipped(skipped, refusal.into())));
        }
        let Some(mut chunk) = self.response.body.chunk().await? else {
            self.has_ended = true;
            let Framing::Events(parser) = &mut self.framing else { return Ok(None) };
            return Ok(parser.finish().map(BodyPart::Unfinished));
        };
        let remaining = self.response.body.remaining();
        if let Framing::Unknown = self.framing {
            if chunk.starts_with(wire::BYTE_ORDER_MARK) {
                self.pending.warn("starts its answers with a byte order mark".into());
                chunk.advance(wire::BYTE_ORDER_MARK.len());
            }
            chunk.advance(chunk.len() - chunk.trim_ascii_start().len());
            if chunk.is_empty() {
                return Ok(None);
            }
            let limit = self.limits.message_bytes();
            self.framing =
                match (self.starts_events(&chunk)?, remaining.map(|rest| rest.saturating_add(chunk.len()))) {
                    (true, _) => Framing::Events(Box::new(sse::Parser::new(limit))),
                    (false, None) => Framing::Values(Values::default()),
                    (false, Some(length)) if length > limit => return Err(Fault::TooLarge { limit }),
                    (false, Some(length)) if length == chunk.len() => return Ok(self.take_whole(chunk)),
                    (false, Some(length)) => {
                        self.charge.cover(length).await?;
                        Framing::Whole(BytesMut::with_capacity(length))
                    }
                };
        }
        match &mut self.framing {
            Framing::Events(parser) => parser.push(&chunk),
            Framing::Values(values) => values.push(&chunk),
            Framing::Whole(whole) => {
                whole.extend_from_slice(&chunk);
                if remaining == Some(0) {
                    let whole = std::mem::take(whole).freeze();
                    return Ok(self.take_whole(whole));
                }
            }
            Framing::Unknown => {}
        }
        Ok(None)
    }

    /// A complete JSON body, unless it holds several values, which are then given one by one.
    fn take_whole(&mut self, body: Bytes) -> Option<BodyPart> {
        self.has_ended = true;
        if !holds_several(&body) {
            return Some(unnamed(body));
        }
        let mut values = Values::default();
        values.push(&body);
        self.framing = Framing::Values(values);
        None
    }

    fn starts_events(&self, start: &Bytes) -> Result<bool, Fault> {
        let label = self
            .response
            .head
            .headers
            .get(header::CONTENT_TYPE)
            .map_or(&b"nothing"[..], HeaderValue::as_bytes);
        let is_labelled = |kind: &str| {
            label.get(..kind.len()).is_some_and(|start| start.eq_ignore_ascii_case(kind.as_bytes()))
        };
        let starts_with_field = || {
            ["event:", "data:", "id:", "retry:", ":"].iter().any(|field| start.starts_with(field.as_bytes()))
        };
        let kind = match start[0] {
            b'{' | b'[' => wire::header::JSON,
            _ if is_labelled(wire::header::EVENT_STREAM) || starts_with_field() => wire::header::EVENT_STREAM,
            _ => return Err(self.not_mcp(start)),
        };
        if !is_labelled(kind) {
            self.pending.warn(format!("sends {kind} labelled as {}", String::from_utf8_lossy(label)));
        }
        if self.response.body.is_compressed() {
            self.pending.warn("compresses its answers with gzip, which was not asked for".into());
        }
        Ok(kind == wire::header::EVENT_STREAM)
    }

    pub fn is_event_stream(&self) -> bool {
        matches!(self.framing, Framing::Events(_))
    }

    /// Where the answer came from, after redirects.
    pub fn endpoint(&self) -> &Endpoint {
        &self.response.endpoint
    }

    /// The fault of an answer that holds `text` in place of a message.
    pub fn not_mcp(&self, text: &[u8]) -> Fault {
        let start = Bytes::copy_from_slice(&text[..text.len().min(ResponseBody::START_BYTES)]);
        Fault::NotMcp(HttpAnswer::of(self.method.clone(), &self.response, start, None))
    }

    /// The fault of an answer that ended without the response.
    pub fn ended_early(&self) -> Fault {
        if self.is_event_stream() || self.method == Method::GET {
            return Fault::Closed("the server closed the stream without an answer".into());
        }
        let status = self.response.head.status;
        Fault::invalid(format!("the server answered {status} without a response to the request"), b"")
    }

    /// The event from which the stream can be resumed, and how long the server wants us to wait first.
    pub fn position(&self) -> (Option<HeaderValue>, Option<Duration>) {
        let Framing::Events(parser) = &self.framing else { return (None, None) };
        (parser.last_id.clone().and_then(|id| HeaderValue::from_maybe_shared(id).ok()), parser.retry)
    }

    /// Lets go of an answer whose response has come.
    pub fn finish(self) {
        self.response.body.discard();
    }
}

fn unnamed(data: Bytes) -> BodyPart {
    BodyPart::Event(Event { name: Bytes::new(), data })
}

/// Whether a JSON body holds one message per line: a later line starts a value at its first column.
fn holds_several(body: &[u8]) -> bool {
    memchr::memchr(b'\n', body).is_some()
        && memchr::memmem::find_iter(body, b"\n{").any(|end| body[..end].trim_ascii_end().ends_with(b"}"))
}
