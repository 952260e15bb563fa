//! Carries rmcp's requests to an authorization server.
//!
//! The server names the addresses, so each one is checked: a server on the internet cannot send
//! rollcall to this machine or its network, nor have a credential travel unencrypted.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Response, StatusCode, header};
use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthorizationMetadata, OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture,
    OAuthHttpRedirectPolicy, OAuthHttpRequest,
};
use url::{Origin, Url};

use super::quirks;
use crate::{
    config::{OAuthResource, Remote},
    report::redact::{clean, excerpt},
    upstream::{
        LoginError,
        dial::{DialError, Dialer, Endpoint, HttpError, HttpRequest, Obstacle, is_loopback},
    },
    wire,
};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// The way round the rules on where an authorization server may be, and on what its metadata must say.
pub(super) const NAME_THE_METADATA: &str =
    "if you trust it, give the address of its metadata as \"authServerMetadataUrl\" in \"oauth\"";
const BODY_BYTES: usize = 1 << 20;

pub(super) struct Network {
    is_server_local: bool,
    /// The origins that the user has named: the server's, and that of `authServerMetadataUrl`.
    named: Vec<Origin>,
    dialer: Dialer,
    policy: OAuthAddressPolicy,
    resource: OAuthResource,
    /// What kept a request from a proper answer. rmcp reports only that it failed.
    trouble: Mutex<Option<LoginError>>,
}

impl Network {
    pub async fn around(remote: &Remote, dialer: &Dialer) -> Self {
        let server = &remote.url;
        let mut policy = OAuthAddressPolicy::new(server);
        let wider = policy.allowing_private_addresses();
        // A server on a private network may have its authorization server there too.
        let addresses = dialer.resolve(server).await.unwrap_or_default();
        let is_private = |ip| wider.allows_resolved_ip(ip) && !policy.allows_resolved_ip(ip);
        if !addresses.is_empty() && addresses.iter().all(|address| is_private(address.ip())) {
            policy = wider;
        }
        let named: Vec<_> = remote.oauth.metadata_url.iter().chain([server]).map(Url::origin).collect();
        let exempt = named.clone();
        Self {
            is_server_local: is_loopback(server),
            named,
            dialer: dialer
                .only_to(move |url, ip| exempt.contains(&url.origin()) || policy.allows_resolved_ip(ip)),
            policy,
            resource: remote.oauth.resource.clone(),
            trouble: Mutex::default(),
        }
    }

    /// Refuses an address that a password or token must not be sent to.
    pub fn check(&self, url: &Url) -> Result<(), String> {
        let is_local = url.scheme() == "http" && is_loopback(url) && self.is_server_local;
        let fault = if self.named.contains(&url.origin()) || is_local {
            return Ok(());
        } else if url.scheme() != "https" {
            "not an https address"
        } else if !self.policy.allows_url(url) {
            "outside its own network"
        } else {
            return Ok(());
        };
        Err(clean(&format!("the server names {url}, which is {fault}; {NAME_THE_METADATA}")))
    }

    /// The metadata at an address that the user has named.
    pub async fn metadata_at(&self, url: &Url) -> Result<AuthorizationMetadata, LoginError> {
        self.trouble.lock().take();
        let answer =
            self.fetch(url, HttpRequest::new(Method::GET, &HeaderMap::new(), Bytes::new()), true).await?;
        let unusable =
            |why: String| self.error(clean(&format!("\"authServerMetadataUrl\" names {url}, which {why}")));
        match answer.status() {
            StatusCode::OK => serde_json::from_slice(answer.body())
                .map_err(|error| unusable(format!("is no authorization server's metadata: {error}"))),
            status => Err(unusable(format!("answered {status}"))),
        }
    }

    /// The error of a step that failed for `reason`, unless a request on the way to it shows a better one.
    pub fn error(&self, reason: String) -> LoginError {
        self.trouble.lock().take().unwrap_or(LoginError::Refused(reason))
    }

