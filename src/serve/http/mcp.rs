//! Streamable HTTP for clients of both eras.

use std::{future::poll_fn, sync::Arc, task::Poll};

use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, header, request::Parts};

use super::{
    Front,
    body::{Body, Burst, Responder, empty},
    door::{Pass, Tenure},
    peer::Peer,
    received::Received,
    rejection::Rejection,
    sessions::{HttpSessions, InUse},
};
use crate::{
    catalog::Scope,
    gateway::{Client, Identity},
    relay::{Arrival, Link, OverHttp, Reply, ReplyKind},
    serve::inbound::{Inbound, Pending, invalid},
    wire::{
        self, Id, Malformed, Message,
        header::{EVENT_STREAM, JSON, Sent},
    },
};

/// The response's head waits this many ticks of the connection's timer, so that a reply with nothing
/// before it can be plain JSON.
const TICKS_BEFORE_STREAMING: u32 = 2;

pub(super) async fn answer(
    front: &Arc<Front>,
    scope: Scope,
    pass: Pass,
    Received { head, text, answering }: Received,
    peer: &Peer,
) -> Result<Response<Body>, Rejection> {
    let Parts { method, mut headers, uri, .. } = head;
    let session_in_url = uri.query().and_then(session_in);
    let mut responder = Responder {
        front: front.clone(),
        pending: None,
        stream: Arc::default(),
        session: None,
        answering,
        burst: Burst::default(),
    };
    if method != Method::POST {
        return Box::pin(get_or_delete(responder, &scope, pass, &method, &headers)).await;
    }
    if !accepts_streams(&headers) {
        responder.stream.close();
    }
    let opens_session = {
        let (connection, text) = (peer.sender(&headers).await, text);
        let inbound =
            Inbound::read(&text).await.map_err(|error| Rejection(StatusCode::BAD_REQUEST, error))?;
        let sent = Sent::among(&headers);
        let http = OverHttp {
            sent: &sent,
            headers: &headers,
            connection,
            session_in_url: session_in_url.as_deref(),
        };
        post(&mut responder, scope, pass, inbound, http)?
    };
    // The values hold on to hyper's read buffer. The map serves the response, and then hyper's next request.
    headers.clear();
    drop(uri);
    if responder.pending.is_none() {
        return Ok(empty(StatusCode::ACCEPTED));
    }
    let first = first_message(&mut responder).await;
    Ok(respond(responder, first, opens_session, headers))
}

/// The `NAME` of `/mcp?session=NAME`.
fn session_in(query: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(query.as_bytes());
    pairs.find(|(key, name)| key == "session" && !name.is_empty()).map(|(_, name)| name.into_owned())
}

/// Hands a body to its client, and says whether it opens a session.
fn post(
    responder: &mut Responder,
    scope: Scope,
    pass: Pass,
    inbound: Inbound,
    http: OverHttp<'_>,
) -> Result<bool, Rejection> {
    let (front, sent) = (&responder.front, http.sent);
    let (id, params, method) = match &inbound {
        Inbound::One(Message::Request(request)) => {
            (Some(&request.id), Some(&request.params), Some(&request.method))
        }
        Inbound::One(Message::Notification(notification)) => (None, Some(&notification.params), None),
        _ => (None, None, None),
    };
    let initializes = method == Some(&wire::Method::Initialize);
    let is_stateless = params.is_some_and(|params| {
        (sent.session.is_none() && sent.names_no_old_revision()) || Arrival::has_stateless_meta(params)
    });
    let session = match (is_stateless, initializes) {
        (true, _) => Ok(None),
        (false, true) => open_session(front, &scope, &pass).map(Some),
        (false, false) => session_of(front, &scope, &pass, sent).map(Some),
    };
    responder.session = session.map_err(|Rejection(status, malformed)| {
        Rejection(status, Malformed { id: id.cloned(), ..malformed })
    })?;
    let arrival = Arrival { stream: &responder.stream, http: Some(http) };
    responder.pending = match &responder.session {
        Some(InUse(session)) if front.replicas.is_some() && inbound.changes_setup() => inbound
            .deliver(&session.client, arrival)
            .map(|reply| HttpSessions::save_before(front, session, reply)),
        Some(InUse(session)) => inbound.deliver(&session.client, arrival),
        None => {
            let identity = Identity::of_front(scope, Link::HttpRequest);
            let client =
                front.gateway.client(if pass.has_user() { identity.user(pass.user()) } else { identity });
            let tenure = if method == Some(&wire::Method::Listen) { Tenure::Stream } else { Tenure::Call };
            if pass.has_user() || tenure == Tenure::Stream {
                let id = id.cloned();
                let pending = inbound.deliver(&client, arrival);
                pending.map(|pending| until_lapse(pending, id, front.clone(), client, pass, tenure))
            } else {
                inbound.deliver(&client, arrival)
            }
        }
    };
    Ok(initializes && !is_stateless)
}

