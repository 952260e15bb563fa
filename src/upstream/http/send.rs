//! One HTTP request, from its headers to a successful answer or the fault that stands for any other.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};

use super::{Http, body::Body, endpoint::Endpoint};
use crate::{
    upstream::{Broken, Fault, HttpAnswer},
    wire::{self, Revision, Rope},
};

const MAX_REDIRECTS: usize = 3;
const SESSION_GONE: [&str; 5] = [
    "session not found",
    "valid session",
    "unknown session",
    "session expired",
    "session has been terminated",
];

/// An HTTP request, kept whole so that it can be sent again.
pub(super) struct Outgoing {
    pub method: Method,
    pub body: Rope,
    pub revision: Option<Revision>,
    pub headers: Vec<(http::HeaderName, HeaderValue)>,
    /// Running it twice does no harm.
    pub repeatable: bool,
}

/// The head of a successful answer, and its body to come.
pub(super) struct Answer {
    pub request: (Method, Arc<Endpoint>),
    pub head: http::response::Parts,
    pub body: Body,
}

impl Outgoing {
    pub fn new(method: Method, body: Rope, revision: Option<Revision>) -> Self {
        Self { method, body, revision, headers: Vec::new(), repeatable: true }
    }
}

impl Http {
    /// Sends a request, through redirects within the origin and one renewal of the token.
    pub(super) async fn send(&self, outgoing: &Outgoing) -> Result<Answer, Broken> {
        let mut endpoint = self.endpoint.lock().clone();
        let (mut redirects, mut renewed) = (0, false);
        loop {
            let token =
                self.login.authorization().await.map_err(|reason| Broken::unsent(Fault::Login(reason)))?;
            let build = || (self.headers_for(outgoing, token.as_ref()), outgoing.body.clone());
            let (response, lease) =
                self.pool.send(&outgoing.method, &endpoint, outgoing.repeatable, build).await?;
            let (head, body) = response.into_parts();
            let body = Body::new(body, &head.headers, lease);
            let answer = Answer { request: (outgoing.method.clone(), endpoint.clone()), head, body };
            if answer.head.status.is_success() {
                if redirects > 0 && outgoing.method == Method::POST {
                    *self.endpoint.lock() = endpoint;
                }
                return Ok(answer);
            }
            let refusal = Box::pin(self.record(answer, token)).await;
            match refusal.status {
                status if status.is_redirection() => {
                    let next = endpoint.follow(&refusal).filter(|_| redirects < MAX_REDIRECTS);
                    // These two also follow a POST that was carried out.
                    let may_have_run = matches!(status, StatusCode::FOUND | StatusCode::SEE_OTHER);
                    endpoint =
                        Arc::new(next.ok_or(Broken { fault: Fault::Redirect(refusal), may_have_run })?);
                    redirects += 1;
                }
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if !renewed => {
                    renewed = true;
                    match Box::pin(self.login.rejected(&refusal)).await {
                        Ok(true) => {}
                        Ok(false) => return Err(Broken::unsent(Fault::Status(refusal))),
                        Err(reason) => return Err(Broken::unsent(Fault::Login(reason))),
                    }
                }
                _ if self.lost_session(&refusal) => return Err(Broken::unsent(Fault::SessionLost(refusal))),
                status => {
                    return Err(Broken {
                        fault: Fault::Status(refusal),
                        may_have_run: !status.is_client_error(),
                    });
                }
            }
        }
    }

    pub(super) fn common_headers(&self, revision: Option<Revision>) -> HeaderMap {
        let mut headers = self.headers.clone();
        if let Some(revision) = revision {
            headers.insert(&wire::header::VERSION, HeaderValue::from_static(revision.as_str()));
        }
        if let Some(session) = self.session.get() {
            headers.insert(&wire::header::SESSION, session.clone());
        }
        headers
    }

    fn headers_for(&self, outgoing: &Outgoing, token: Option<&HeaderValue>) -> HeaderMap {
        let mut headers =
            self.settled_headers.get().cloned().unwrap_or_else(|| self.common_headers(outgoing.revision));
        for (name, value) in &outgoing.headers {
            headers.insert(name, value.clone());
        }
        if let Some(token) = token {
            headers.insert(header::AUTHORIZATION, token.clone());
        }
        if outgoing.method != Method::POST {
            headers.remove(header::CONTENT_TYPE);
        }
        headers
    }

    async fn record(&self, mut answer: Answer, authorization: Option<HeaderValue>) -> Arc<HttpAnswer> {
        let body = answer.body.start(&self.pool).await;
        self.describe(&answer, body, authorization)
    }

    pub(super) fn describe(
        &self,
        answer: &Answer,
        body: Bytes,
        authorization: Option<HeaderValue>,
    ) -> Arc<HttpAnswer> {
        Arc::new(HttpAnswer {
            method: answer.request.0.clone(),
            url: answer.request.1.url.clone(),
            authorization,
            status: answer.head.status,
            headers: answer.head.headers.clone(),
            body,
        })
    }

    /// The specification says 404, and servers built on the TypeScript SDK's examples say 400. Since a
    /// call is sent again on this verdict, an error that a handler may have given must say so in words.
    fn lost_session(&self, answer: &HttpAnswer) -> bool {
        let is_for_the_request =
            answer.rpc_error().is_some_and(|(id, _)| id.is_some_and(|id| id.minted().is_some()));
        let body = String::from_utf8_lossy(&answer.body).to_lowercase();
        let says_so = || SESSION_GONE.iter().any(|words| body.contains(words));
        (self.has_session() || self.is_sse())
            && match answer.status {
                StatusCode::NOT_FOUND => !is_for_the_request || says_so(),
                StatusCode::BAD_REQUEST => {
                    if is_for_the_request {
                        says_so()
                    } else {
                        body.contains("session")
                    }
                }
                _ => false,
            }
    }
}
