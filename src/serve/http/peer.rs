//! Who is at the other end of a connection.

use std::{net::SocketAddr, sync::Arc};

use http::{HeaderMap, uri::Authority};
use tokio::sync::{Mutex, OnceCell};

use crate::{os::peer, relay::HttpConnection, tasks};

/// It lives as long as the connection is open, which is how the relay knows that a client is still there.
pub(super) struct Peer {
    local: SocketAddr,
    /// How the `Host` of a client that has come straight to us ends.
    own_port: String,
    anonymous: Arc<HttpConnection>,
    /// With the local process, which is looked up for the first request that needs it.
    identified: OnceCell<Arc<HttpConnection>>,
}

impl Peer {
    pub fn new(local: SocketAddr, address: SocketAddr) -> Self {
        Self {
            local,
            own_port: format!(":{}", local.port()),
            anonymous: Arc::new(HttpConnection { address, process: None }),
            identified: OnceCell::new(),
        }
    }

    /// One whose process is never looked up. Only some of a client's requests come straight to a replica.
    pub fn unidentified(self) -> Self {
        Self { identified: self.anonymous.clone().into(), ..self }
    }

    pub fn address(&self) -> SocketAddr {
        self.anonymous.address
    }

    /// The sender of a request with these headers. A proxy's process says nothing of who is behind it.
    pub async fn sender(&self, headers: &HeaderMap) -> &Arc<HttpConnection> {
        if !peer::may_be_local(self.local, self.anonymous.address) || self.is_proxied(headers) {
            return &self.anonymous;
        }
        match self.identified.get() {
            Some(identified) => identified,
            None => Box::pin(self.identified.get_or_init(|| self.identify())).await,
        }
    }

    async fn identify(&self) -> Arc<HttpConnection> {
        // Each thread that runs beside others takes an arena of the allocator: 64 MiB of address space.
        static ONE_THREAD: Mutex<()> = Mutex::const_new(());
        let _turn = ONE_THREAD.lock().await;
        let (local, address) = (self.local, self.anonymous.address);
        let found = tasks::blocking(move || peer::process_behind(local, address)).await.flatten();
        let process =
            found.inspect_err(|error| tracing::debug!("the process at {address} is unknown: {error}"));
        Arc::new(HttpConnection { address, process: process.unwrap_or_default() })
    }

    fn is_proxied(&self, headers: &HeaderMap) -> bool {
        headers.iter().any(|(name, value)| match name.as_str() {
            "forwarded" | "via" | "x-real-ip" => true,
            "host" => {
                !value.as_bytes().ends_with(self.own_port.as_bytes())
                    && Authority::try_from(value.as_bytes()).is_ok_and(|host| host.port().is_some())
            }
            name => name.starts_with("x-forwarded-"),
        })
    }
}
