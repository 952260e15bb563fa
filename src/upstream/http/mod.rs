//! The two HTTP transports: Streamable HTTP, and the older HTTP+SSE.

mod body;
mod endpoint;
mod pool;
mod replies;
mod streams;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, header};
use hyper::body::Incoming;
pub(super) use replies::Replies;
use tokio::{sync::Semaphore, time::timeout};

use self::{body::Body, endpoint::Endpoint, pool::Pool};
use super::{Ask, Broken, Fault, HttpAnswer, auth::Login, dial::Dialer, switchboard::Switchboard};
use crate::{
    config::Remote,
    wire::{self, Id, Object, Revision, Rope},
};

const MAX_REDIRECTS: usize = 3;
/// Notifications and responses that may be on their way at once.
const MAX_DELIVERIES: usize = 1024;
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
const USER_AGENT: HeaderValue = HeaderValue::from_static(super::dial::USER_AGENT);
const ACCEPT_EITHER: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");

/// A session with a server behind a URL.
pub(super) struct Http {
    pool: Pool,
    /// Where messages are posted: the URL, where it redirected to, or HTTP+SSE's endpoint.
    endpoint: parking_lot::Mutex<Arc<Endpoint>>,
    headers: HeaderMap,
    login: Arc<Login>,
    session: OnceLock<HeaderValue>,
    sse: OnceLock<()>,
    deliveries: Arc<Semaphore>,
    board: Arc<Switchboard>,
    limit: usize,
}

/// What a POST led to.
pub(super) enum Posted {
    /// The answer will come on the HTTP+SSE stream.
    Accepted,
    Replies(Box<Replies>),
    /// An error status whose body is this request's JSON-RPC error.
    Refused(Box<Object>),
}

/// An HTTP request, kept whole so that it can be sent again.
struct Outgoing {
    method: Method,
    body: Rope,
    revision: Option<Revision>,
    headers: Vec<(http::HeaderName, HeaderValue)>,
    /// Running it twice does no harm.
    repeatable: bool,
}

/// The head of a successful answer, and its body to come.
struct Answer {
    request: (Method, Arc<Endpoint>),
    head: http::response::Parts,
    body: Body,
}

impl Outgoing {
    fn new(method: Method, body: Rope, revision: Option<Revision>) -> Self {
        Self { method, body, revision, headers: Vec::new(), repeatable: true }
    }
}

