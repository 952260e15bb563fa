//! A response's body: one message, or a stream of events.

use std::{
    convert::Infallible,
    io::IoSlice,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::{Buf, Bytes};
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Frame, SizeHint};

use super::{Front, activity::Answering, sessions::InUse};
use crate::{
    relay::{Outbox, Outgoing, Reply},
    serve::inbound::Pending,
    wire::{self, Rope, sse},
};

pub(super) enum Body {
    Whole(Option<Outgoing>),
    Events(Box<Responder>),
    /// Any other stream, such as the control API's or another replica's.
    Other(UnsyncBoxBody<Chunk, Infallible>),
}

/// What a response is made of: the reply to come, and the messages before it. For a GET, which opens a
/// session's own stream, there is no reply.
pub(super) struct Responder {
    pub front: Arc<Front>,
    pub pending: Option<Pending>,
    pub stream: Arc<Outbox>,
    pub session: Option<InUse>,
    pub answering: Answering,
    pub burst: Burst,
}

/// Holds events back while more keep coming, so that a burst takes few writes and not one for each event.
/// A lone event waits for one more turn of the runtime, and for no clock.
#[derive(Default)]
pub(super) struct Burst {
    waiting_bytes: usize,
    polls_to_wait: u8,
}

impl Burst {
    const MAX_BYTES: usize = 16 * 1024;
    /// hyper polls a body that is not ready twice before other tasks get their turn.
    const POLLS_IN_A_TURN: u8 = 2;

    fn goes_on(&mut self, waiting_bytes: usize) -> bool {
        let has_grown = waiting_bytes > std::mem::replace(&mut self.waiting_bytes, waiting_bytes);
        self.polls_to_wait = match has_grown {
            _ if waiting_bytes >= Self::MAX_BYTES => 0,
            true => Self::POLLS_IN_A_TURN,
            false => self.polls_to_wait.saturating_sub(1),
        };
        self.polls_to_wait > 0
    }
}

impl Responder {
    /// The reply, or none if the request was cancelled. Never ready again after that.
    pub fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<Option<Reply>> {
        let Some(pending) = &mut self.pending else { return Poll::Pending };
        let reply = std::task::ready!(pending.as_mut().poll(cx));
        self.pending = None;
        Poll::Ready(reply)
    }

    /// Ends the stream after `reply`.
    pub fn conclude(&self, reply: Option<Reply>) {
        if let Some(reply) = reply {
            reply.message.push(&self.stream);
        }
        self.stream.close();
    }

    /// The response as a stream of events.
    pub fn into_response(self, mut headers: HeaderMap) -> Response<Body> {
        self.answering.begin_stream();
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        Body::Events(Box::new(self)).into_response(StatusCode::OK, wire::header::EVENT_STREAM, headers)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Option<Outgoing>> {
        if let Poll::Ready(reply) = self.poll_reply(cx) {
            self.conclude(reply);
        }
        if self.burst.goes_on(self.stream.bytes()) && !self.stream.is_closed() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        match self.stream.poll_pop(cx) {
            Poll::Ready(Some(mut message)) => {
                message.text = sse::event(message.text);
                Poll::Ready(Some(message))
            }
            Poll::Pending if self.answering.has_ticked(1) => {
                Poll::Ready(Some(Rope::from(sse::KEEP_ALIVE).into()))
            }
            other => other,
        }
    }
}

impl Drop for Responder {
    /// In a session a lost connection cancels nothing; only `notifications/cancelled` does.
    fn drop(&mut self) {
        if let Some(pending) = self.pending.take().filter(|_| self.session.is_some()) {
            self.stream.close();
            self.front.orphans.spawn(async move { drop(pending.await) });
        }
    }
}

impl Body {
    #[cfg(feature = "cli")]
    pub fn of_bytes(body: UnsyncBoxBody<Bytes, Infallible>) -> Self {
        use http_body_util::BodyExt;
        Self::Other(body.map_frame(|frame| frame.map_data(Chunk::from)).boxed_unsync())
    }

    pub fn into_response(
        self,
        status: StatusCode,
        kind: &'static str,
        mut headers: HeaderMap,
    ) -> Response<Self> {
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
        let mut response = Response::new(self);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }
}

pub(super) fn whole(status: StatusCode, kind: &'static str, text: Rope) -> Response<Body> {
    Body::Whole(Some(text.into())).into_response(status, kind, HeaderMap::new())
}

pub(super) fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::Whole(None));
    *response.status_mut() = status;
    response
}

impl hyper::body::Body for Body {
    type Data = Chunk;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Chunk>, Infallible>>> {
        let next = match self.get_mut() {
            Self::Whole(message) => Poll::Ready(message.take()),
            Self::Events(responder) => responder.poll_event(cx),
            Self::Other(body) => return Pin::new(body).poll_frame(cx),
        };
        next.map(|message| message.map(|message| Ok(Frame::data(Chunk { message, once_written: None }))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(None))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(message) => {
                SizeHint::with_exact(message.as_ref().map_or(0, |message| message.text.remaining() as u64))
            }
            Self::Events(_) => SizeHint::default(),
            Self::Other(body) => body.size_hint(),
        }
    }
}

/// A message in hyper's write queue, which advances it only by what the socket has taken.
pub(super) struct Chunk {
    pub message: Outgoing,
    pub once_written: Option<Box<dyn FnOnce() + Send>>,
}

impl From<Bytes> for Chunk {
    fn from(text: Bytes) -> Self {
        Self { message: Rope::from(text).into(), once_written: None }
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.message.text.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.message.text.chunk()
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        self.message.text.chunks_vectored(slices)
    }

    fn advance(&mut self, count: usize) {
        self.message.text.advance(count);
        if !self.message.text.has_remaining() {
            self.message.confirm();
            self.once_written.take().into_iter().for_each(|act| act());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(waiting_bytes: &[usize]) -> Vec<bool> {
        let mut burst = Burst::default();
        waiting_bytes.iter().map(|&bytes| burst.goes_on(bytes)).collect()
    }

    #[test]
    fn events_wait_until_a_turn_adds_none_or_there_are_many() {
        assert_eq!(held(&[0, 300, 300, 600, 600, 600, 300]), [false, true, true, true, true, false, false]);
        assert_eq!(held(&[300, Burst::MAX_BYTES, 300]), [true, false, false]);
    }
}
