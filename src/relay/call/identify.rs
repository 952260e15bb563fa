//! Identify: who sends a request, in which revision, and whether it keeps that revision's rules.

use std::{sync::Arc, time::Instant};

use http::{HeaderMap, HeaderValue};
use memchr::memmem;

use crate::{
    discovery::Audience,
    relay::{
        Relay,
        answer::header_mismatch,
        caller::Caller,
        client::{Cancellation, ClientState, HttpConnection},
        greeting::{self, supported_versions},
        outbox::Outbox,
    },
    telemetry::{Carrier, TraceParent},
    wire::{
        Id, Object, Request, Revision, error,
        header::{self, Sent},
        json, meta,
    },
};

/// The members that decide where a request goes. Each must stand once, or we and the server could disagree.
const ROUTED_ON: [&str; 7] = ["name", "uri", "arguments", meta::META, "ref", "taskId", "requestState"];

/// How a request came.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    /// Where all that precedes the response goes.
    pub stream: &'a Arc<Outbox>,
    pub http: Option<OverHttp<'a>>,
}

/// What HTTP says of a request, beside its body.
#[derive(Clone, Copy)]
pub struct OverHttp<'a> {
    pub sent: &'a Sent<'a>,
    pub headers: &'a HeaderMap,
    pub connection: &'a Arc<HttpConnection>,
    /// The `NAME` of `/mcp?session=NAME`.
    pub session_in_url: Option<&'a str>,
}

/// Keeps a request cancellable for as long as it runs.
pub(super) struct Registration {
    client: Arc<ClientState>,
    id: Id,
    pub cancellation: Arc<Cancellation>,
}

impl Arrival<'_> {
    /// Whether `_meta` marks a request as stateless. Its mere presence does not: old clients send it too.
    pub fn has_stateless_meta(params: &Object) -> bool {
        params.object(meta::META).as_ref().is_some_and(names_revision)
    }
}

/// The request's context, and its registration or the reason that it is refused.
pub(super) fn identify(
    relay: &Relay,
    client: &Arc<ClientState>,
    request: &Request,
    arrival: Arrival<'_>,
) -> (Caller, Result<Option<Registration>, Object>) {
    let mut caller = caller(relay, client, request, arrival);
    let registration = check(&caller, request, arrival.http.map(|http| http.sent))
        .and_then(|()| greeting::meet(relay, &mut caller, request))
        .and_then(|()| register(&mut caller));
    relay.instances.recognize(&caller);
    if registration.is_ok() && relay.catalogs.any_needs_user() {
        delegate(relay, &mut caller, arrival.http.map(|http| http.headers));
    }
    (caller, registration)
}

/// Gives the caller's credentials to those of their servers that are opened with them.
fn delegate(relay: &Relay, caller: &mut Caller, headers: Option<&HeaderMap>) {
    let view = relay.view(&caller.client);
    let needing =
        || view.members.iter().filter(|it| it.status.config.enabled && it.status.config.needs_user());
    let own_token =
        headers.and_then(|it| text(it.get(http::header::AUTHORIZATION))?.split_whitespace().nth(1));
    for (name, value) in headers.into_iter().flatten() {
        let is_named = needing().any(|member| member.status.config.forward_headers().contains(name));
        if is_named
            && own_token.is_none_or(|token| memmem::find(value.as_bytes(), token.as_bytes()).is_none())
        {
            // A copy, which does not keep alive the buffer that the request was read into.
            let mut value = HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
            value.set_sensitive(true);
            caller.forwarded.push((name.clone(), value));
        }
    }
    for member in needing().filter(|member| !matches!(member.server.audience, Audience::OnlyClient(_))) {
        relay.instances.delegate(caller, &member.server);
    }
}

