//! Who makes a request, in which revision and with which capabilities, whichever era says so.

use std::{borrow::Cow, net::SocketAddr, sync::Arc};

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use strum::VariantArray;

use super::{Client, Outbox, Outgoing};
use crate::{
    discovery::Level,
    telemetry::{self, Carrier, Telemetry},
    wire::{
        Id, Notification, Object, Request, Revision, error,
        header::{self, Sent},
        json, meta,
    },
};

/// The members that decide where a request goes. Each must stand once, or we and the server could disagree.
const ROUTED_ON: [&str; 7] = ["name", "uri", "arguments", meta::META, "ref", "taskId", "requestState"];

/// A request, and how it came.
pub struct Arrival<'a> {
    pub client: Arc<Client>,
    pub request: Request,
    /// Where what precedes the response goes.
    pub stream: Arc<Outbox>,
    /// Its HTTP headers and the address that it came from.
    pub http: Option<(&'a Sent<'a>, SocketAddr)>,
}

/// The sender of one request.
pub(super) struct Caller {
    pub client: Arc<Client>,
    pub id: Id,
    pub stream: Arc<Outbox>,
    /// The `Rollcall-Session` header.
    pub named_session: Option<String>,
    /// The `Mcp-Param-*` headers of a stateless request over HTTP.
    pub param_headers: Option<Vec<(HeaderName, HeaderValue)>>,
    pub meta: Option<Object>,
    pub revision: Revision,
    pub span: telemetry::Call,
}

impl Arrival<'_> {
    /// Whether `_meta` marks a request as stateless. Its mere presence does not: old clients send it too.
    pub fn has_stateless_meta(params: &Object) -> bool {
        params.object(meta::META).as_ref().is_some_and(names_revision)
    }
}

fn names_revision(meta: &Object) -> bool {
    meta.get(meta::VERSION).is_some()
}

impl Caller {
    pub fn new(
        Arrival { client, request, stream, http }: Arrival<'_>,
        telemetry: &Telemetry,
    ) -> (Self, Request) {
        let (sent, address) = http.unzip();
        let meta = request.params.object(meta::META);
        let is_stateless =
            meta.as_ref().is_some_and(names_revision) || sent.is_some_and(Sent::names_no_old_revision);
        let revision =
            if is_stateless { Revision::LATEST } else { client.revision().unwrap_or(Revision::Mar2025) };

        let in_meta = |key| meta.as_ref().and_then(|meta| meta.str(key));
        let (parent, state) = (in_meta(meta::TRACEPARENT), in_meta(meta::TRACESTATE));

        let mut span = telemetry.call(
            request.method.label(),
            Carrier { traceparent: parent.as_deref(), tracestate: state.as_deref() },
            sent.map(|sent| Carrier {
                traceparent: text(sent.traceparent),
                tracestate: text(sent.tracestate),
            })
            .unwrap_or_default(),
        );
        span.client(client.transport, revision.as_str(), address);
        span.request_id(&String::from_utf8_lossy(request.id.raw()));
        if let Some(session_id) = client.lasting.as_ref().and_then(|lasting| lasting.session_id.as_ref()) {
            span.mcp_session(session_id);
        }
        let named_session = sent.and_then(|sent| text(sent.named_session)).map(String::from);
        let param_headers = sent
            .filter(|_| is_stateless)
            .map(|sent| sent.params.iter().map(|&(name, value)| (name.clone(), value.clone())).collect());
        (
            Self {
                client,
                id: request.id.clone(),
                stream,
                named_session,
                param_headers,
                meta,
                revision,
                span,
            },
            request,
        )
    }

    /// Refuses a request that breaks its era's rules, in the order that the specification gives them.
    pub fn check(&self, request: &Request, sent: Option<&Sent<'_>>) -> Result<(), Object> {
        if let Some(key) = request.params.duplicate(&ROUTED_ON) {
            return Err(error::new(error::INVALID_REQUEST, format!("\"{key}\" stands twice in params")));
        }
        if !self.is_stateless() {
            return Ok(());
        }
        let lacks = |key| error::new(error::INVALID_PARAMS, format!("params._meta has no valid \"{key}\""));
        let version = self
            .meta
            .as_ref()
            .and_then(|meta| meta.str(meta::VERSION))
            .ok_or_else(|| lacks(meta::VERSION))?;
        if !self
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
        if version != self.revision.as_str() {
            let data = Object::default()
                .with("supported", supported_versions())
                .with("requested", json::string(&version));
            return Err(
                error::new(error::UNSUPPORTED_VERSION, "Unsupported protocol version").with("data", data)
            );
        }
        if self.meta.as_ref().is_some_and(|meta| meta.has(meta::LOG_LEVEL)) && self.level().is_none() {
            return Err(lacks(meta::LOG_LEVEL));
        }
        Ok(())
    }

    pub fn is_stateless(&self) -> bool {
        self.revision.is_stateless()
    }

    /// What the client can do, as JSON.
    pub fn capabilities(&self) -> Bytes {
        let declared = match self.is_stateless() {
            true => self.meta.as_ref().and_then(|meta| meta.bytes(meta::CAPABILITIES)),
            false => self.client.session().map(|session| session.capabilities.clone()),
        };
        declared.unwrap_or(Bytes::from_static(b"{}"))
    }

    /// The client's name and version, as JSON.
    pub fn info(&self) -> Option<Bytes> {
        match self.is_stateless() {
            true => self.meta.as_ref()?.bytes(meta::CLIENT_INFO),
            false => self.client.session()?.info.clone(),
        }
    }

    /// The client's name, or nothing.
    pub fn name(&self) -> Cow<'_, str> {
        match self.client.session().filter(|_| !self.is_stateless()) {
            Some(session) => Cow::Borrowed(&session.name),
            None => self
                .info()
                .and_then(|info| Some(Object::parse(&info).ok()?.str("name")?.into_owned()))
                .unwrap_or_default()
                .into(),
        }
    }

    /// The least severe log message that the client has asked for.
    pub fn level(&self) -> Option<Level> {
        match self.is_stateless() {
            true => self.meta.as_ref()?.str(meta::LOG_LEVEL)?.parse().ok(),
            false => self.client.level(),
        }
    }

    pub fn progress_token(&self) -> Option<Bytes> {
        self.meta.as_ref().filter(|meta| meta.has(meta::PROGRESS_TOKEN))?.bytes(meta::PROGRESS_TOKEN)
    }

    /// Sends a notification on the request's stream, unless the client is too far behind.
    pub fn notify(&self, notification: &Notification) {
        Outgoing::from(notification.encode()).offer(&self.stream);
    }
}

fn text(value: Option<&HeaderValue>) -> Option<&str> {
    value?.to_str().ok()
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

pub(super) fn header_mismatch(name: &HeaderName) -> Object {
    error::new(error::HEADER_MISMATCH, format!("the {name} header is missing, malformed or unlike the body"))
}

/// Every revision, the latest first, as JSON.
pub(super) fn supported_versions() -> Bytes {
    json::encode(&Revision::VARIANTS.iter().rev().map(|revision| revision.as_str()).collect::<Vec<_>>())
}
