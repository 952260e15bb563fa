//! The two HTTP transports: Streamable HTTP, and the older HTTP+SSE.

mod body;
mod endpoint;
mod pool;
mod replies;
mod resumption;
mod send;
mod streams;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
pub(super) use replies::Replies;
use tokio::{sync::Semaphore, time::timeout};

use self::{
    endpoint::Endpoint,
    pool::Pool,
    send::{Answer, Outgoing},
};
use super::{Ask, Broken, Fault, auth::Login, dial::Dialer, switchboard::Switchboard};
use crate::{
    config::Remote,
    wire::{self, Id, Object, Revision, Rope},
};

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
    /// Those, the revision and the session, once the handshake has settled them.
    settled_headers: OnceLock<HeaderMap>,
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
            settled_headers: OnceLock::new(),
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

    /// Notes that the revision and the session will not change.
    pub fn settle(&self, revision: Revision) {
        self.settled_headers.get_or_init(|| self.common_headers(Some(revision)));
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
}

/// The server's own error for request `id`, unless the status says that the fault lies on the way to it.
fn refusal_of(id: u64, fault: &Fault) -> Option<Box<Object>> {
    let Fault::Status(answer) = fault else { return None };
    let (answered, error) =
        answer.rpc_error().filter(|_| matches!(answer.status.as_u16(), 400 | 404 | 422 | 500))?;
    (answered.as_ref().and_then(Id::minted) == Some(id)).then(|| Box::new(error))
}
