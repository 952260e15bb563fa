//! Kept-alive HTTP/1 connections to one origin.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderMap, Method, Request, Response, header};
use http_body_util::Full;
use hyper::{
    body::Incoming,
    client::conn::http1::{self, SendRequest},
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::timeout};
use url::Url;

use super::endpoint::Endpoint;
use crate::{
    tasks::Tasks,
    upstream::{
        Broken, Fault,
        dial::{Dialer, ForwardProxy},
    },
    wire::Rope,
};

/// Below the minute after which load balancers commonly drop a quiet connection without a word.
const MAX_IDLE_TIME: Duration = Duration::from_secs(50);
const MAX_IDLE: usize = 512;
/// A connection takes about 35 KB. Past this many, a burst of quick requests takes turns on them, and
/// only a request that waits longer than [`TURN`] gets a new one.
const MANY: usize = 64;
const TURN: Duration = Duration::from_millis(50);
/// A call has no short deadline of its own that would bound dialling.
const DIAL_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Pool {
    dialer: Dialer,
    origin: Url,
    idle: Mutex<VecDeque<(Lease, Instant)>>,
    /// Requests that would rather have the next free connection than a new one.
    queue: Mutex<VecDeque<oneshot::Sender<Lease>>>,
    /// Has a clone in each connection, open or being dialled.
    census: Arc<()>,
    /// The tasks that move each connection's bytes, and others that live as long as the session.
    pub tasks: Tasks,
}

/// A connection that is in use. Dropping it closes the connection.
pub(super) struct Lease {
    sender: SendRequest<Full<Rope>>,
    proxy: Option<ForwardProxy>,
    _counted: Arc<()>,
}

impl Pool {
    /// A pool with its first connection open.
    pub async fn connect(dialer: Dialer, origin: Url) -> Result<Self, Fault> {
        let pool = Self {
            dialer,
            origin,
            idle: Mutex::default(),
            queue: Mutex::default(),
            census: Arc::default(),
            tasks: Tasks::default(),
        };
        pool.put_back(pool.dial().await?);
        Ok(pool)
    }

    /// Sends a request, and sends it again on a new connection if a kept one turns out to be stale.
    pub async fn send(
        &self,
        method: &Method,
        endpoint: &Endpoint,
        repeatable: bool,
        build: impl Fn() -> (HeaderMap, Rope),
    ) -> Result<(Response<Incoming>, Lease), Broken> {
        let mut kept = self.take().await;
        loop {
            let was_kept = kept.is_some();
            let mut lease = match kept.take() {
                Some(lease) => lease,
                None => Box::pin(self.dial_in_time()).await.map_err(Broken::unsent)?,
            };
            let (headers, body) = build();
            let mut request = Request::new(Full::new(body));
            *request.method_mut() = method.clone();
            *request.uri_mut() =
                if lease.proxy.is_some() { &endpoint.absolute } else { &endpoint.path }.clone();
            *request.headers_mut() = headers;
            if let Some(credentials) = lease.proxy.as_ref().and_then(|proxy| proxy.authorization.clone()) {
                request.headers_mut().insert(header::PROXY_AUTHORIZATION, credentials);
            }
            let mut failed = match lease.sender.try_send_request(request).await {
                Ok(response) => return Ok((response, lease)),
                Err(failed) => failed,
            };
            let may_have_run = failed.take_message().is_none();
            let error = failed.into_error();
            if error.is_parse() {
                return Err(Broken::sent(Fault::NotHttp(error.to_string())));
            }
            if !was_kept || (may_have_run && !repeatable) {
                return Err(Broken { fault: Fault::closed(&error), may_have_run });
            }
        }
    }

    /// Keeps a connection whose answer has been read to its end.
    pub fn put_back(&self, mut lease: Lease) {
        while let Some(next) = self.queue.lock().pop_front() {
            match next.send(lease) {
                Ok(()) => return,
                Err(unwanted) => lease = unwanted,
            }
        }
        let now = Instant::now();
        let mut idle = self.idle.lock();
        if idle.len() == MAX_IDLE || idle.front().is_some_and(|(_, since)| now - *since > MAX_IDLE_TIME) {
            idle.retain(|(_, since)| now - *since <= MAX_IDLE_TIME);
            idle.truncate(MAX_IDLE - 1);
        }
        idle.push_back((lease, now));
    }

    async fn take(&self) -> Option<Lease> {
        loop {
            let idle = self.idle.lock().pop_back();
            let mut lease = match idle {
                Some((_, since)) if since.elapsed() > MAX_IDLE_TIME => continue,
                Some((lease, _)) => lease,
                None if Arc::strong_count(&self.census) > MANY => Box::pin(self.next_turn()).await?,
                None => return None,
            };
            if lease.sender.ready().await.is_ok() {
                return Some(lease);
            }
        }
    }

    async fn next_turn(&self) -> Option<Lease> {
        let (wanted, turn) = oneshot::channel();
        {
            let mut queue = self.queue.lock();
            while queue.pop_front_if(|earlier| earlier.is_closed()).is_some() {}
            queue.push_back(wanted);
        }
        timeout(TURN, turn).await.ok()?.ok()
    }

    async fn dial_in_time(&self) -> Result<Lease, Fault> {
        let late = Fault::Timeout { setting: "connectTimeout", limit: DIAL_TIMEOUT };
        timeout(DIAL_TIMEOUT, self.dial()).await.unwrap_or(Err(late))
    }

    async fn dial(&self) -> Result<Lease, Fault> {
        let _counted = self.census.clone();
        let dialed = self.dialer.dial(&self.origin).await.map_err(|error| Fault::Dial(Arc::new(error)))?;
        let (sender, connection) =
            http1::handshake(TokioIo::new(dialed.stream)).await.map_err(|error| Fault::closed(&error))?;
        // An error that matters reaches the request that was on the connection.
        self.tasks.spawn(async { drop(connection.await) });
        Ok(Lease { sender, proxy: dialed.forward_proxy, _counted })
    }
}
