//! Asks a URL's own host and port whether the server is at another path, or under the other scheme.

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesOrdered};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde_json::json;
use url::{Position, Url};

use super::{Scene, dial, recast};
use crate::{
    config::Remote,
    report::{Cause, Failure, Stage},
    upstream::{
        Fault,
        dial::{DialError, Dialer, Obstacle, Reply},
    },
    wire::Revision,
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
    let is_plain = url.scheme() == "http";
    match (fault, failure.cause) {
        (Fault::Closed(_) | Fault::NotHttp(_), _) if is_plain => {
            if !speaks_tls(url, scene.dialer).await {
                return None;
            }
            let message = format!("{peer} speaks TLS, and closed the plain connection");
            Some(recast(failure, Cause::WrongTransport, message).with_hint(dial::use_scheme("https", url)))
        }
        (_, Cause::ConnectionClosed | Cause::Timeout) if !is_plain && scene.stage == Stage::Connect => {
            speaks_plain_http(url, scene.dialer).await.then(|| dial::speaks_plain_text(peer, scene))
        }
        (_, Cause::EndpointNotFound | Cause::NotMcp) => {
            let found = endpoint_nearby(remote, scene.dialer).await?;
            Some(failure.clone().with_hint(format!("an MCP server answers at {found}; use that URL")))
        }
        _ => None,
    }
}

async fn speaks_tls(url: &Url, dialer: &Dialer) -> bool {
    let dialed = dialer.dial(&dial::with_scheme("https", url)).await;
    matches!(dialed, Ok(_) | Err(DialError { obstacle: Obstacle::Certificate { .. }, .. }))
}

/// The request has no path, query or header of the entry's, since it travels unencrypted.
async fn speaks_plain_http(url: &Url, dialer: &Dialer) -> bool {
    let Ok(root) = dial::with_scheme("http", url).join("/") else { return false };
    // A proxy would answer in the server's place, and many TLS ports answer plain text with 400.
    dialer.proxy_for(&root).is_none()
        && (dialer.send(Method::GET, &root, HeaderMap::new(), Bytes::new()).await)
            .is_ok_and(|reply| reply.head.status != StatusCode::BAD_REQUEST)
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
        let answers = if path.ends_with("/sse") {
            opens_a_stream(&url, remote, dialer).await
        } else {
            answers_a_handshake(&url, remote, dialer).await
        };
        answers.then_some(url)
    };
    let mut asked: FuturesOrdered<_> = paths.into_iter().skip(1).map(ask).collect();
    loop {
        if let Some(found) = asked.next().await? {
            return Some(found);
        }
    }
}

async fn answers_a_handshake(url: &Url, remote: &Remote, dialer: &Dialer) -> bool {
    let params = json!({
        "protocolVersion": Revision::LATEST_HANDSHAKE.as_str(),
        "capabilities": {},
        "clientInfo": {"name": "rollcall", "version": env!("CARGO_PKG_VERSION")},
    });
    let request = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
    let mut headers = accepting("application/json, text/event-stream", remote);
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let Ok(mut reply) = dialer.send(Method::POST, url, headers, request.to_string().into()).await else {
        return false;
    };
    let is_mcp = shows(&mut reply, b"\"jsonrpc\"").await;
    if let Some(session) = reply.head.headers.get("mcp-session-id") {
        let mut headers = remote.headers.clone();
        headers.insert("mcp-session-id", session.clone());
        // A courtesy: a server that does not end the session now lets it expire.
        let _ = dialer.send(Method::DELETE, url, headers, Bytes::new()).await;
    }
    is_mcp
}

async fn opens_a_stream(url: &Url, remote: &Remote, dialer: &Dialer) -> bool {
    let headers = accepting("text/event-stream", remote);
    let Ok(mut reply) = dialer.send(Method::GET, url, headers, Bytes::new()).await else { return false };
    let kind = reply.head.headers.get(header::CONTENT_TYPE);
    let is_page = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    !is_page && shows(&mut reply, b"endpoint").await
}

/// Whether `reply` asks for a login, or has `sign` near its start.
async fn shows(reply: &mut Reply, sign: &[u8]) -> bool {
    match reply.head.status.as_u16() {
        401 => return reply.head.headers.contains_key(header::WWW_AUTHENTICATE),
        // A stateless server refuses `initialize` with 400 and a JSON-RPC error.
        200 | 400 => {}
        _ => return false,
    }
    let mut start = Vec::new();
    while start.len() < SEARCHED_BYTES
        && let Some(chunk) = reply.chunk().await
    {
        start.extend(chunk);
        if memchr::memmem::find(&start, sign).is_some() {
            return true;
        }
    }
    false
}

fn accepting(kinds: &'static str, remote: &Remote) -> HeaderMap {
    let mut headers = remote.headers.clone();
    headers.insert(header::ACCEPT, HeaderValue::from_static(kinds));
    headers
}
