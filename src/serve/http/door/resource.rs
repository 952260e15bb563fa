//! The gateway as an OAuth protected resource (RFC 9728): its URL, and the metadata that leads to its issuer.

use std::borrow::Cow;

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::{Position, Url};

use crate::config::Auth;

pub const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

/// What follows `/mcp` in a path: none if it is another path, and `Some(None)` if it names no server.
pub fn server_in(rest: &str) -> Option<Option<Cow<'_, str>>> {
    let name = if rest.is_empty() { rest } else { rest.strip_prefix('/')?.trim_end_matches('/') };
    Some((!name.is_empty()).then(|| percent_decode_str(name).decode_utf8_lossy()))
}

/// `/mcp` or `/mcp/NAME`, as one client knows it.
pub struct Resource<'a> {
    pub auth: &'a Auth,
    url: Url,
}

impl<'a> Resource<'a> {
    /// The one that a request with these headers is for. None if nothing says by what name it came.
    pub fn of(auth: &'a Auth, server: Option<&str>, headers: &HeaderMap, has_tls: bool) -> Option<Self> {
        let mut url = auth.resource.clone().or_else(|| requested_url(headers, has_tls))?;
        url.path_segments_mut().ok()?.extend(server);
        Some(Self { auth, url })
    }

    /// The one whose metadata is at [`WELL_KNOWN`] followed by `rest`. Whether there is such a server is no
    /// stranger's business, so every name has metadata.
    pub fn described_at(auth: &'a Auth, rest: &str, headers: &HeaderMap, has_tls: bool) -> Option<Self> {
        let own_path = auth.resource.as_ref().map_or("/mcp", Url::path);
        let rest = match rest {
            "" | "/" => "",
            _ => rest.strip_prefix(own_path).or_else(|| rest.strip_prefix("/mcp"))?,
        };
        Self::of(auth, server_in(rest)?.as_deref(), headers, has_tls)
    }

    pub fn metadata_url(&self) -> String {
        format!("{}{WELL_KNOWN}{}", &self.url[..Position::AfterPort], self.url.path())
    }

    pub fn metadata(&self) -> Value {
        let mut metadata = json!({
            "resource": self.url.as_str(),
            "authorization_servers": [self.auth.issuer],
            "bearer_methods_supported": ["header"],
        });
        if !self.auth.scopes.is_empty() {
            metadata["scopes_supported"] = json!(self.auth.scopes);
        }
        metadata
    }
}

/// The URL of `/mcp` by the request's own word, or its balancer's. That only ever goes back to the same
/// client: a token's audience is never compared with it.
fn requested_url(headers: &HeaderMap, has_tls: bool) -> Option<Url> {
    let first = |name: &str| headers.get(name)?.to_str().ok()?.split(',').next().map(str::trim);
    let forwarded = |key: &str| {
        let mut pairs = first("forwarded")?.split(';').filter_map(|pair| pair.trim().split_once('='));
        Some(pairs.find(|(name, _)| name.eq_ignore_ascii_case(key))?.1.trim_matches('"'))
    };
    let host = forwarded("host").or_else(|| first("x-forwarded-host")).or_else(|| first("host"))?;
    let scheme = forwarded("proto").or_else(|| first("x-forwarded-proto"));
    let is_secure = scheme.map_or(has_tls, |scheme| scheme.eq_ignore_ascii_case("https"));
    let url = Url::parse(&format!("{}://{host}/mcp", if is_secure { "https" } else { "http" })).ok()?;
    let is_host = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte));
    is_host.then_some(url)
}
