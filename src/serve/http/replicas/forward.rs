//! Passes a request whole to another replica, and its answer back.

use std::{net::SocketAddr, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;

use super::{
    other::OtherReplica,
    receipts::{self, RECEIPT},
};
use crate::{
    serve::http::{
        Front,
        activity::Answering,
        body::{Body, Chunk},
        rejection::Rejection,
    },
    upstream::dial::{HttpError, HttpRequest, HttpResponse, ResponseBody},
    wire::{self, Malformed, Message, Rope, error, header::EVENT_STREAM, sse},
};

/// Marks a request that a replica has passed on, and that must not be passed on again.
pub(super) static FORWARDED: HeaderName = HeaderName::from_static("x-forwarded-replica");

/// A client's request, ready for another replica.
pub(super) struct Forwarded<'a> {
    head: &'a Parts,
    text: &'a Bytes,
    request: HttpRequest,
}

impl<'a> Forwarded<'a> {
    pub fn new(head: &'a Parts, text: &'a Bytes) -> Self {
        let mut request = HttpRequest::new(head.method.clone(), &HeaderMap::new(), text.clone());
        request.is_repeatable = false;
        let passes = |name: &&HeaderName| !is_of_one_hop(name) && **name != header::CONTENT_LENGTH;
        let passed = head.headers.keys().filter(passes).filter_map(|name| joined(&head.headers, name));
        request.headers = passed.chain([(FORWARDED.clone(), HeaderValue::from_static("1"))]).collect();
        Self { head, text, request }
    }

    pub async fn send_to(&self, other: &OtherReplica) -> Result<HttpResponse, HttpError> {
        other.send(self.head.uri.path_and_query().map_or("/", |target| target.as_str()), &self.request).await
    }

    /// The other replica's answer, as it arrives.
    pub async fn relay(
        &self,
        front: &Arc<Front>,
        from: Arc<OtherReplica>,
        HttpResponse { mut head, mut body, .. }: HttpResponse,
        answering: Answering,
    ) -> Result<Response<Body>, Rejection> {
        // A stream without an end of its own is never through, so there is nothing to confirm.
        let receipt = receipts::token_in(&head.headers).filter(|_| !self.may_be_endless());
        for name in [&RECEIPT, &header::CONNECTION, &header::TRANSFER_ENCODING] {
            head.headers.remove(name);
        }
        let (mut first, is_stream) = (None, body.remaining().is_none());
        if is_stream {
            answering.begin_stream();
        } else {
            first = from.unless_given_up(body.chunk()).await.map_err(|why| self.lost(from.address, &why))?;
            if receipt.is_none() && body.remaining() == Some(0) {
                return Ok(Response::from_parts(
                    head,
                    Body::Whole(first.map(|text| Rope::from(text).into())),
                ));
            }
        }
        let is_events = head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == EVENT_STREAM);
        let request = is_events.then(|| self.text.clone());
        let relayed =
            Relayed { front: front.clone(), from, first, body, request, receipt, _answering: answering };
        let chunks = stream::unfold(Some(relayed), async |relayed| relayed?.next().await);
        let stop = (is_stream && self.may_be_endless()).then(|| front.stopping.clone().cancelled_owned());
        let frames = chunks.take_until(crate::tasks::if_any(stop)).map(|chunk| Ok(Frame::data(chunk)));
        Ok(Response::from_parts(head, Body::Other(StreamBody::new(frames).boxed_unsync())))
    }

    /// The answer to a request that reached the replica at `address`, which then said no more.
    pub fn lost(&self, address: SocketAddr, why: &HttpError) -> Rejection {
        let error = lost(self.text, address, why);
        // After a 5xx some clients and proxies send a call again.
        Rejection(if error.id.is_some() { StatusCode::OK } else { StatusCode::BAD_GATEWAY }, error)
    }

    fn may_be_endless(&self) -> bool {
        let method = self.head.headers.get(&wire::header::METHOD);
        self.head.method == Method::GET
            || method.is_some_and(|method| method == wire::Method::Listen.as_str())
    }
}

/// An answer's body on its way through.
struct Relayed {
    front: Arc<Front>,
    from: Arc<OtherReplica>,
    /// A chunk that has been read already.
    first: Option<Bytes>,
    body: ResponseBody,
    /// What a stream of events answers, so that it can end with an error under the request's id.
    request: Option<Bytes>,
    receipt: Option<u64>,
    _answering: Answering,
}

impl Relayed {
    /// The next chunk, and the rest if there is one.
    async fn next(mut self) -> Option<(Chunk, Option<Self>)> {
        let read = match self.first.take() {
            Some(first) => Ok(Some(first)),
            None => self.from.unless_given_up(self.body.chunk()).await,
        };
        let last = match read {
            Ok(Some(chunk)) if self.body.remaining() != Some(0) => return Some((chunk.into(), Some(self))),
            Ok(Some(chunk)) => chunk,
            // A stream's end is known only after its last event, so the receipt needs a chunk of its own.
            Ok(None) => self.receipt.map(|_| sse::KEEP_ALIVE)?,
            Err(why) => {
                let error = lost(self.request.as_ref()?, self.from.address, &why);
                // The blank line ends an event that was cut short.
                let mut event = Rope::from(Bytes::from_static(b"\n\n"));
                event.append(&sse::event(error.response()));
                return error.id.is_some().then(|| (event.into_bytes().into(), None));
            }
        };
        let (Self { front, from, receipt, .. }, mut last) = (self, Chunk::from(last));
        if let Some(token) = receipt {
            last.once_written = Some(Box::new(move || front.orphans.spawn(receipts::send(from, token))));
        }
        Some((last, None))
    }
}

fn lost(request: &Bytes, address: SocketAddr, why: &HttpError) -> Malformed {
    let id = match Message::parse(request) {
        Ok(Message::Request(request)) => Some(request.id),
        _ => None,
    };
    let reason = format!(
        "connection_closed: the gateway's replica at {address} stopped while it had this request ({why}). \
         It may have run; another replica takes the next one"
    );
    Malformed { code: error::INTERNAL_ERROR, reason, id }
}

fn is_of_one_hop(name: &HeaderName) -> bool {
    matches!(name.as_str(), "connection" | "keep-alive" | "transfer-encoding" | "te" | "upgrade" | "expect")
}

/// A header that stands several times as one list, which means the same.
fn joined(headers: &HeaderMap, name: &HeaderName) -> Option<(HeaderName, HeaderValue)> {
    let list = |first: HeaderValue, next: HeaderValue| {
        HeaderValue::from_bytes(&[first.as_bytes(), b", ", next.as_bytes()].concat()).unwrap_or(first)
    };
    Some((name.clone(), headers.get_all(name).iter().cloned().reduce(list)?))
}
