//! Who makes a request, in which revision and with which capabilities, whichever era says so.

use std::{borrow::Cow, net::SocketAddr, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use strum::VariantArray;

use super::{Client, Outbox, Outgoing};
use crate::{
    discovery::Level,
    guard,
    telemetry::{self, Carrier, Telemetry},
    wire::{Id, Notification, Object, Request, Revision, error, header, json, meta},
};

/// The members that decide where a request goes. Each must stand once, or we and the server could disagree.
const ROUTED_ON: [&str; 7] = ["name", "uri", "arguments", meta::META, "ref", "taskId", "requestState"];

/// A request, and how it came.
pub struct Arrival {
    pub client: Arc<Client>,
    pub request: Request,
    /// Where what precedes the response goes.
    pub stream: Arc<Outbox>,
    /// Its HTTP headers and the address that it came from.
    pub http: Option<(HeaderMap, SocketAddr)>,
}

/// The sender of one request.
pub(super) struct Caller {
    pub client: Arc<Client>,
    pub id: Id,
    pub stream: Arc<Outbox>,
    pub headers: Option<HeaderMap>,
    pub meta: Option<Object>,
    pub revision: Revision,
    pub span: telemetry::Call,
}

impl Arrival {
    /// Whether the request is of the stateless era. Mere `_meta` proves nothing: old clients send it too.
    pub fn is_stateless(params: &Object, headers: Option<&HeaderMap>) -> bool {
        names_no_old_revision(headers)
            || params.object(meta::META).is_some_and(|meta| meta.get(meta::VERSION).is_some())
    }
}

fn names_no_old_revision(headers: Option<&HeaderMap>) -> bool {
    let named = headers.and_then(|headers| headers.get(&header::VERSION));
    named.is_some_and(|named| {
        !named
            .to_str()
            .is_ok_and(|named| named.parse::<Revision>().is_ok_and(|revision| !revision.is_stateless()))
    })
}

impl Caller {
    pub fn new(Arrival { client, request, stream, http }: Arrival, telemetry: &Telemetry) -> (Self, Request) {
        let (headers, address) = http.unzip();
        let meta = request.params.object(meta::META);
        let is_stateless = meta.as_ref().is_some_and(|meta| meta.get(meta::VERSION).is_some())
            || names_no_old_revision(headers.as_ref());
        let revision =
            if is_stateless { Revision::LATEST } else { client.revision().unwrap_or(Revision::Mar2025) };

        let in_meta = |key| meta.as_ref().and_then(|meta| meta.str(key));
        let in_header = |name| headers.as_ref()?.get(name)?.to_str().ok();
        let (parent, state) = (in_meta(meta::TRACEPARENT), in_meta(meta::TRACESTATE));
        let traceparent = in_header(meta::TRACEPARENT);
        let mut span = telemetry.call(
            request.method.label(),
            Carrier { traceparent: parent.as_deref(), tracestate: state.as_deref() },
            Carrier { traceparent, tracestate: traceparent.and_then(|_| in_header(meta::TRACESTATE)) },
        );
        span.client(client.transport, revision.as_str(), address);
        span.request_id(&String::from_utf8_lossy(request.id.raw()));
        if let Some(session_id) = client.lasting.as_ref().and_then(|lasting| lasting.session_id.as_ref()) {
            span.mcp_session(session_id);
        }
        (Self { client, id: request.id.clone(), stream, headers, meta, revision, span }, request)
    }

    /// Refuses a request that breaks its era's rules, in the order that the specification gives them.
    pub fn check(&self, request: &Request) -> Result<(), Object> {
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
        self.check_header(&header::VERSION, &version)?;
        self.check_header(&header::METHOD, request.method.as_str())?;
        if let Some(subject) = request.method.subject().and_then(|key| request.params.str(key)) {
            self.check_header(&header::NAME, &subject)?;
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

    fn check_header(&self, name: &HeaderName, in_body: &str) -> Result<(), Object> {
        let Some(headers) = &self.headers else { return Ok(()) };
        let mut values = headers.get_all(name).iter();
        match (values.next(), values.next()) {
            (Some(value), None)
                if value == in_body || header::decode(value).is_some_and(|text| text == in_body) =>
            {
                Ok(())
            }
            _ => Err(header_mismatch(name)),
        }
    }

    /// Keeps a copy of the few headers that matter after [`check`](Self::check). The rest hold on to a read buffer.
    pub fn shed_headers(&mut self) {
        let matters = |name: &str| name == guard::SESSION_HEADER || name.starts_with(header::PARAM_PREFIX);
        if let Some(headers) = &mut self.headers {
            let kept = headers.iter().filter(|(name, _)| matters(name.as_str()));
            *headers = kept
                .filter_map(|(name, value)| {
                    Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
                })
                .collect();
        }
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

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.as_ref()?.get(name)?.to_str().ok()
    }

    /// Sends a notification on the request's stream, unless the client is too far behind.
    pub fn notify(&self, notification: &Notification) {
        Outgoing::from(notification.encode()).offer(&self.stream);
    }
}

pub(super) fn header_mismatch(name: &HeaderName) -> Object {
    error::new(error::HEADER_MISMATCH, format!("the {name} header is missing, malformed or unlike the body"))
}

/// Every revision, the latest first, as JSON.
pub(super) fn supported_versions() -> Bytes {
    json::encode(&Revision::VARIANTS.iter().rev().map(|revision| revision.as_str()).collect::<Vec<_>>())
}
