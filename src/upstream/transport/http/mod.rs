//! The two HTTP transports: Streamable HTTP, and the older HTTP+SSE.

mod own_stream;
mod refusal;
mod replies;
mod resumption;
mod shared_streams;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};

use self::replies::Replies;
use crate::{
    config::Remote,
    report::redact::MASK,
    tasks::Tasks,
    upstream::{
        Ask, Broken, Fault, HttpAnswer, Purpose,
        auth::Login,
        dial::{Dialer, Endpoint, HttpRequest, HttpResponse},
        limits::ReadLimits,
        pending::PendingRequests,
    },
    wire::{self, Message, Request, Revision, Rope},
};

/// Notifications and responses that may be on their way at once.
const MAX_DELIVERIES: usize = 1024;
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// Masking anything shorter would garble ordinary text.
const SHORTEST_SECRET: usize = 6;

/// A session with a server behind a URL.
pub struct Http {
    /// Where messages are posted: the URL, where it redirected to, or HTTP+SSE's endpoint.
    endpoint: Mutex<Arc<Endpoint>>,
    /// The entry's own.
    headers: HeaderMap,
    /// The names of those that are passed on from callers.
    forwarded: Vec<HeaderName>,
    login: Arc<Login>,
    /// For the login's requests.
    dialer: Dialer,
    revision: OnceLock<Revision>,
    session: OnceLock<HeaderValue>,
    /// Every POST after the handshake, but for its body.
    settled_post: OnceLock<HttpRequest>,
    sse: OnceLock<()>,
    deliveries: Arc<Semaphore>,
    pending: Arc<PendingRequests>,
    limits: ReadLimits,
    /// These read the shared streams, and deliver notifications and responses.
    tasks: Tasks,
}

impl Http {
    pub async fn connect(
        remote: &Remote,
        dialer: &Dialer,
        login: &Arc<Login>,
        pending: &Arc<PendingRequests>,
        limits: ReadLimits,
    ) -> Result<Arc<Self>, Fault> {
        let dialer = dialer.with_tls(&remote.tls);
        let endpoint = Endpoint::new(&dialer, remote.url.clone())?;
        endpoint.connect().await?;
        Ok(Arc::new(Self {
            endpoint: Mutex::new(endpoint),
            headers: remote.headers.clone(),
            forwarded: remote.forward_headers.clone(),
            login: login.clone(),
            dialer,
            revision: OnceLock::new(),
            session: OnceLock::new(),
            settled_post: OnceLock::new(),
            sse: OnceLock::new(),
            deliveries: Arc::new(Semaphore::new(MAX_DELIVERIES)),
            pending: pending.clone(),
            limits,
            tasks: Tasks::default(),
        }))
    }

    pub fn is_sse(&self) -> bool {
        self.sse.get().is_some()
    }

    /// Whether the server knows us from one request to the next, and so can forget us.
    pub fn is_in_session(&self) -> bool {
        self.is_sse() || self.session.get().is_some()
    }

    /// Notes the revision that the handshake settled on.
    pub fn settle(&self, revision: Revision) {
        self.revision.get_or_init(|| revision);
        // Headers that cannot be prepared are refused again, with the reason, for each request.
        if let Ok(post) = self.post(Rope::default(), Some(revision)).prepared() {
            self.settled_post.get_or_init(|| post);
        }
    }

