//! Carries rmcp's requests to an authorization server.
//!
//! The server names the addresses, so each one is checked: a server on the internet cannot send
//! rollcall to this machine or its network, nor have a credential travel unencrypted.

use std::{error::Error, iter, time::Duration};

use bytes::Bytes;
use http::{Method, Response, StatusCode, header};
use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientError, OAuthHttpClientFuture,
    OAuthHttpRedirectPolicy, OAuthHttpRequest,
};
use url::Url;

use crate::{
    report::redact::{clean, excerpt},
    upstream::dial::{Dialer, is_loopback},
};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const BODY_BYTES: usize = 1 << 20;
const REDIRECTS: usize = 5;

pub(super) struct Network {
    server: Url,
    to_server: Dialer,
    to_others: Dialer,
    policy: OAuthAddressPolicy,
    /// Why the last request got no answer. rmcp reports only that it failed.
    trouble: Mutex<Option<String>>,
}

impl Network {
    pub async fn around(server: &Url) -> Self {
        let to_server = Dialer::default();
        let mut policy = OAuthAddressPolicy::new(server);
        let wider = policy.allowing_private_addresses();
        // A server on a private network may have its authorization server there too.
        let addresses = to_server.resolve(server).await.unwrap_or_default();
        let is_private = |ip| wider.allows_resolved_ip(ip) && !policy.allows_resolved_ip(ip);
        if !addresses.is_empty() && addresses.iter().all(|address| is_private(address.ip())) {
            policy = wider;
        }
        let to_others = Dialer::only_to(move |ip| policy.allows_resolved_ip(ip));
        Self { server: server.clone(), to_server, to_others, policy, trouble: Mutex::default() }
    }

    /// Refuses an address that a password or token must not be sent to.
    pub fn check(&self, url: &Url) -> Result<(), String> {
        let is_local = url.scheme() == "http" && is_loopback(url) && is_loopback(&self.server);
        if url.origin() == self.server.origin() || is_local {
            Ok(())
        } else if url.scheme() != "https" {
            Err(clean(&format!("the server names {url}, which is not an https address")))
        } else if !self.policy.allows_url(url) {
            Err(clean(&format!("the server names {url}, which is outside its own network")))
        } else {
            Ok(())
        }
    }

    async fn fetch(&self, request: OAuthHttpRequest) -> Result<Response<Vec<u8>>, OAuthHttpClientError> {
        let follows = request.redirect_policy == OAuthHttpRedirectPolicy::Follow;
        let (head, body) = request.request.into_parts();
        let (mut url, body) = (Url::parse(&head.uri.to_string())?, Bytes::from(body));
        for _ in 0..=REDIRECTS {
            self.check(&url)?;
            let dialer = if url.origin() == self.server.origin() { &self.to_server } else { &self.to_others };
            let mut reply =
                dialer.send(head.method.clone(), &url, head.headers.clone(), body.clone()).await?;
            let keeps_method = head.method == Method::GET
                || [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT]
                    .contains(&reply.head.status);
            match reply.head.headers.get(header::LOCATION) {
                Some(next) if follows && keeps_method && reply.head.status.is_redirection() => {
                    url = url.join(next.to_str()?)?;
                }
                _ => {
                    // Discovery also asks the MCP endpoint, whose event stream would never end.
                    let kind = reply.head.headers.get(header::CONTENT_TYPE);
                    let is_stream =
                        kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
                    let body = if is_stream { Vec::new() } else { reply.body(BODY_BYTES).await?.into() };
                    return Ok(Response::from_parts(reply.head, body));
                }
            }
        }
        Err(format!("{url} redirects more than {REDIRECTS} times").into())
    }

    /// `error` with its causes, and with what the last request ran into.
    pub fn reason(&self, error: &AuthError) -> String {
        let causes = iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
        let mut reason = error.to_string();
        for cause in causes.chain(self.trouble.lock().take()) {
            if !reason.contains(&cause) {
                reason = format!("{reason}: {cause}");
            }
        }
        excerpt(&reason, 600)
    }
}

impl OAuthHttpClient for Network {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let late =
                format!("{} did not answer within {}s", request.request.uri(), REQUEST_TIMEOUT.as_secs());
            let answer =
                tokio::time::timeout(REQUEST_TIMEOUT, self.fetch(request)).await.unwrap_or(Err(late.into()));
            *self.trouble.lock() = answer.as_ref().err().map(ToString::to_string);
            answer
        })
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    /// Addresses are only judged here. A URL with an IP address needs no look-up, and none is dialed.
    async fn allows(server: &str, named: &str) -> bool {
        Network::around(&server.parse().unwrap()).await.check(&named.parse().unwrap()).is_ok()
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
        let network = Network::around(&"https://203.0.113.1/mcp".parse().unwrap()).await;
        let error = network.to_others.dial(&url).await.unwrap_err();
        assert!(error.to_string().contains("not allowed"), "{error}");
    }
}
