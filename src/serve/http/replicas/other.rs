//! Another replica, and the connections to it.

use std::{
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::{
    serve::http::tls::REPLICA_NAME,
    upstream::dial::{Dialer, Endpoint, HttpError, HttpRequest, HttpResponse},
};

pub(super) const USUAL_TARGET: &str = "/mcp";

pub(super) struct OtherReplica {
    pub address: SocketAddr,
    /// The digest of its certificate. Empty without TLS.
    pub certificate: String,
    endpoint: Arc<Endpoint>,
    /// When its lease was first seen to have ended. It may still be finishing calls.
    departed: Mutex<Option<Instant>>,
    given_up: CancellationToken,
}

impl OtherReplica {
    pub fn new(address: SocketAddr, certificate: String) -> io::Result<Self> {
        let direct = Dialer::with_resolver(move |_| Ok(vec![address.ip()]));
        let (dialer, origin) = match certificate.as_str() {
            "" => (direct, format!("http://{address}")),
            digest => (
                direct.pinned_to(digest).map_err(io::Error::other)?,
                format!("https://{REPLICA_NAME}:{}", address.port()),
            ),
        };
        let url = Url::parse(&format!("{origin}{USUAL_TARGET}")).map_err(io::Error::other)?;
        let endpoint = Endpoint::new(&dialer, url).map_err(io::Error::other)?;
        Ok(Self { address, certificate, endpoint, departed: Mutex::default(), given_up: Default::default() })
    }

    pub fn is_alive(&self) -> bool {
        self.departed.lock().is_none()
    }

    pub fn set_alive(&self, is_alive: bool) {
        let mut departed = self.departed.lock();
        *departed = (!is_alive).then(|| departed.unwrap_or_else(Instant::now));
    }

    /// Ends the waits for its answers if it has been gone for `grace`, and says whether it has.
    pub fn give_up_after(&self, grace: Duration) -> bool {
        if self.departed.lock().is_some_and(|since| since.elapsed() > grace) {
            self.given_up.cancel();
        }
        self.given_up.is_cancelled()
    }

    /// Sends `request` to `target`, which is a path and a query.
    pub async fn send(&self, target: &str, request: &HttpRequest) -> Result<HttpResponse, HttpError> {
        let endpoint = match target {
            USUAL_TARGET => self.endpoint.clone(),
            _ => {
                // Set apart, so that no target can name another host.
                let (mut url, (path, query)) =
                    (self.endpoint.url().clone(), target.split_once('?').unwrap_or((target, "")));
                url.set_path(path);
                url.set_query(Some(query));
                self.endpoint.moved_to(url)?
            }
        };
        self.unless_given_up(endpoint.send_following(request, |_, _| false)).await
    }

    /// A replica that is frozen, or cut off, closes no connection.
    pub async fn unless_given_up<T>(
        &self,
        wait: impl Future<Output = Result<T, HttpError>>,
    ) -> Result<T, HttpError> {
        let silent = || Err(HttpError::Closed { reason: "its lease ran out".into(), was_sent: true });
        self.given_up.run_until_cancelled(wait).await.unwrap_or_else(silent)
    }
}