    /// Posts a request once the stream is polled, and gives what comes for it in the answer.
    /// The stream is empty if the answer will come on the HTTP+SSE stream.
    pub fn request(self: &Arc<Self>, ask: Ask) -> BoxStream<'static, Result<Message, Broken>> {
        own_stream::open(self.clone(), ask)
    }

    /// Posts a notification or a response. A server that dislikes it is tolerated; one that is gone is not.
    pub async fn deliver(&self, text: Rope) -> Result<(), Fault> {
        match self
            .send(self.as_the_user(self.post(text, self.revision())))
            .await
            .map_err(|broken| broken.fault)
        {
            Ok(HttpResponse { head, body, .. }) => {
                if !matches!(head.status, StatusCode::ACCEPTED | StatusCode::NO_CONTENT) && !self.is_sse() {
                    self.pending.warn(format!("answered a notification with {}, not 202", head.status));
                }
                body.discard();
            }
            Err(Fault::Status(answer)) => {
                self.pending.warn(format!("answered a notification with {}", answer.status))
            }
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    /// [`deliver`](Self::deliver), in the background. False if too many are on their way already.
    pub fn deliver_later(self: &Arc<Self>, text: Rope) -> bool {
        let Ok(permit) = self.deliveries.clone().try_acquire_owned() else { return false };
        let http = self.clone();
        self.tasks.spawn(async move {
            let delivered = timeout(DELIVERY_TIMEOUT, http.deliver(text)).await;
            if !matches!(delivered, Ok(Ok(()))) {
                tracing::debug!("a message was not delivered: {delivered:?}");
            }
            drop(permit);
        });
        true
    }

    /// Ends the session, so that the server can free it.
    pub async fn close(&self, grace: Duration) {
        if self.session.get().is_some() {
            let request = HttpRequest::new(Method::DELETE, &self.headers, Rope::default());
            let mut request = self.as_the_user(self.in_session(request, self.revision()));
            if let Ok(Err(broken)) = timeout(grace, self.attempt(&mut request)).await {
                tracing::debug!("a session was not ended: {:?}", broken.fault);
            }
        }
        self.tasks.end().await;
    }

    pub fn abort(&self) {
        self.tasks.abort();
    }

    fn revision(&self) -> Option<Revision> {
        self.revision.get().copied()
    }

    /// `request` with the headers of every request in the session.
    fn in_session(&self, mut request: HttpRequest, revision: Option<Revision>) -> HttpRequest {
        let version = revision.map(|revision| HeaderValue::from_static(revision.as_str()));
        request.headers.extend(version.map(|version| (wire::header::VERSION.clone(), version)));
        request.headers.extend(self.session.get().map(|id| (wire::header::SESSION.clone(), id.clone())));
        request.with(header::ACCEPT, wire::header::JSON_OR_EVENTS)
    }

    fn as_the_user(&self, mut request: HttpRequest) -> HttpRequest {
        request.headers.append(&mut self.login.forwarded());
        request
    }

    fn post(&self, message: Rope, revision: Option<Revision>) -> HttpRequest {
        let Some(settled) = self.settled_post.get() else {
            return self.in_session(HttpRequest::json(&self.headers, message), revision);
        };
        let mut request = settled.clone();
        request.body = message;
        request
    }

    fn post_of(&self, mut ask: Ask) -> HttpRequest {
        let mut request = self.post(Request::encode(ask.id, &ask.method, &ask.params), ask.revision);
        // A call brings the headers of its own request.
        if !matches!(ask.purpose, Purpose::Call { .. }) {
            request = self.as_the_user(request);
        }
        request.is_repeatable = !matches!(ask.method, wire::Method::CallTool | wire::Method::Other(_));
        request.headers.append(&mut ask.headers);
        if ask.is_stateless() {
            let method = match &ask.method {
                wire::Method::Other(name) => wire::header::encode(name),
                known => HeaderValue::from_static(known.label()),
            };
            request.headers.push((wire::header::METHOD.clone(), method));
            if let Some(subject) = ask.method.subject().and_then(|key| ask.params.str(key)) {
                request.headers.push((wire::header::NAME.clone(), wire::header::encode(&subject)));
            }
        }
        request
    }

    /// Opens an event stream, or resumes the one whose last event was `after`.
    async fn get(&self, after: Option<HeaderValue>) -> Result<Replies, Fault> {
        let request = HttpRequest::new(Method::GET, &self.headers, Rope::default());
        let mut request = self.as_the_user(self.in_session(request, self.revision()));
        request.headers.push((header::ACCEPT, HeaderValue::from_static(wire::header::EVENT_STREAM)));
        request.headers.extend(after.map(|id| (HeaderName::from_static("last-event-id"), id)));
        let response = self.send(request).await.map_err(|broken| broken.fault)?;
        Ok(Replies::new(Method::GET, response, &self.pending, &self.limits))
    }

    /// Sends a request. If it is refused, finds out what that shows, and tries a new token once.
    async fn send(&self, mut request: HttpRequest) -> Result<HttpResponse, Broken> {
        match self.attempt(&mut request).await {
            Err(Broken { fault: Fault::Status(answer), .. }) => {
                Box::pin(refusal::handle(self, request, answer)).await
            }
            decided => decided,
        }
    }

    /// A refusal may quote a caller's header, and becomes evidence. Such values are masked here and are not
    /// registered as secrets, or a caller could have any word masked in every log.
    fn masked(&self, body: Bytes, request: &HttpRequest) -> Bytes {
        let values = request.headers.iter().filter(|(name, _)| self.forwarded.contains(name));
        let secrets = values.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
        secrets
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .fold(body, |body, secret| String::from_utf8_lossy(&body).replace(secret, MASK).into())
    }

    /// Sends a request with the login's token. Any status but a success is a fault.
    async fn attempt(&self, request: &mut HttpRequest) -> Result<HttpResponse, Broken> {
        let token = self.login.authorization(&self.dialer).await;
        let token = token.map_err(|error| Broken::unsent(Fault::Login(error)))?;
        request.headers.extend(token.clone().map(|token| (header::AUTHORIZATION, token)));
        let endpoint = self.endpoint.lock().clone();
        let mut response = endpoint.send(request).await?;
        let status = response.head.status;
        if status.is_success() {
            if request.method == Method::POST && !Arc::ptr_eq(&endpoint, &response.endpoint) {
                *self.endpoint.lock() = response.endpoint.clone();
            }
            return Ok(response);
        }
        let body = self.masked(Box::pin(response.body.start()).await, request);
        let answer = HttpAnswer::of(request.method.clone(), &response, body, token);
        Err(match status {
            // The other redirects also follow a POST that was carried out.
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => {
                Broken::unsent(Fault::Redirect(answer))
            }
            _ if status.is_redirection() => Broken::sent(Fault::Redirect(answer)),
            _ => Broken::sent(Fault::Status(answer)),
        })
    }
}