impl Http {
    pub async fn connect(
        remote: &Remote,
        dialer: &Dialer,
        login: &Arc<Login>,
        board: &Arc<Switchboard>,
        limit: usize,
    ) -> Result<Arc<Self>, Fault> {
        let endpoint = Endpoint::new(remote.url.clone())?;
        let mut headers =
            HeaderMap::from_iter([(header::HOST, endpoint.host()), (header::USER_AGENT, USER_AGENT)]);
        headers.extend(remote.headers.clone());
        headers.insert(header::ACCEPT, ACCEPT_EITHER);
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(wire::header::JSON));
        Ok(Arc::new(Self {
            pool: Pool::connect(dialer.clone(), remote.url.clone()).await?,
            endpoint: parking_lot::Mutex::new(Arc::new(endpoint)),
            headers,
            login: login.clone(),
            session: OnceLock::new(),
            sse: OnceLock::new(),
            deliveries: Arc::new(Semaphore::new(MAX_DELIVERIES)),
            board: board.clone(),
            limit,
        }))
    }

    pub fn is_sse(&self) -> bool {
        self.sse.get().is_some()
    }

    pub fn has_session(&self) -> bool {
        self.session.get().is_some()
    }

    /// Posts a request.
    pub fn request(
        self: &Arc<Self>,
        ask: Ask,
        text: Rope,
    ) -> impl Future<Output = Result<Posted, Broken>> + use<> {
        let Ask { id, method, params, revision, mut headers, .. } = ask;
        if revision.is_some_and(Revision::is_stateless) {
            let name = match &method {
                wire::Method::Other(name) => wire::header::encode(name),
                known => HeaderValue::from_static(known.label()),
            };
            headers.push((wire::header::METHOD.clone(), name));
            let subject = method.subject().and_then(|key| params.str(key));
            headers
                .extend(subject.map(|subject| (wire::header::NAME.clone(), wire::header::encode(&subject))));
        }
        let repeatable = !matches!(method, wire::Method::CallTool | wire::Method::Other(_));
        let opens_session = method == wire::Method::Initialize;
        let outgoing = Outgoing { method: Method::POST, body: text, revision, headers, repeatable };
        let http = self.clone();
        async move {
            let answer = match http.send(&outgoing).await {
                Ok(answer) => answer,
                Err(broken) => return refusal_of(id, &broken.fault).map(Posted::Refused).ok_or(broken),
            };
            if http.is_sse() {
                answer.body.discard(&http);
                return Ok(Posted::Accepted);
            }
            if opens_session && let Some(session) = answer.head.headers.get(&wire::header::SESSION) {
                http.session.get_or_init(|| session.clone());
            }
            Ok(Posted::Replies(Box::new(Replies::new(http, answer))))
        }
    }

    /// Posts a notification or a response. A server that dislikes it is tolerated; one that is gone is not.
    pub async fn deliver(self: &Arc<Self>, text: Rope, revision: Option<Revision>) -> Result<(), Fault> {
        match self.send(&Outgoing::new(Method::POST, text, revision)).await.map_err(|broken| broken.fault) {
            Ok(answer) => {
                if !matches!(answer.head.status, StatusCode::ACCEPTED | StatusCode::NO_CONTENT)
                    && !self.is_sse()
                {
                    self.board.warn(format!("answered a notification with {}, not 202", answer.head.status));
                }
                answer.body.discard(self);
            }
            Err(Fault::Status(answer)) => {
                self.board.warn(format!("answered a notification with {}", answer.status))
            }
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    pub fn deliver_later(self: &Arc<Self>, text: Rope, revision: Option<Revision>) {
        let Ok(permit) = self.deliveries.clone().try_acquire_owned() else {
            return self.board.warn("does not take notifications and responses; some were dropped".into());
        };
        let http = self.clone();
        self.pool.tasks.spawn(async move {
            let delivered = timeout(DELIVERY_TIMEOUT, http.deliver(text, revision)).await;
            if !matches!(delivered, Ok(Ok(()))) {
                tracing::debug!("a message was not delivered: {delivered:?}");
            }
            drop(permit);
        });
    }

    /// Ends the session, so that the server can free it.
    pub async fn close(&self, revision: Option<Revision>, grace: Duration) {
        if self.has_session() {
            let ended =
                timeout(grace, self.send(&Outgoing::new(Method::DELETE, Rope::default(), revision))).await;
            if let Ok(Err(broken)) = ended {
                tracing::debug!("a session was not ended: {:?}", broken.fault);
            }
        }
        self.pool.tasks.end().await;
    }

    pub fn abort(&self) {
        self.pool.tasks.abort();
    }

    /// Sends a request, through redirects within the origin and one renewal of the token.
    async fn send(&self, outgoing: &Outgoing) -> Result<Answer, Broken> {
        let mut endpoint = self.endpoint.lock().clone();
        let (mut redirects, mut renewed) = (0, false);
        loop {
            let token =
                self.login.authorization().await.map_err(|reason| Broken::unsent(Fault::Login(reason)))?;
            let build = || (self.headers_for(outgoing, token.as_ref()), outgoing.body.clone());
            let (response, lease) =
                self.pool.send(&outgoing.method, &endpoint, outgoing.repeatable, build).await?;
            let (head, body) = Response::<Incoming>::into_parts(response);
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
                    endpoint = Arc::new(next.ok_or(Broken::unsent(Fault::Redirect(refusal)))?);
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

    fn headers_for(&self, outgoing: &Outgoing, token: Option<&HeaderValue>) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + outgoing.headers.len() + 4);
        for (name, value) in &self.headers {
            headers.append(name, value.clone());
        }
        let version = outgoing.revision.map(|revision| HeaderValue::from_static(revision.as_str()));
        let protocol =
            [(&wire::header::VERSION, version.as_ref()), (&wire::header::SESSION, self.session.get())];
        let present = protocol.into_iter().filter_map(|(name, value)| Some((name, value?)));
        for (name, value) in present.chain(outgoing.headers.iter().map(|(name, value)| (name, value))) {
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

    fn describe(
        &self,
        answer: &Answer,
        body: bytes::Bytes,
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

    /// The specification says 404. Servers built on the TypeScript SDK's examples say 400 and name the session.
    fn lost_session(&self, answer: &HttpAnswer) -> bool {
        let names_session = || answer.body.windows(7).any(|word| word.eq_ignore_ascii_case(b"session"));
        let is_unknown_method = || {
            answer
                .rpc_error()
                .is_some_and(|(_, error)| wire::error::code(&error) == wire::error::METHOD_NOT_FOUND)
        };
        (self.has_session() || self.is_sse())
            && match answer.status {
                StatusCode::NOT_FOUND => !is_unknown_method(),
                StatusCode::BAD_REQUEST => names_session(),
                _ => false,
            }
    }
}

/// The server's own error for request `id`, unless the status says that the fault lies on the way to it.
fn refusal_of(id: u64, fault: &Fault) -> Option<Box<Object>> {
    let Fault::Status(answer) = fault else { return None };
    let (answered, error) =
        answer.rpc_error().filter(|_| matches!(answer.status.as_u16(), 400 | 404 | 422 | 500))?;
    (answered.as_ref().and_then(Id::minted) == Some(id)).then(|| Box::new(error))
}
