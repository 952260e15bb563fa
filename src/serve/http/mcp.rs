//! Streamable HTTP for clients of both eras.

use std::{future::poll_fn, net::SocketAddr, sync::Arc, task::Poll};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};

use super::{
    Front,
    body::{Body, Exchange},
    connection::Pulse,
    routes::{empty, whole},
    sessions::InUse,
};
use crate::{
    catalog::Scope,
    config::Settings,
    relay::{Arrival, Client, Reply, Standing},
    serve::parcel::{Parcel, Sender, invalid, too_large},
    wire::{self, Malformed, Message, Revision, header::JSON},
};

/// A status is held for this many ticks of the connection's timer, so that a lone reply can be plain JSON.
const TICKS_BEFORE_STREAMING: u32 = 2;

/// A request that is not served, with the status that says so.
struct Refused(StatusCode, Malformed);

impl Refused {
    fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self(status, invalid(reason.into()))
    }

    fn into_response(self) -> Response<Body> {
        let mut response = whole(self.0, JSON, self.1.response());
        match self.0 {
            StatusCode::METHOD_NOT_ALLOWED => {
                response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST"))
            }
            StatusCode::PAYLOAD_TOO_LARGE => {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"))
            }
            _ => None,
        };
        response
    }
}

pub(super) async fn answer(
    front: &Arc<Front>,
    scope: Scope,
    request: Request<Incoming>,
    peer: SocketAddr,
    pulse: Arc<Pulse>,
    settings: &Settings,
) -> Response<Body> {
    let (method, headers, body) = {
        let (head, body) = request.into_parts();
        (head.method, head.headers, body)
    };
    let text = read(body, settings.limits.message_bytes).await;
    let mut exchange = Exchange {
        front: front.clone(),
        pending: None,
        stream: Arc::default(),
        session: None,
        answering: pulse.received(),
    };
    let opened = match method {
        Method::POST => text.and_then(|text| post(&mut exchange, scope, &text, (headers, peer), settings)),
        method => {
            return outside_requests(exchange, &scope, &method, &headers)
                .unwrap_or_else(Refused::into_response);
        }
    };
    let new_session = match opened {
        Ok(_) if exchange.pending.is_none() => return empty(StatusCode::ACCEPTED),
        Ok(new_session) => new_session,
        Err(refused) => return refused.into_response(),
    };
    let mut response = reply(exchange, new_session.is_some()).await;
    if let Some(id) = new_session.filter(|_| response.status().is_success()) {
        response.headers_mut().insert(&wire::header::SESSION, id);
    }
    response
}

/// Copies the body, so that a call in flight does not hold on to hyper's read buffer.
async fn read(mut body: Incoming, limit: usize) -> Result<Bytes, Refused> {
    let too_large = || Refused(StatusCode::PAYLOAD_TOO_LARGE, too_large(limit));
    let announced = usize::try_from(body.size_hint().lower())
        .ok()
        .filter(|length| *length <= limit)
        .ok_or_else(too_large)?;
    let mut text = BytesMut::new();
    wire::buffer::reserve(&mut text, announced);
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|error| {
            Refused::new(StatusCode::BAD_REQUEST, format!("the body cannot be read: {error}"))
        })?;
        let chunk = frame.data_ref().map_or(&[][..], |chunk| chunk);
        if text.len() + chunk.len() > limit {
            return Err(too_large());
        }
        wire::buffer::append(&mut text, chunk);
    }
    Ok(text.freeze())
}

