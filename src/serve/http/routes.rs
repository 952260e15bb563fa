//! Which path leads where, and who may take it.

use std::{sync::Arc, time::SystemTime};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use hyper::body::{Body as _, Incoming};

use super::{
    Front,
    activity::ConnectionActivity,
    body::{Body, empty, whole},
    door::{
        self, Denial, Pass, Wanted,
        resource::{self, Resource},
    },
    mcp, operators,
    peer::Peer,
    received::Received,
    rejection::Rejection,
};
use crate::{
    catalog::Scope,
    config::Settings,
    history::{self, AuditContext, AuditEvent, Outcome},
    report::redact::excerpt,
    wire::{header::JSON, json},
};

/// What a request that may come in asks for.
enum Route {
    Mcp(Scope, Pass),
    Control(Pass),
    /// A replica has passed on an answer of this one's.
    Receipt,
    Health,
    Readiness {
        names_servers: bool,
    },
    Metrics,
    ResourceMetadata,
    Preflight,
}

/// Why a request has no route.
enum Stop {
    Denied(Denial),
    NotFound(String),
}

impl From<Denial> for Stop {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

const WHERE_MCP_IS: &str = "MCP is served at /mcp and /mcp/NAME";

pub(super) async fn answer(
    front: &Arc<Front>,
    request: Request<Incoming>,
    peer: &Peer,
    activity: &Arc<ConnectionActivity>,
) -> Response<Body> {
    let settings = front.gateway.settings();
    let listed_origin =
        request.headers().get(header::ORIGIN).filter(|origin| door::is_listed(origin, &settings)).cloned();
    let is_preflight = listed_origin.is_some() && request.method() == Method::OPTIONS;
    let route = route(front, request.uri().path(), request.headers(), peer, &settings, is_preflight).await;
    // What is left of a body that is not read must not be taken for the start of the next request.
    let must_close = !matches!(route, Ok(Route::Mcp(..) | Route::Control(_))) && {
        drop(activity.received());
        !request.body().is_end_stream()
    };
    let receive = |request| {
        Received::read(request, settings.limits.message_bytes, front.gateway.budget().for_client(), activity)
    };
    let answered = match route {
        Ok(Route::Mcp(scope, pass)) => match (receive(request).await, &front.replicas) {
            (Ok(request), None) => mcp::answer(front, scope, pass, request, peer).await,
            (Ok(request), Some(replicas)) => {
                Box::pin(replicas.answer(front, scope, pass, request, peer)).await
            }
            (Err(rejection), _) => Err(rejection),
        },
        Ok(Route::Control(pass)) => {
            Box::pin(async { operators::control(front, pass, receive(request).await?, peer).await }).await
        }
        Ok(Route::Receipt) => Ok(empty(StatusCode::NO_CONTENT)),
        Ok(Route::Health) => Ok(whole(StatusCode::OK, "text/plain", Bytes::from("ok\n").into())),
        Ok(Route::Readiness { names_servers }) => Ok(operators::readiness(front, names_servers)),
        Ok(Route::Metrics) => operators::metrics(&front.gateway).await,
        Ok(Route::ResourceMetadata) => resource_metadata(front, &request, &settings),
        Ok(Route::Preflight) => Ok(preflight(request.headers())),
        Err(Stop::Denied(denial)) => Ok(deny(front, denial, &request, peer, &settings)),
        Err(Stop::NotFound(reason)) => Err(Rejection::new(StatusCode::NOT_FOUND, reason)),
    };
    let mut response = answered.unwrap_or_else(Rejection::into_response);
    let headers = response.headers_mut();
    if must_close {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    if let Some(origin) = listed_origin {
        let exposed =
            if settings.has_users() { "mcp-session-id, www-authenticate" } else { "mcp-session-id" };
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed));
        headers.insert(header::VARY, header::ORIGIN.into());
    }
    response
}

