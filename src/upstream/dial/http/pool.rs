//! Kept-alive connections to one origin.
//!
//! A server closes an idle connection when it likes. A request that crosses the closing on the wire gets
//! no answer, and nothing shows whether it was carried out. So a request that must not be repeated goes
//! only on a connection that the server is known to keep for a good while longer.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderMap, HeaderName, Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::timeout};
use url::Url;

use super::{HttpError, connection::ClientConnection};
use crate::{
    tasks::Tasks,
    upstream::dial::{Dialer, ForwardProxy},
    wire::Rope,
};

/// Below the minute after which load balancers commonly drop a quiet connection without a word.
const MAX_IDLE_TIME: Duration = Duration::from_secs(50);
/// How long a server is taken to keep an idle connection, until it says or shows that it is longer.
const ASSUMED_KEEP_ALIVE: Duration = Duration::from_secs(1);
/// How long before the server's own limit a connection counts as too old. It covers a round trip.
const MARGIN: Duration = Duration::from_secs(2);
const MAX_IDLE: usize = 512;
/// A connection takes about 35 KB. With this many in use, a burst of quick requests takes turns on them,
/// and only a request that waits longer than [`TURN`] gets a new one.
const MANY: usize = 64;
const TURN: Duration = Duration::from_millis(50);
/// A call has no short deadline of its own that would bound dialling.
const DIAL_TIMEOUT: Duration = Duration::from_secs(60);

static KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");

pub(super) struct Pool {
    pub dialer: Dialer,
    origin: Url,
    state: Mutex<PoolState>,
    /// Has a clone in each connection, open or being dialled.
    census: Arc<()>,
    /// These read unwanted bodies to their end.
    pub tasks: Tasks,
}

#[derive(Default)]
struct PoolState {
    /// Each with the time since which it is idle, the oldest first.
    idle: VecDeque<(PooledConnection, Instant)>,
    /// The longest that an idle connection has been seen to stay open.
    longest_idle: Duration,
    /// Requests that would rather have the next free connection than a new one.
    waiting: VecDeque<oneshot::Sender<PooledConnection>>,
    /// The origin speaks HTTP/2 without TLS, and no HTTP/1.1.
    is_plain_http2: bool,
}

/// A connection of the pool's. Dropping it closes the connection.
pub(super) struct PooledConnection {
    connection: ClientConnection,
    pub proxy: Option<ForwardProxy>,
    /// Servers wait longer for a connection's first request than for the next.
    has_served: bool,
    /// How long its last answer said that it may be idle.
    keep_alive: Option<Duration>,
    _counted: Arc<()>,
}

type SendResult = Result<(Response<Incoming>, PooledConnection), HttpError>;

impl Pool {
    pub fn new(dialer: Dialer, origin: Url) -> Self {
        Self { dialer, origin, state: Mutex::default(), census: Arc::default(), tasks: Tasks::default() }
    }

    /// Opens a connection ahead of the first request.
    pub async fn connect(&self) -> Result<(), HttpError> {
        self.dial(false).await.map(|connection| self.put_back(connection))
    }

    /// Sends the request that `build` makes, and again on a new connection if a kept one turns out closed.
    pub async fn send(
        &self,
        build: impl Fn(&PooledConnection) -> Result<Request<Full<Rope>>, HttpError>,
        is_repeatable: bool,
    ) -> SendResult {
        if let Some(kept) = self.take(is_repeatable).await {
            match kept.send(&build).await {
                Err(error @ (HttpError::Closed { .. } | HttpError::NotHttp(_)))
                    if is_repeatable || !error.was_sent() => {}
                Err(error) => {
                    self.state.lock().longest_idle = Duration::ZERO;
                    return Err(error);
                }
                answered => return answered,
            }
        }
        Box::pin(self.send_on_new(&build, is_repeatable)).await
    }

