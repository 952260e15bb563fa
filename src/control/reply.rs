//! How the control API reads a request's body, and the forms of its answers.

use std::{convert::Infallible, fmt::Display, io};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::{HeaderValue, Response, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Full, Limited, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use serde::{Serialize, de::DeserializeOwned};

use crate::{report::api, wire};

const MAX_REQUEST_BYTES: usize = 1 << 20;

pub type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

/// A request that is not carried out, and why.
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn new(status: StatusCode, reason: impl Display) -> Self {
        Self(status, reason.to_string())
    }

    pub fn no_route(head: &Parts) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no {} {}", head.method, head.uri.path()))
    }

    pub fn into_reply(self) -> Reply {
        let mut reply = json(&api::ControlError { message: self.1 });
        *reply.status_mut() = self.0;
        reply
    }
}

/// The disk has failed, or no thread could be started.
impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

/// A request's whole body.
pub async fn collect(body: Incoming) -> Result<Bytes, Refusal> {
    Ok(Limited::new(body, MAX_REQUEST_BYTES).collect().await.map_err(unreadable)?.to_bytes())
}

/// The message in a request's body. No body is a message with nothing set.
pub fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(unreadable)
}

fn unreadable(error: impl Display) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, format!("the request cannot be read: {error}"))
}

pub fn json(message: &impl Serialize) -> Reply {
    whole(wire::header::JSON, wire::json::encode(message))
}

pub fn whole(kind: &'static str, text: impl Into<Bytes>) -> Reply {
    labelled(kind, Full::new(text.into()).boxed_unsync())
}

/// Each line is sent as it comes.
pub fn lines(lines: impl Stream<Item = Bytes> + Send + 'static) -> Reply {
    let frames = lines.map(|line| Ok(Frame::data([&line[..], b"\n"].concat().into())));
    labelled("application/x-ndjson", StreamBody::new(frames).boxed_unsync())
}

fn labelled(kind: &'static str, body: UnsyncBoxBody<Bytes, Infallible>) -> Reply {
    let mut reply = Response::new(body);
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    reply
}
