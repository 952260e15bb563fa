//! Asks a URL's own host and port whether the server is at another path, or under the other scheme.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesOrdered};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde_json::json;
use url::{Position, Url};

use super::{
    Scene,
    dial::{self, use_url, with_scheme},
    recast,
};
use crate::{
    config::Remote,
    report::{Cause, Failure, Stage},
    upstream::{
        Fault,
        dial::{DialError, Dialer, Endpoint, HttpRequest, HttpResponse, Obstacle},
    },
    wire::{self, Revision},
};

/// How much of an answer is searched for a sign of MCP.
const SEARCHED_BYTES: usize = 64 << 10;

pub(super) async fn ask(
    fault: &Fault,
    failure: &Failure,
    remote: &Remote,
    scene: &Scene<'_>,
) -> Option<Failure> {
    let Remote { url, .. } = remote;
    let peer = &url[Position::BeforeHost..Position::AfterPort];
    let (is_plain, dialer) = (url.scheme() == "http", &scene.dialer.with_tls(&remote.tls));
    match (fault, failure.cause) {
        (Fault::Closed(_) | Fault::NotHttp(_), _) if is_plain => {
            if !speaks_tls(url, dialer).await {
                return None;
            }
            let message = format!("{peer} speaks TLS, and closed the plain connection");
            Some(dial::use_scheme(recast(failure, Cause::WrongTransport, message), "https", url))
        }
        (_, Cause::ConnectionClosed | Cause::Timeout) if !is_plain && scene.stage == Stage::Connect => {
            speaks_plain_http(url, dialer).await.then(|| dial::speaks_plain_text(peer, scene))
        }
        (_, Cause::EndpointNotFound | Cause::NotMcp) => {
            let found = endpoint_nearby(remote, dialer).await?;
            let hint = format!("an MCP server answers at {found}; use that URL");
            Some(use_url(failure.clone(), url, &found).with_hint(hint))
        }
        _ => None,
    }
}

async fn speaks_tls(url: &Url, dialer: &Dialer) -> bool {
    let dialed = dialer.dial(&with_scheme("https", url)).await;
    matches!(dialed, Ok(_) | Err(DialError { obstacle: Obstacle::Certificate { .. }, .. }))
}

/// The request has no path, query or header of the entry's, since it travels unencrypted.
async fn speaks_plain_http(url: &Url, dialer: &Dialer) -> bool {
    let Ok(root) = with_scheme("http", url).join("/") else { return false };
    // A proxy would answer in the server's place, and many TLS ports answer plain text with 400.
    let is_direct = dialer.proxy_for(&root).is_none();
    let (Ok(root), request) =
        (Endpoint::new(dialer, root), HttpRequest::new(Method::GET, &HeaderMap::new(), Bytes::new()))
    else {
        return false;
    };
    is_direct
        && (root.send_following(&request, |_, _| false).await)
            .is_ok_and(|response| response.head.status != StatusCode::BAD_REQUEST)
}

/// The first of the usual paths at which MCP is spoken.
async fn endpoint_nearby(remote: &Remote, dialer: &Dialer) -> Option<Url> {
    let path = remote.url.path().trim_end_matches('/');
    let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
    let ends = ["mcp", "mcp/", "sse"];
    let usual = ends.iter().flat_map(|end| [path, parent, ""].map(|base| format!("{base}/{end}")));
    let mut paths = vec![remote.url.path().to_owned()];
    for other in usual.chain([format!("{path}/"), path.to_owned(), "/".to_owned()]) {
        if !other.is_empty() && !paths.contains(&other) {
            paths.push(other);
        }
    }
    let ask = async |path: String| {
        let mut url = remote.url.clone();
        url.set_path(&path);
        let endpoint = Endpoint::new(dialer, url.clone()).ok()?;
        let answers = if path.ends_with("/sse") {
            opens_a_stream(&endpoint, &remote.headers).await
        } else {
            answers_a_handshake(&endpoint, &remote.headers).await
        };
        answers.then_some(url)
    };
    let asked: FuturesOrdered<_> = paths.into_iter().skip(1).map(ask).collect();
    asked.filter_map(std::future::ready).next().await
}

async fn answers_a_handshake(endpoint: &Arc<Endpoint>, headers: &HeaderMap) -> bool {
    let params = json!({
        "protocolVersion": Revision::LATEST_HANDSHAKE.as_str(),
        "capabilities": {},
        "clientInfo": {"name": "rollcall", "version": env!("CARGO_PKG_VERSION")},
    });
    let request = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
    let request = HttpRequest::json(headers, wire::json::encode(&request))
        .with(header::ACCEPT, wire::header::JSON_OR_EVENTS);
    let Ok(mut response) = endpoint.send(&request).await else { return false };
    let is_mcp = shows(&mut response, b"\"jsonrpc\"").await;
    if let Some(session) = response.head.headers.get(&wire::header::SESSION) {
        let end = HttpRequest::new(Method::DELETE, headers, Bytes::new());
        // A courtesy: a server that does not end the session now lets it expire.
        drop(endpoint.send(&end.with(wire::header::SESSION.clone(), session.clone())).await);
    }
    is_mcp
}

async fn opens_a_stream(endpoint: &Arc<Endpoint>, headers: &HeaderMap) -> bool {
    let request = HttpRequest::new(Method::GET, headers, Bytes::new())
        .with(header::ACCEPT, HeaderValue::from_static(wire::header::EVENT_STREAM));
    let Ok(mut response) = endpoint.send(&request).await else { return false };
    let kind = response.head.headers.get(header::CONTENT_TYPE);
    let is_page = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    !is_page && shows(&mut response, b"endpoint").await
}

/// Whether `response` asks for a login, or has `sign` near its start.
async fn shows(response: &mut HttpResponse, sign: &[u8]) -> bool {
    match response.head.status.as_u16() {
        401 => return response.head.headers.contains_key(header::WWW_AUTHENTICATE),
        // A stateless server refuses `initialize` with 400 and a JSON-RPC error.
        200 | 400 => {}
        _ => return false,
    }
    let mut start = Vec::new();
    while start.len() < SEARCHED_BYTES
        && let Ok(Some(chunk)) = response.body.chunk().await
    {
        start.extend(chunk);
        if memchr::memmem::find(&start, sign).is_some() {
            return true;
        }
    }
    false
}