/// Puts reloads in force for a request outside any session, and ends it with an error once its pass lapses.
fn until_lapse(
    pending: Pending,
    id: Option<Id>,
    front: Arc<Front>,
    client: Client,
    pass: Pass,
    tenure: Tenure,
) -> Pending {
    Box::pin(async move {
        tokio::select! {
            biased;
            reply = pending => reply,
            reason = front.door.lapse(&front.gateway, &pass, tenure, |user, _| client.claim(user)) => {
                let message = Malformed { id, ..invalid(reason) }.response().into();
                Some(Reply { message, kind: ReplyKind::Served })
            }
        }
    })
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

fn open_session(front: &Front, scope: &Scope, pass: &Pass) -> Result<InUse, Rejection> {
    front.sessions.open(&front.gateway, scope.clone(), pass).ok_or_else(|| {
        let limit = front.gateway.settings().limits.sessions;
        let reason =
            format!("limit_reached: the gateway has as many sessions as limits.sessions allows ({limit})");
        Rejection::new(StatusCode::SERVICE_UNAVAILABLE, reason)
    })
}

fn session_of(front: &Front, scope: &Scope, pass: &Pass, sent: &Sent<'_>) -> Result<InUse, Rejection> {
    let bad = |reason| Rejection::new(StatusCode::BAD_REQUEST, reason);
    let id = sent.session.ok_or_else(|| bad("there is no Mcp-Session-Id; send initialize first"))?;
    if sent.names_no_old_revision() {
        return Err(bad("MCP-Protocol-Version names no revision that has sessions"));
    }
    let session = id.to_str().ok().and_then(|id| front.sessions.get(id, scope, pass));
    session.ok_or_else(|| Rejection::new(StatusCode::NOT_FOUND, "Session not found; send initialize again"))
}

/// What decides the form of a response.
enum FirstMessage {
    /// None if the request was cancelled.
    Reply(Option<Reply>),
    /// Something has to be sent before the reply, if only a keep-alive.
    Other,
}

fn first_message(responder: &mut Responder) -> impl Future<Output = FirstMessage> {
    let may_stream = !responder.stream.is_closed();
    poll_fn(move |cx| {
        if let Poll::Ready(reply) = responder.poll_reply(cx) {
            return Poll::Ready(FirstMessage::Reply(reply));
        }
        let has_news = may_stream
            && (responder.stream.poll_ready(cx).is_ready()
                || responder.answering.has_ticked(TICKS_BEFORE_STREAMING));
        if has_news { Poll::Ready(FirstMessage::Other) } else { Poll::Pending }
    })
}

/// Plain JSON if the reply is all that there is to send, and a stream otherwise.
fn respond(
    responder: Responder,
    first: FirstMessage,
    opens_session: bool,
    mut headers: HeaderMap,
) -> Response<Body> {
    let status = match &first {
        FirstMessage::Reply(Some(Reply { kind: ReplyKind::Refused, .. })) => StatusCode::BAD_REQUEST,
        FirstMessage::Reply(Some(Reply { kind: ReplyKind::UnknownMethod, .. })) => StatusCode::NOT_FOUND,
        _ => StatusCode::OK,
    };
    match responder.session.as_ref().filter(|_| opens_session) {
        Some(InUse(session)) if status == StatusCode::OK => {
            headers.insert(&wire::header::SESSION, wire::header::encode(&session.id));
        }
        Some(InUse(session)) => responder.front.sessions.end(session),
        None => {}
    }
    match first {
        FirstMessage::Reply(Some(reply)) if responder.stream.bytes() == 0 => {
            return Body::Whole(Some(reply.message)).into_response(status, JSON, headers);
        }
        FirstMessage::Reply(reply) => responder.conclude(reply),
        FirstMessage::Other => {}
    }
    responder.into_response(headers)
}

/// GET opens a session's own stream, and DELETE ends the session.
async fn get_or_delete(
    mut responder: Responder,
    scope: &Scope,
    pass: Pass,
    method: &Method,
    headers: &HeaderMap,
) -> Result<Response<Body>, Rejection> {
    let sent = &Sent::among(headers);
    if sent.session.is_none() || !matches!(*method, Method::GET | Method::DELETE) {
        return Err(Rejection::new(StatusCode::METHOD_NOT_ALLOWED, "send MCP messages with POST"));
    }
    let session = session_of(&responder.front, scope, &pass, sent)?;
    if method == Method::DELETE {
        responder.front.sessions.delete(&session.0).await;
        return Ok(empty(StatusCode::OK));
    }
    responder.stream = session.0.client.open_standalone();
    let front = responder.front.clone();
    responder.pending = Some(Box::pin(async move {
        front.door.lapse(&front.gateway, &pass, Tenure::Stream, |_, _| true).await;
        // What comes from now on waits for the client to be back with a new token.
        session.0.client.open_standalone();
        drop(session);
        None
    }));
    Ok(responder.into_response(HeaderMap::new()))
}