async fn route(
    front: &Front,
    path: &str,
    headers: &HeaderMap,
    peer: &Peer,
    settings: &Settings,
    is_preflight: bool,
) -> Result<Route, Stop> {
    let (door, gateway, has_users) = (&front.door, &front.gateway, settings.has_users());
    if front.replicas.as_ref().is_some_and(|replicas| replicas.take_receipt(headers)) {
        return Ok(Route::Receipt);
    }
    door.check_source(headers, settings)?;
    let server = path.strip_prefix("/mcp").and_then(resource::server_in);
    match path {
        "/healthz" => return Ok(Route::Health),
        "/readyz" if !has_users || !headers.contains_key(header::AUTHORIZATION) => {
            return Ok(Route::Readiness { names_servers: !has_users });
        }
        _ if is_preflight => return Ok(Route::Preflight),
        // A client that is logging in tries several of these, and takes only a 404 for "not here".
        _ if has_users && path.starts_with("/.well-known/") => return Ok(Route::ResourceMetadata),
        _ => {}
    }
    let wanted = server.as_ref().map_or(Wanted::Other, |name| Wanted::Mcp(name.as_deref()));
    let pass = match door.identify(gateway, settings, headers, wanted).await {
        // A probe's own token must not take the gateway out of service.
        Err(_) if path == "/readyz" => return Ok(Route::Readiness { names_servers: false }),
        pass => pass?,
    };
    let is_operator = || settings.access.is_operator(&pass.user());
    match (wanted, path) {
        (Wanted::Mcp(None), _) => Ok(Route::Mcp(Scope::All, pass)),
        (Wanted::Mcp(Some(name)), _) => Ok(Route::Mcp(scope_of(front, name, &pass, peer)?, pass)),
        (_, "/readyz") => Ok(Route::Readiness { names_servers: is_operator() }),
        (_, "/metrics") if is_operator() => Ok(Route::Metrics),
        _ if path != "/metrics" && !path.starts_with("/v1/") => Err(Stop::NotFound(WHERE_MCP_IS.into())),
        _ if !settings.is_for_a_team() => Err(Stop::NotFound(format!(
            "{WHERE_MCP_IS}; the control API is served here only with a team's settings, \
             such as \"rollcall\": {{\"users\": {{}}}}"
        ))),
        _ if is_operator() => Ok(Route::Control(pass)),
        _ => Err(Denial::not_an_operator(&pass.user()).into()),
    }
}

/// The user is not told whether a server is another's or does not exist, but the audit log is.
fn scope_of(front: &Front, server: &str, pass: &Pass, peer: &Peer) -> Result<Scope, Stop> {
    let user = pass.user();
    front.gateway.scope_for(&user, server).map_err(|unknown| {
        if front.gateway.scope_for(&Pass::Owner.user(), server).is_ok() {
            let error = &format!("no access rule lets {user} use this server");
            let call = history::Call { server, user: user.name(), error, ..history::Call::default() };
            audit_refusal(front, call, format!("/mcp/{server}"), peer);
        }
        Stop::NotFound(unknown.to_string())
    })
}

fn deny(
    front: &Front,
    denial: Denial,
    request: &Request<Incoming>,
    peer: &Peer,
    settings: &Settings,
) -> Response<Body> {
    let (path, error) = (request.uri().path(), denial.evidence.as_ref().unwrap_or(&denial.reason));
    tracing::debug!("{} is not let in at {path}: {error}", peer.address());
    let call = history::Call { user: &denial.user, error, ..history::Call::default() };
    audit_refusal(front, call, excerpt(path, 200), peer);
    let server = path.strip_prefix("/mcp").and_then(resource::server_in).flatten();
    let resource = |auth| Resource::of(auth, server.as_deref(), request.headers(), front.has_tls());
    let (status, header) = denial.head(settings.auth.as_ref().and_then(resource));
    let mut response = Rejection::new(status, denial.reason).into_response();
    response.headers_mut().extend(header);
    response
}

fn audit_refusal(front: &Front, call: history::Call<'_>, target: String, peer: &Peer) {
    front.gateway.telemetry().audit().record(
        &history::Call { time: history::millis(SystemTime::now()), outcome: Outcome::Refused, ..call },
        AuditContext {
            event: AuditEvent::Door,
            target,
            address: Some(peer.address().ip()),
            ..Default::default()
        },
    );
}

fn resource_metadata(
    front: &Front,
    request: &Request<Incoming>,
    settings: &Settings,
) -> Result<Response<Body>, Rejection> {
    let not_found = |reason| Rejection::new(StatusCode::NOT_FOUND, reason);
    let auth = settings.auth.as_ref().ok_or_else(|| not_found("this gateway has no issuer to log in at"))?;
    let rest = request.uri().path().strip_prefix(resource::WELL_KNOWN);
    let resource =
        rest.and_then(|rest| Resource::described_at(auth, rest, request.headers(), front.has_tls()));
    let metadata = resource.ok_or_else(|| not_found(WHERE_MCP_IS))?.metadata();
    let mut response = whole(StatusCode::OK, JSON, json::encode(&metadata).into());
    // It can repeat the request's headers, so it must not be kept for another client.
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

fn preflight(request: &HeaderMap) -> Response<Body> {
    let mut response = empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
    headers.extend(
        request
            .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
            .map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())),
    );
    response
}