    /// Makes a request, and notes any trouble that it meets.
    pub async fn fetch(
        &self,
        url: &Url,
        request: HttpRequest,
        follows: bool,
    ) -> Result<Response<Vec<u8>>, LoginError> {
        let unavailable = |what: String, status| LoginError::Unavailable {
            reason: excerpt(&format!("{} {url} {what}", request.method), 400),
            status,
        };
        let answer = match tokio::time::timeout(REQUEST_TIMEOUT, self.send(url, &request, follows)).await {
            Ok(Ok(checked)) => checked.map_err(LoginError::Refused),
            Ok(Err(HttpError::Dial(error @ DialError { obstacle: Obstacle::NotAllowed, .. }))) => {
                Err(LoginError::Refused(format!("the server names {error}; {NAME_THE_METADATA}")))
            }
            Ok(Err(error)) => Err(unavailable(format!("failed: {error}"), None)),
            Err(_) => Err(unavailable(format!("got no answer within {}s", REQUEST_TIMEOUT.as_secs()), None)),
        };
        let mut trouble = self.trouble.lock();
        match answer.as_ref().map(Response::status) {
            Err(error) => *trouble = Some(error.clone()),
            Ok(status) if matches!(status.as_u16(), 408 | 429 | 500 | 502..) => {
                *trouble = Some(unavailable(format!("answered {status}"), Some(status)));
            }
            // Discovery tries several addresses, and one that works makes up for those before.
            Ok(status)
                if status.is_success()
                    || request.method == Method::POST && status != StatusCode::NOT_FOUND =>
            {
                *trouble = None;
            }
            Ok(_) => {}
        }
        answer
    }

    /// The inner error is that of an address which must not be asked.
    async fn send(
        &self,
        url: &Url,
        request: &HttpRequest,
        follows: bool,
    ) -> Result<Result<Response<Vec<u8>>, String>, HttpError> {
        if let Err(refusal) = self.check(url) {
            return Ok(Err(refusal));
        }
        let endpoint = Endpoint::new(&self.dialer, url.clone())?;
        let mut response =
            endpoint.send_following(request, |_, next| follows && self.check(next).is_ok()).await?;
        if let Some(Err(refusal)) = response.location().filter(|_| follows).map(|next| self.check(&next)) {
            return Ok(Err(refusal));
        }
        // Discovery also asks the MCP endpoint, whose event stream would never end.
        let kind = response.head.headers.get(header::CONTENT_TYPE);
        let is_stream =
            kind.is_some_and(|kind| kind.as_bytes().starts_with(wire::header::EVENT_STREAM.as_bytes()));
        let body = if is_stream { Vec::new() } else { response.body.whole(BODY_BYTES).await?.into() };
        Ok(Ok(Response::from_parts(response.head, body)))
    }
}

impl OAuthHttpClient for Network {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let follows = request.redirect_policy == OAuthHttpRedirectPolicy::Follow;
            let (head, mut body) = request.request.into_parts();
            let kind = head.headers.get(header::CONTENT_TYPE);
            let asks_for_a_token = kind.is_some_and(|kind| kind == "application/x-www-form-urlencoded");
            if asks_for_a_token {
                body = quirks::with_resource(&body, &self.resource).into_bytes();
            }
            let mut request = HttpRequest::new(head.method, &head.headers, Bytes::from(body));
            // A code or a refresh token works once.
            request.is_repeatable = request.method == Method::GET;
            let mut answer = self.fetch(&Url::parse(&head.uri.to_string())?, request, follows).await?;
            if asks_for_a_token {
                quirks::mend_token_response(&mut answer);
            }
            Ok(answer)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::config::{ServerConfig, Target};

    async fn around(server: &str) -> Network {
        let Ok(Target::Remote(remote)) = ServerConfig::url("a", server, [("", ""); 0]).target else {
            panic!()
        };
        Network::around(&remote, &Dialer::default()).await
    }

    /// Addresses are only judged here. A URL with an IP address needs no look-up, and none is dialed.
    async fn allows(server: &str, named: &str) -> bool {
        around(server).await.check(&named.parse().unwrap()).is_ok()
    }

    #[tokio::test]
    async fn a_server_cannot_name_a_network_nearer_than_its_own() {
        let (public, private, local) =
            ("https://203.0.113.1/mcp", "https://10.0.0.1/mcp", "http://127.0.0.1:1/mcp");
        assert!(allows(public, "https://login.example.test/").await);
        assert!(!allows(public, "http://login.example.test/").await);
        assert!(!allows(public, private).await && !allows(public, local).await);
        assert!(allows(private, "https://10.0.0.2/").await && !allows(private, "https://127.0.0.1/").await);
        assert!(allows(local, "http://localhost:2/").await);
    }

    #[tokio::test]
    async fn a_name_that_leads_to_this_machine_is_not_dialed_for_a_public_server() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://localhost:{}/", listener.local_addr().unwrap().port()).parse().unwrap();
        let network = around("https://203.0.113.1/mcp").await;
        let error = network.dialer.dial(&url).await.unwrap_err();
        assert!(error.to_string().contains("not allowed"), "{error}");
    }
}
