//! A URL that requests are sent to, and the redirects that lead on from it.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header, response::Parts};
use http_body_util::Full;
use url::{Position, Url};

use super::{
    HttpError, ResponseBody,
    cookies::Cookies,
    pool::{Pool, PooledConnection},
};
use crate::{
    report::redact::excerpt,
    upstream::dial::{Dialer, USER_AGENT},
    wire::{self, Rope},
};

const MAX_REDIRECTS: usize = 5;
/// With those that hyper adds. Growing a map costs more than filling it.
const USUAL_HEADERS: usize = 12;

/// A URL, with the kept connections to its origin and the cookies that it has set.
pub struct Endpoint {
    url: Url,
    host: HeaderValue,
    path: Uri,
    /// What a forward proxy or an HTTP/2 server is asked for.
    absolute: Uri,
    pool: Arc<Pool>,
    cookies: Arc<Cookies>,
}

/// A request, kept whole so that it can be sent again.
#[derive(Clone, Debug)]
pub struct HttpRequest {
    /// The method.
    pub method: Method,
    /// Those that [`prepared`](Self::prepared) has put in a map already.
    prepared: Option<Arc<HeaderMap>>,
    /// The other headers. Of two with one name, the later counts.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// The body.
    pub body: Rope,
    /// Whether it may be sent again when the connection broke after it had left. True unless changed.
    pub is_repeatable: bool,
}

/// The head of an answer, and its body to come.
pub struct HttpResponse {
    /// Where it came from, after redirects.
    pub endpoint: Arc<Endpoint>,
    /// The status and the headers.
    pub head: Parts,
    /// The body.
    pub body: ResponseBody,
}

impl HttpRequest {
    /// A request that does no harm if it arrives twice.
    pub fn new(method: Method, headers: &HeaderMap, body: impl Into<Rope>) -> Self {
        let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        Self { method, prepared: None, headers, body: body.into(), is_repeatable: true }
    }

    /// A POST of JSON.
    pub fn json(headers: &HeaderMap, body: impl Into<Rope>) -> Self {
        Self::new(Method::POST, headers, body)
            .with(header::CONTENT_TYPE, HeaderValue::from_static(wire::header::JSON))
    }

    /// Sets a header.
    pub fn with(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    /// This request as a pattern for many. Its clones share its headers.
    pub fn prepared(self) -> Result<Self, HttpError> {
        Ok(Self { prepared: Some(Arc::new(self.header_map()?)), headers: Vec::new(), ..self })
    }

    /// All its headers. `Host` comes first, and is empty unless the request has its own.
    fn header_map(&self) -> Result<HeaderMap, HttpError> {
        let mut headers = HeaderMap::with_capacity(USUAL_HEADERS);
        match &self.prepared {
            Some(prepared) => {
                headers.extend(prepared.iter().map(|(name, value)| (name.clone(), value.clone())))
            }
            None => headers.extend([
                (header::HOST, HeaderValue::from_static("")),
                (header::USER_AGENT, HeaderValue::from_static(USER_AGENT)),
            ]),
        }
        for (name, value) in &self.headers {
            headers.try_insert(name, value.clone()).map_err(too_many_headers)?;
        }
        Ok(headers)
    }
}

impl HttpResponse {
    /// Where a redirect points.
    pub fn location(&self) -> Option<Url> {
        let location =
            self.head.headers.get(header::LOCATION).filter(|_| self.head.status.is_redirection())?;
        self.endpoint.url.join(location.to_str().ok()?).ok()
    }
}

impl Endpoint {
    /// Dials nothing yet.
    pub fn new(dialer: &Dialer, url: Url) -> Result<Arc<Self>, HttpError> {
        Self::with_parts(Arc::new(Pool::new(dialer.clone(), url.clone())), Arc::default(), url)
    }

    fn with_parts(pool: Arc<Pool>, cookies: Arc<Cookies>, url: Url) -> Result<Arc<Self>, HttpError> {
        let unsendable = |error: &dyn std::error::Error| HttpError::Unsendable(format!("its URL: {error}"));
        let (host, path) = (
            &url[Position::BeforeHost..Position::AfterPort],
            &url[Position::BeforePath..Position::AfterQuery],
        );
        Ok(Arc::new(Self {
            host: host.parse().map_err(|error| unsendable(&error))?,
            path: path.parse().map_err(|error| unsendable(&error))?,
            absolute: format!("{}://{host}{path}", url.scheme())
                .parse()
                .map_err(|error| unsendable(&error))?,
            url,
            pool,
            cookies,
        }))
    }

