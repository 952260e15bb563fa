//! A gateway on another machine, whose control API an operator reaches on its listener.

use std::{env, io, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, header};
use url::{Position, Url};

use super::AnswerBody;
use crate::{
    config::TOKEN_VARIABLE,
    report::redact::register_secret,
    upstream::dial::{Dialer, Endpoint, HttpRequest, HttpResponse, is_loopback},
};

/// Has whichever replica the balancer picks pass the request on to the one that it names.
pub const REPLICA: HeaderName = HeaderName::from_static("rollcall-replica");

/// A gateway's URL, and the token to show there.
#[derive(Clone)]
pub struct Remote {
    endpoint: Arc<Endpoint>,
    headers: HeaderMap,
}

impl Remote {
    /// `url` is the one that clients use, with or without its `/mcp`. The token comes from the environment
    /// alone: the one in the state folder is this machine's, and must not leave it.
    pub fn new(url: &str) -> Result<Self, String> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url[Position::BeforeUsername..Position::BeforeHost].is_empty()
        };
        let url = Url::parse(url).ok().filter(is_plain);
        let url =
            url.ok_or("write the gateway's URL like https://mcp.example.com, with no user or password")?;
        let token = env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
        let token = token.ok_or(format!("set {TOKEN_VARIABLE} to an operator's token for that gateway"))?;
        register_secret(token.trim());
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(|_| format!("{TOKEN_VARIABLE} must be one word of ASCII"))?;
        bearer.set_sensitive(true);
        let endpoint = Endpoint::new(&Dialer::default(), url).map_err(|error| error.to_string())?;
        Ok(Self { endpoint, headers: HeaderMap::from_iter([(header::AUTHORIZATION, bearer)]) })
    }

    /// The URL that the routes' paths are added to.
    pub fn root(&self) -> &str {
        let url = self.endpoint.url()[..Position::AfterPath].trim_end_matches('/');
        url.strip_suffix("/mcp").filter(|root| !root.ends_with(":/")).unwrap_or(url)
    }

    /// Whether others on the network could read the token.
    pub fn is_exposed(&self) -> bool {
        self.endpoint.url().scheme() == "http" && !is_loopback(self.endpoint.url())
    }

    /// One of the replicas behind this URL.
    pub(super) fn replica(&self, address: &str) -> io::Result<Self> {
        let mut replica = self.clone();
        replica.headers.insert(REPLICA, address.try_into().map_err(io::Error::other)?);
        Ok(replica)
    }

    pub(super) async fn send(
        &self,
        method: Method,
        target: &str,
        body: Bytes,
    ) -> io::Result<Response<AnswerBody>> {
        let url = Url::parse(&format!("{}{target}", self.root())).map_err(io::Error::other)?;
        let endpoint = self.endpoint.moved_to(url).map_err(io::Error::other)?;
        let mut request = HttpRequest::new(method, &self.headers, body);
        request.is_repeatable = request.method == Method::GET;
        let HttpResponse { head, body, .. } = endpoint.send(&request).await.map_err(io::Error::other)?;
        let chunks = stream::try_unfold(body, async |mut body| {
            body.chunk().await.map(|chunk| chunk.map(|chunk| (chunk, body))).map_err(io::Error::other)
        });
        Ok(Response::from_parts(head, chunks.boxed()))
    }
}
