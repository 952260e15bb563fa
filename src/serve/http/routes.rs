//! Which path leads where, and the answers that are not MCP.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use hyper::body::Incoming;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{
    Front,
    body::Body,
    door::{self, Refusal},
    mcp,
    pulse::Pulse,
};
use crate::{
    catalog::Scope,
    config::Settings,
    gateway::Gateway,
    relay::HttpConnection,
    telemetry::METRICS_CONTENT_TYPE,
    wire::{self, Rope, error, json},
};

pub(super) async fn answer(
    front: &Arc<Front>,
    request: Request<Incoming>,
    peer: &Arc<HttpConnection>,
    pulse: Arc<Pulse>,
) -> Response<Body> {
    let settings = front.gateway.settings();
    let reader =
        request.headers().get(header::ORIGIN).filter(|origin| door::is_listed(origin, &settings)).cloned();
    let mut response = match route(front, &request, &settings, reader.is_some()) {
        Ok(scope) => mcp::answer(front, scope, request, peer, pulse, &settings).await,
        Err(mut response) => {
            // What may be left of the request must not be taken for the start of the next.
            if !hyper::body::Body::is_end_stream(request.body()) {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            drop(pulse.received());
            *response
        }
    };
    if let Some(origin) = reader {
        let headers = response.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, wire::header::SESSION.clone().into());
        headers.insert(header::VARY, header::ORIGIN.into());
    }
    response
}

/// The scope of an MCP request that may come in, or else the whole answer.
fn route(
    front: &Front,
    request: &Request<Incoming>,
    settings: &Settings,
    is_listed: bool,
) -> Result<Scope, Box<Response<Body>>> {
    let (path, headers, gateway) = (request.uri().path(), request.headers(), &front.gateway);
    front.door.check_source(headers, settings).map_err(turn_down)?;
    let server = path
        .strip_prefix("/mcp")
        .and_then(|rest| if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') });
    match path {
        "/healthz" => return Err(whole(StatusCode::OK, "text/plain", Bytes::from("ok\n").into()).into()),
        "/readyz" => return Err(readiness(gateway).into()),
        _ if is_listed && request.method() == Method::OPTIONS => return Err(preflight(headers).into()),
        _ => front.door.check_token(headers, server.is_some()).map_err(turn_down)?,
    }
    match server.map(|name| percent_decode_str(name.trim_end_matches('/')).decode_utf8_lossy()) {
        Some(name) if name.is_empty() => Ok(Scope::All),
        Some(name) => gateway
            .scope_of(&name)
            .map_err(|unknown| refusal(StatusCode::NOT_FOUND, &unknown.to_string()).into()),
        None if path == "/metrics" => Err(whole(
            StatusCode::OK,
            METRICS_CONTENT_TYPE,
            Bytes::from(gateway.telemetry().metrics_text()).into(),
        )
        .into()),
        None => Err(refusal(StatusCode::NOT_FOUND, "MCP is served at /mcp and /mcp/NAME").into()),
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

fn turn_down((status, reason): Refusal) -> Box<Response<Body>> {
    let mut response = refusal(status, reason);
    if status == StatusCode::UNAUTHORIZED {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"rollcall\""));
    }
    response.into()
}

pub(super) fn refusal(status: StatusCode, reason: &str) -> Response<Body> {
    whole(status, wire::header::JSON, refusal_text(reason))
}

/// A JSON-RPC error, which is what clients show of an error status.
pub(super) fn refusal_text(reason: &str) -> Rope {
    wire::Response::encode(None, &Err(error::new(error::INVALID_REQUEST, reason)))
}

pub(super) fn whole(status: StatusCode, kind: &'static str, text: Rope) -> Response<Body> {
    Body::Whole(Some(text.into())).into_response(status, kind, HeaderMap::new())
}

pub(super) fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::Whole(None));
    *response.status_mut() = status;
    response
}
