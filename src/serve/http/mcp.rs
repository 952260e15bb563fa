//! Streamable HTTP for clients of both eras.

use std::{future::poll_fn, sync::Arc, task::Poll};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};

use super::{
    Front,
    body::{Body, Exchange},
    pulse::Pulse,
    routes::{empty, whole},
    sessions::InUse,
};
use crate::{
    catalog::Scope,
    config::Settings,
    gateway::Identity,
    relay::{Arrival, HttpConnection, Link, OverHttp, Reply, ReplyKind},
    serve::parcel::{Parcel, invalid, too_large},
    wire::{
        self, Malformed, Message,
        header::{EVENT_STREAM, JSON, Sent},
    },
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
    peer: &Arc<HttpConnection>,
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
    if method != Method::POST {
        return outside_requests(exchange, &scope, &method, &Sent::among(&headers))
            .unwrap_or_else(Refused::into_response);
    }
    if !accepts_streams(&headers) {
        exchange.stream.close();
    }
    let opened = text.and_then(|text| {
        post(
            &mut exchange,
            scope,
            &text,
            OverHttp { sent: &Sent::among(&headers), connection: peer, session_in_url: None },
            settings,
        )
    });
    // The values hold on to hyper's read buffer.
    drop(headers);
    match opened {
        Ok(_) if exchange.pending.is_none() => empty(StatusCode::ACCEPTED),
        Ok(opens_session) => {
            let first = first_word(&mut exchange).await;
            respond(exchange, first, opens_session, HeaderMap::new())
        }
        Err(refused) => refused.into_response(),
    }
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

/// Hands a body to the relay, and says whether it opens a session.
fn post(
    exchange: &mut Exchange,
    scope: Scope,
    text: &Bytes,
    http: OverHttp<'_>,
    settings: &Settings,
) -> Result<bool, Refused> {
    let without_mark = text.strip_prefix(wire::BYTE_ORDER_MARK).map(|rest| text.slice_ref(rest));
    let parcel = Parcel::parse(without_mark.as_ref().unwrap_or(text))
        .map_err(|malformed| Refused(StatusCode::BAD_REQUEST, malformed))?;
    let (front, sent) = (&exchange.front, http.sent);
    let (id, params, initializes) = match &parcel {
        Parcel::One(Message::Request(request)) => {
            (Some(&request.id), Some(&request.params), request.method == wire::Method::Initialize)
        }
        Parcel::One(Message::Notification(notification)) => (None, Some(&notification.params), false),
        _ => (None, None, false),
    };
    let is_stateless = params.is_some_and(|params| {
        (sent.session.is_none() && sent.names_no_old_revision()) || Arrival::has_stateless_meta(params)
    });
    let session = match (is_stateless, initializes) {
        (true, _) => Ok(None),
        (false, true) => open_session(front, &scope, settings.limits.sessions).map(Some),
        (false, false) => session_of(front, &scope, sent).map(Some),
    };
    exchange.session = session
        .map_err(|Refused(status, malformed)| Refused(status, Malformed { id: id.cloned(), ..malformed }))?;
    let arrival = Arrival { stream: &exchange.stream, http: Some(http) };
    exchange.pending = match &exchange.session {
        Some(InUse(session)) => parcel.deliver(&session.client, arrival),
        None => parcel.deliver(&front.gateway.client(Identity::of_front(scope, Link::HttpRequest)), arrival),
    };
    Ok(initializes && !is_stateless)
}

fn accepts_streams(headers: &HeaderMap) -> bool {
    let admits_them = |kinds: &HeaderValue| {
        let mut kinds = kinds.as_bytes().rsplit(|&byte| byte == b',').map(<[u8]>::trim_ascii_start);
        kinds.any(|kind| {
            [EVENT_STREAM, "text/*", "*/*"].iter().any(|stream| kind.starts_with(stream.as_bytes()))
        })
    };
    let mut accepted = headers.get_all(header::ACCEPT).iter().peekable();
    accepted.peek().is_none() || accepted.any(admits_them)
}

fn open_session(front: &Front, scope: &Scope, limit: usize) -> Result<InUse, Refused> {
    front.sessions.open(&front.gateway, scope.clone(), limit).ok_or_else(|| {
        let reason =
            format!("limit_reached: the gateway has as many sessions as limits.sessions allows ({limit})");
        Refused::new(StatusCode::SERVICE_UNAVAILABLE, reason)
    })
}

fn session_of(front: &Front, scope: &Scope, sent: &Sent<'_>) -> Result<InUse, Refused> {
    let bad = |reason| Refused::new(StatusCode::BAD_REQUEST, reason);
    let id = sent.session.ok_or_else(|| bad("there is no Mcp-Session-Id; send initialize first"))?;
    if sent.names_no_old_revision() {
        return Err(bad("MCP-Protocol-Version names no revision that has sessions"));
    }
    let session = id.to_str().ok().and_then(|id| front.sessions.get(id, scope));
    session.ok_or_else(|| Refused::new(StatusCode::NOT_FOUND, "Session not found; send initialize again"))
}

/// What decides the form of a response.
enum FirstWord {
    /// None if the request was cancelled.
    Reply(Option<Reply>),
    /// Something has to be sent before the reply, if only a sign of life.
    Other,
}

fn first_word(exchange: &mut Exchange) -> impl Future<Output = FirstWord> {
    let may_stream = !exchange.stream.is_closed();
    poll_fn(move |cx| {
        if let Poll::Ready(reply) = exchange.poll_reply(cx) {
            return Poll::Ready(FirstWord::Reply(reply));
        }
        let has_news = may_stream
            && (exchange.stream.poll_ready(cx).is_ready()
                || exchange.answering.has_ticked(TICKS_BEFORE_STREAMING));
        if has_news { Poll::Ready(FirstWord::Other) } else { Poll::Pending }
    })
}

/// Plain JSON if the reply is all that there is to send, and a stream otherwise.
fn respond(
    exchange: Exchange,
    first: FirstWord,
    opens_session: bool,
    mut headers: HeaderMap,
) -> Response<Body> {
    let status = match &first {
        FirstWord::Reply(Some(Reply { kind: ReplyKind::Refused, .. })) => StatusCode::BAD_REQUEST,
        FirstWord::Reply(Some(Reply { kind: ReplyKind::UnknownMethod, .. })) => StatusCode::NOT_FOUND,
        _ => StatusCode::OK,
    };
    match exchange.session.as_ref().filter(|_| opens_session) {
        Some(InUse(session)) if status == StatusCode::OK => {
            headers.insert(&wire::header::SESSION, wire::header::encode(&session.id));
        }
        Some(InUse(session)) => exchange.front.sessions.end(session),
        None => {}
    }
    match first {
        FirstWord::Reply(Some(reply)) if exchange.stream.bytes() == 0 => {
            return Body::Whole(Some(reply.message)).into_response(status, JSON, headers);
        }
        FirstWord::Reply(reply) => exchange.conclude(reply),
        FirstWord::Other => {}
    }
    exchange.into_response(headers)
}

/// GET opens a session's own stream, and DELETE ends the session.
fn outside_requests(
    mut exchange: Exchange,
    scope: &Scope,
    method: &Method,
    sent: &Sent<'_>,
) -> Result<Response<Body>, Refused> {
    if sent.session.is_none() || !matches!(*method, Method::GET | Method::DELETE) {
        return Err(Refused::new(StatusCode::METHOD_NOT_ALLOWED, "send MCP messages with POST"));
    }
    let session = session_of(&exchange.front, scope, sent)?;
    if method == Method::DELETE {
        exchange.front.sessions.end(&session.0);
        return Ok(empty(StatusCode::OK));
    }
    (exchange.stream, exchange.session) = (session.0.client.open_standalone(), Some(session));
    Ok(exchange.into_response(HeaderMap::new()))
}