    async fn send_on_new(
        &self,
        build: &impl Fn(&PooledConnection) -> Result<Request<Full<Rope>>, HttpError>,
        is_repeatable: bool,
    ) -> SendResult {
        let send = |is_plain_http2| async move {
            let dialed = timeout(DIAL_TIMEOUT, self.dial(is_plain_http2)).await;
            dialed.map_err(|_| HttpError::DialTimeout(DIAL_TIMEOUT))??.send(build).await
        };
        let is_plain_http2 = self.state.lock().is_plain_http2;
        match send(is_plain_http2).await {
            // Without TLS no version is negotiated: a server of HTTP/2 alone answers HTTP/1.1 with frames.
            Err(error @ HttpError::NotHttp(_)) if is_repeatable && self.origin.scheme() == "http" => {
                let answered = send(true).await.map_err(|_| error)?;
                self.state.lock().is_plain_http2 = true;
                Ok(answered)
            }
            answered => answered,
        }
    }

    /// Keeps a connection whose answer has been read to its end.
    pub fn put_back(&self, mut connection: PooledConnection) {
        let mut state = self.state.lock();
        while let Some(next) = state.waiting.pop_front() {
            match next.send(connection) {
                Ok(()) => return,
                Err(unwanted) => connection = unwanted,
            }
        }
        if state.idle.len() == MAX_IDLE {
            state.idle.pop_front();
        }
        state.idle.push_back((connection, Instant::now()));
    }

    async fn take(&self, is_repeatable: bool) -> Option<PooledConnection> {
        let turn = {
            let mut state = self.state.lock();
            let idle = state.take_idle(is_repeatable, Instant::now());
            if idle.is_some() || Arc::strong_count(&self.census) <= MANY + state.idle.len() {
                return idle;
            }
            let (wanted, turn) = oneshot::channel();
            while state.waiting.pop_front_if(|earlier| earlier.is_closed()).is_some() {}
            state.waiting.push_back(wanted);
            turn
        };
        Box::pin(timeout(TURN, turn)).await.ok()?.ok()
    }

    async fn dial(&self, is_plain_http2: bool) -> Result<PooledConnection, HttpError> {
        let _counted = self.census.clone();
        let dialed = self.dialer.dial(&self.origin).await?;
        let is_http2 = is_plain_http2 || dialed.stream.is_http2();
        let connection = ClientConnection::open(dialed.stream, is_http2).await?;
        Ok(PooledConnection {
            connection,
            proxy: dialed.forward_proxy,
            has_served: false,
            keep_alive: None,
            _counted,
        })
    }
}

impl PoolState {
    /// The newest idle connection, if the request can risk it. Older ones stay, to show how long they last.
    fn take_idle(&mut self, is_repeatable: bool, now: Instant) -> Option<PooledConnection> {
        let is_over = |(idle, since): &mut (PooledConnection, Instant)| {
            idle.connection.is_closed() || now - *since > MAX_IDLE_TIME
        };
        while self.idle.pop_front_if(is_over).is_some() {}
        while self.idle.pop_back_if(is_over).is_some() {}
        if let Some((_, since)) = self.idle.front().filter(|(oldest, _)| oldest.has_served) {
            self.longest_idle = self.longest_idle.max(now - *since);
        }
        let seen = self.longest_idle.max(ASSUMED_KEEP_ALIVE);
        let is_safe = |(newest, since): &mut (PooledConnection, Instant)| {
            let kept_for = newest.keep_alive.unwrap_or(seen);
            is_repeatable || now - *since < kept_for - MARGIN.min(kept_for / 2)
        };
        self.idle.pop_back_if(is_safe).map(|(connection, _)| connection)
    }
}

impl PooledConnection {
    pub fn is_http2(&self) -> bool {
        self.connection.is_http2()
    }

    async fn send(mut self, build: &impl Fn(&Self) -> Result<Request<Full<Rope>>, HttpError>) -> SendResult {
        let request = build(&self)?;
        let response = self.connection.send(request).await?;
        (self.has_served, self.keep_alive) = (true, keep_alive(response.headers()));
        Ok((response, self))
    }
}

/// The seconds in `Keep-Alive: timeout=5, max=100`.
pub(crate) fn keep_alive(headers: &HeaderMap) -> Option<Duration> {
    let mut parameters = headers.get(&KEEP_ALIVE)?.to_str().ok()?.split(',');
    let seconds = parameters.find_map(|parameter| parameter.trim().strip_prefix("timeout="))?;
    seconds.parse().ok().map(Duration::from_secs)
}
