//! Which path leads where, and the answers that are not MCP.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use hyper::body::{Body as _, Incoming};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{
    Front,
    activity::ConnectionActivity,
    body::{Body, empty, whole},
    door, mcp,
    peer::Peer,
    rejection::Rejection,
};
use crate::{
    catalog::Scope,
    config::Settings,
    gateway::Gateway,
    tasks,
    telemetry::METRICS_CONTENT_TYPE,
    wire::{self, json},
};

/// What a request that may come in asks for.
enum Route {
    Mcp(Scope),
    Health,
    Readiness,
    Metrics,
    Preflight,
}

pub(super) async fn answer(
    front: &Arc<Front>,
    request: Request<Incoming>,
    peer: &Peer,
    activity: &Arc<ConnectionActivity>,
) -> Response<Body> {
    let settings = front.gateway.settings();
    let listed_origin =
        request.headers().get(header::ORIGIN).filter(|origin| door::is_listed(origin, &settings)).cloned();
    let route = route(front, &request, &settings, listed_origin.is_some());
    // Only MCP reads a body, and what is left of one must not be taken for the start of the next request.
    let must_close = !matches!(route, Ok(Route::Mcp(_))) && {
        drop(activity.received());
        !request.body().is_end_stream()
    };
    let answered = match route {
        Ok(Route::Mcp(scope)) => mcp::answer(front, scope, request, peer, activity, &settings).await,
        Ok(Route::Health) => Ok(whole(StatusCode::OK, "text/plain", Bytes::from("ok\n").into())),
        Ok(Route::Readiness) => Ok(readiness(&front.gateway)),
        Ok(Route::Metrics) => metrics(&front.gateway).await,
        Ok(Route::Preflight) => Ok(preflight(request.headers())),
        Err(rejection) => Err(rejection),
    };
    let mut response = answered.unwrap_or_else(Rejection::into_response);
    let headers = response.headers_mut();
    if must_close {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    if let Some(origin) = listed_origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, wire::header::SESSION.clone().into());
        headers.insert(header::VARY, header::ORIGIN.into());
    }
    response
}

fn route(
    front: &Front,
    request: &Request<Incoming>,
    settings: &Settings,
    has_listed_origin: bool,
) -> Result<Route, Rejection> {
    let (path, headers) = (request.uri().path(), request.headers());
    front.door.check_source(headers, settings)?;
    let server = path
        .strip_prefix("/mcp")
        .and_then(|rest| if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') });
    match path {
        "/healthz" => return Ok(Route::Health),
        "/readyz" => return Ok(Route::Readiness),
        _ if has_listed_origin && request.method() == Method::OPTIONS => return Ok(Route::Preflight),
        _ => front.door.check_token(headers, server.is_some())?,
    }
    let not_found = |reason: String| Rejection::new(StatusCode::NOT_FOUND, reason);
    match server.map(|name| percent_decode_str(name.trim_end_matches('/')).decode_utf8_lossy()) {
        Some(name) if name.is_empty() => Ok(Route::Mcp(Scope::All)),
        Some(name) => {
            front.gateway.scope_of(&name).map(Route::Mcp).map_err(|error| not_found(error.to_string()))
        }
        None if path == "/metrics" => Ok(Route::Metrics),
        None => Err(not_found("MCP is served at /mcp and /mcp/NAME".into())),
    }
}

/// Writing out thousands of series would hold up the calls on this thread.
async fn metrics(gateway: &Gateway) -> Result<Response<Body>, Rejection> {
    let telemetry = gateway.telemetry().clone();
    match tasks::blocking(move || telemetry.metrics_text()).await {
        Ok(text) => Ok(whole(StatusCode::OK, METRICS_CONTENT_TYPE, Bytes::from(text).into())),
        Err(error) => Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())),
    }
}

/// Anyone may ask, so it gives stages and causes, and no messages or evidence.
fn readiness(gateway: &Gateway) -> Response<Body> {
    let servers = gateway.report().servers.into_iter().map(|server| {
        let (stage, cause) = server.failure.map_or((server.stage, None), |failure| (Some(failure.stage), Some(failure.cause)));
        json!({"name": server.name, "state": server.state, "required": server.required, "stage": stage, "cause": cause})
    });
    let ready = gateway.is_ready();
    let status = if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    whole(
        status,
        wire::header::JSON,
        json::encode(&json!({"ready": ready, "servers": servers.collect::<Vec<_>>()})).into(),
    )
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