fn caller(
    relay: &Relay,
    client: &Arc<ClientState>,
    request: &Request,
    Arrival { stream, http }: Arrival<'_>,
) -> Caller {
    let (sent, connection) = http.map(|http| (http.sent, http.connection)).unzip();
    let meta = request.params.object(meta::META);
    let is_stateless =
        meta.as_ref().is_some_and(names_revision) || sent.is_some_and(Sent::names_no_old_revision);
    let revision =
        if is_stateless { Revision::LATEST } else { client.revision().unwrap_or(Revision::Mar2025) };

    let in_meta = |key| meta.as_ref().and_then(|meta| meta.str(key));
    let (parent, state) = (in_meta(meta::TRACEPARENT), in_meta(meta::TRACESTATE));
    let (header_parent, header_state) =
        sent.map(|sent| (sent.traceparent, sent.tracestate)).unwrap_or_default();
    // A call in this process is a child of the `tracing` span that it is made in.
    let enclosing = client.is_embedded.then(TraceParent::current).flatten();
    let mut span = relay.context.telemetry.call(
        request.method.label(),
        Carrier { traceparent: parent.as_deref(), tracestate: state.as_deref() },
        Carrier {
            traceparent: enclosing.as_ref().map(TraceParent::as_str).or(text(header_parent)),
            tracestate: text(header_state),
        },
    );
    span.client(client.transport, revision.as_str(), connection.map(|connection| connection.address));
    span.request_id(&String::from_utf8_lossy(request.id.raw()));
    if let Some(user) = client.principal() {
        span.user(user);
    }
    if let Some(id) = client.session.as_ref().and_then(|session| session.http_id.as_ref()) {
        span.mcp_session(id);
    }

    let named_session = http.and_then(|http| text(http.sent.named_session).or(http.session_in_url));
    Caller {
        client: client.clone(),
        id: request.id.clone(),
        stream: stream.clone(),
        connection: connection.cloned(),
        named_session: named_session.or(client.named_session.as_deref()).map(String::from),
        param_headers: sent
            .filter(|_| is_stateless)
            .map(|sent| sent.params.iter().map(|&(name, value)| (name.clone(), value.clone())).collect()),
        forwarded: Vec::new(),
        meta,
        revision,
        arrived: Instant::now(),
        cancellation: None,
        span,
    }
}

/// Refuses a request that breaks its era's rules, in the order that the specification gives them.
fn check(caller: &Caller, request: &Request, sent: Option<&Sent<'_>>) -> Result<(), Object> {
    if let Some(key) = request.params.duplicate(&ROUTED_ON) {
        return Err(error::new(error::INVALID_REQUEST, format!("\"{key}\" stands twice in params")));
    }
    if !caller.is_stateless() {
        return Ok(());
    }
    let lacks = |key| error::new(error::INVALID_PARAMS, format!("params._meta has no valid \"{key}\""));
    let version =
        caller.meta.as_ref().and_then(|meta| meta.str(meta::VERSION)).ok_or_else(|| lacks(meta::VERSION))?;
    if !caller
        .meta
        .as_ref()
        .and_then(|meta| meta.get(meta::CAPABILITIES))
        .is_some_and(|value| value.starts_with(b"{"))
    {
        return Err(lacks(meta::CAPABILITIES));
    }
    if let Some(sent) = sent {
        check_headers(sent, request, &version)?;
    }
    if version != caller.revision.as_str() {
        let data = Object::default()
            .with("supported", supported_versions())
            .with("requested", json::string(&version));
        return Err(error::new(error::UNSUPPORTED_VERSION, "Unsupported protocol version").with("data", data));
    }
    if caller.meta.as_ref().is_some_and(|meta| meta.has(meta::LOG_LEVEL)) && caller.level().is_none() {
        return Err(lacks(meta::LOG_LEVEL));
    }
    Ok(())
}

fn check_headers(sent: &Sent<'_>, request: &Request, version: &str) -> Result<(), Object> {
    let agrees = |name, value: Option<&HeaderValue>, in_body: &str| {
        let is_same = value.is_some_and(|value| header::decode(value).is_some_and(|text| text == in_body));
        if is_same { Ok(()) } else { Err(header_mismatch(name)) }
    };
    if let Some(name) = sent.repeated {
        return Err(header_mismatch(name));
    }
    agrees(&header::VERSION, sent.version, version)?;
    agrees(&header::METHOD, sent.method, request.method.as_str())?;
    let subject = request.method.subject().and_then(|key| request.params.str(key));
    subject.map_or(Ok(()), |subject| agrees(&header::NAME, sent.name, &subject))
}

fn register(caller: &mut Caller) -> Result<Option<Registration>, Object> {
    let Some(session) = &caller.client.session else { return Ok(None) };
    caller.cancellation = session.requests.open(&caller.id)?;
    let registration =
        |cancellation| Registration { client: caller.client.clone(), id: caller.id.clone(), cancellation };
    Ok(caller.cancellation.clone().map(registration))
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(session) = &self.client.session {
            session.requests.close(&self.id, &self.cancellation);
        }
    }
}

fn names_revision(meta: &Object) -> bool {
    meta.get(meta::VERSION).is_some()
}

fn text(value: Option<&HeaderValue>) -> Option<&str> {
    value?.to_str().ok()
}