/// Hands a body to the relay. Gives the id of the session, if this opens one.
fn post(
    exchange: &mut Exchange,
    scope: Scope,
    text: &Bytes,
    http: (HeaderMap, SocketAddr),
    settings: &Settings,
) -> Result<Option<HeaderValue>, Refused> {
    let text = text.strip_prefix(b"\xEF\xBB\xBF").map_or_else(|| text.clone(), |rest| text.slice_ref(rest));
    let parcel = Parcel::parse(&text).map_err(|malformed| Refused(StatusCode::BAD_REQUEST, malformed))?;
    let (front, headers) = (&exchange.front, &http.0);
    let (id, params, opens) = match &parcel {
        Parcel::One(Message::Request(request)) => {
            (Some(&request.id), Some(&request.params), request.method == wire::Method::Initialize)
        }
        Parcel::One(Message::Notification(notification)) => (None, Some(&notification.params), false),
        _ => (None, None, false),
    };
    let echoing = |Refused(status, malformed)| Refused(status, Malformed { id: id.cloned(), ..malformed });
    let is_stateless = || params.is_some_and(|params| Arrival::is_stateless(params, Some(headers)));
    let has_session = headers.contains_key(&wire::header::SESSION);
    let says_so_itself = || params.is_some_and(|params| Arrival::is_stateless(params, None));
    exchange.session = match (has_session, opens) {
        (true, _) if says_so_itself() => None,
        (false, _) if is_stateless() => None,
        (_, true) => {
            let limit = settings.limits.sessions;
            let full = || {
                Refused::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    format!(
                        "limit_reached: the gateway has as many sessions as limits.sessions allows ({limit})"
                    ),
                )
            };
            Some(front.sessions.open(scope.clone(), limit).ok_or_else(full).map_err(echoing)?)
        }
        _ => Some(session_of(front, &scope, headers).map_err(echoing)?),
    };
    if !accepts_streams(headers) {
        exchange.stream.close();
    }
    let client =
        exchange.session.as_ref().map_or_else(|| Client::lone(scope), |session| session.0.client.clone());
    exchange.pending = parcel.deliver(
        front.gateway.relay(),
        Sender { client: &client, stream: &exchange.stream, http: Some(http) },
    );
    Ok(exchange
        .session
        .as_ref()
        .filter(|_| opens)
        .and_then(|session| HeaderValue::from_str(&session.0.id).ok()))
}

fn accepts_streams(headers: &HeaderMap) -> bool {
    let mut accepted =
        headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok()).peekable();
    accepted.peek().is_none()
        || accepted.any(|kinds| kinds.contains(wire::header::EVENT_STREAM) || kinds.contains("/*"))
}

fn session_of(front: &Front, scope: &Scope, headers: &HeaderMap) -> Result<InUse, Refused> {
    let id = headers.get(&wire::header::SESSION).ok_or_else(|| {
        Refused::new(StatusCode::BAD_REQUEST, "there is no Mcp-Session-Id; send initialize first")
    })?;
    let is_old = |version: &HeaderValue| {
        version
            .to_str()
            .is_ok_and(|version| version.parse::<Revision>().is_ok_and(|revision| !revision.is_stateless()))
    };
    if !headers.get(&wire::header::VERSION).is_none_or(is_old) {
        return Err(Refused::new(
            StatusCode::BAD_REQUEST,
            "MCP-Protocol-Version names no revision that has sessions",
        ));
    }
    let session = id.to_str().ok().and_then(|id| front.sessions.get(id, scope));
    session.ok_or_else(|| Refused::new(StatusCode::NOT_FOUND, "Session not found; send initialize again"))
}

/// Plain JSON if the reply is the first thing to send, and a stream otherwise.
async fn reply(mut exchange: Exchange, opens_session: bool) -> Response<Body> {
    let may_stream = exchange.stream.has_room();
    let first = poll_fn(|cx| match exchange.poll_reply(cx) {
        Poll::Pending
            if may_stream
                && (exchange.stream.poll_ready(cx).is_ready()
                    || exchange.answering.has_ticked(TICKS_BEFORE_STREAMING)) =>
        {
            Poll::Ready(None)
        }
        reply => reply.map(Some),
    });
    match first.await {
        Some(Some(Reply { message, standing })) if exchange.stream.bytes() == 0 => {
            if let Some(session) =
                exchange.session.as_ref().filter(|_| opens_session && standing != Standing::Served)
            {
                exchange.front.sessions.end(&session.0, exchange.front.gateway.relay());
            }
            let status = match standing {
                Standing::Served => StatusCode::OK,
                Standing::Refused => StatusCode::BAD_REQUEST,
                Standing::UnknownMethod => StatusCode::NOT_FOUND,
            };
            return Body::Whole(Some(message)).into_response(status, JSON);
        }
        Some(reply) => exchange.conclude(reply),
        None => {}
    }
    exchange.into_response()
}

/// GET opens a session's own stream, and DELETE ends the session.
fn outside_requests(
    mut exchange: Exchange,
    scope: &Scope,
    method: &Method,
    headers: &HeaderMap,
) -> Result<Response<Body>, Refused> {
    if !headers.contains_key(&wire::header::SESSION) || !matches!(*method, Method::GET | Method::DELETE) {
        return Err(Refused::new(StatusCode::METHOD_NOT_ALLOWED, "send MCP messages with POST"));
    }
    let session = session_of(&exchange.front, scope, headers)?;
    if method == Method::DELETE {
        exchange.front.sessions.end(&session.0, exchange.front.gateway.relay());
        return Ok(empty(StatusCode::OK));
    }
    (exchange.stream, exchange.session) = (session.0.client.open_standalone(), Some(session));
    Ok(exchange.into_response())
}