    /// The URL.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The endpoint at `url`, with the same cookies, and the same connections if the origin is the same.
    pub fn moved_to(&self, url: Url) -> Result<Arc<Self>, HttpError> {
        let pool = match url.origin() == self.url.origin() {
            true => self.pool.clone(),
            false => Arc::new(Pool::new(self.pool.dialer.clone(), url.clone())),
        };
        Self::with_parts(pool, self.cookies.clone(), url)
    }

    /// Whether `url` is the same server, so that it may be sent this one's credentials: it has the same
    /// origin, or is the same host behind TLS.
    pub fn is_same_server(&self, url: &Url) -> bool {
        let is_upgrade =
            (self.url.scheme(), url.scheme()) == ("http", "https") && url.host() == self.url.host();
        is_upgrade || url.origin() == self.url.origin()
    }

    /// Opens the connection for the first request. The caller sets the deadline.
    pub async fn connect(&self) -> Result<(), HttpError> {
        self.pool.connect().await
    }

    /// Sends `request`, and follows redirects that stay on the same server. The caller sets the deadline.
    pub fn send(
        self: &Arc<Self>,
        request: &HttpRequest,
    ) -> impl Future<Output = Result<HttpResponse, HttpError>> {
        self.send_following(request, Self::is_same_server)
    }

    /// Sends `request`, and follows the redirects that keep its method and body and that `may_follow`
    /// allows. Any other redirect is the answer.
    pub async fn send_following(
        self: &Arc<Self>,
        request: &HttpRequest,
        may_follow: impl Fn(&Self, &Url) -> bool,
    ) -> Result<HttpResponse, HttpError> {
        let (mut endpoint, mut redirects) = (self.clone(), 0);
        loop {
            let build = |connection: &PooledConnection| endpoint.build(request, connection);
            let (response, connection) = endpoint.pool.send(build, request.is_repeatable).await?;
            let (head, body) = response.into_parts();
            endpoint.cookies.take_from(&head.headers, &endpoint.url);
            let body = ResponseBody::new(body, &head.headers, connection, endpoint.pool.clone());
            let response = HttpResponse { endpoint, head, body };

            let keeps_request = request.method == Method::GET
                || matches!(
                    response.head.status,
                    StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
                );
            if keeps_request
                && redirects < MAX_REDIRECTS
                && let Some(next) = response.location().filter(|next| may_follow(&response.endpoint, next))
            {
                (endpoint, redirects) = (response.endpoint.moved_to(next)?, redirects + 1);
                response.body.discard();
            } else {
                return Ok(response);
            }
        }
    }

    /// Posts JSON, and gives the body of a successful answer, of at most `limit` bytes.
    pub async fn post_json(
        self: &Arc<Self>,
        headers: &HeaderMap,
        body: Bytes,
        limit: usize,
    ) -> Result<Bytes, HttpError> {
        let HttpResponse { head, mut body, .. } = self.send(&HttpRequest::json(headers, body)).await?;
        if head.status.is_success() {
            return body.whole(limit).await;
        }
        let excerpt = excerpt(&String::from_utf8_lossy(&body.start().await), 200);
        Err(HttpError::Status { status: head.status, excerpt })
    }

    fn build(
        &self,
        request: &HttpRequest,
        connection: &PooledConnection,
    ) -> Result<Request<Full<Rope>>, HttpError> {
        let mut headers = request.header_map()?;
        if let Some(host) = headers.get_mut(header::HOST).filter(|host| host.is_empty()) {
            *host = self.host.clone();
        }
        if let Some(credentials) = connection.proxy.as_ref().and_then(|proxy| proxy.authorization.clone()) {
            headers.try_insert(header::PROXY_AUTHORIZATION, credentials).map_err(too_many_headers)?;
        }
        self.cookies.add_to(&mut headers, &self.url);

        let mut built = Request::new(Full::new(request.body.clone()));
        *built.uri_mut() = match &connection.proxy {
            // HTTP/2 names the host in the target alone.
            _ if connection.is_http2() => self.absolute_at(headers.remove(header::HOST))?,
            Some(_) => self.absolute.clone(),
            None => self.path.clone(),
        };
        *built.method_mut() = request.method.clone();
        *built.headers_mut() = headers;
        Ok(built)
    }

    /// The whole URL, with the host that the request's own `Host` header names.
    fn absolute_at(&self, host: Option<HeaderValue>) -> Result<Uri, HttpError> {
        let Some(host) = host.filter(|host| *host != self.host) else { return Ok(self.absolute.clone()) };
        let named = Uri::builder().scheme(self.url.scheme()).authority(host.as_bytes());
        let uri = named.path_and_query(self.path.to_string()).build();
        uri.map_err(|error| HttpError::Unsendable(format!("its Host header: {error}")))
    }
}

fn too_many_headers(_: header::MaxSizeReached) -> HttpError {
    HttpError::Unsendable("it has too many headers".into())
}
