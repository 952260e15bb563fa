//! Opens the TCP and TLS connection to a URL, through a proxy if the environment names one.

mod error;
mod once;
mod proxy;
mod stream;
mod tcp;
mod tls;

use std::{
    fmt, io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, OnceLock},
};

use http::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::sync::OnceCell;
use url::{Host, Url};

pub use self::{
    error::{Certificate, DialError, Obstacle},
    once::Reply,
    stream::Stream,
};
use self::{proxy::Proxy, tls::Tls};

/// Sent with every request; some firewalls refuse requests that have none.
pub const USER_AGENT: &str = concat!("rollcall/", env!("CARGO_PKG_VERSION"));

type AddressFilter = dyn Fn(IpAddr) -> bool + Send + Sync;
type Resolver = dyn Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync;

/// Opens connections. Clones share the trusted roots, which are read at the first `https` URL.
#[derive(Clone, Default)]
pub struct Dialer(Arc<Shared>);

#[derive(Default)]
struct Shared {
    resolver: Option<Box<Resolver>>,
    /// Which addresses may be dialed directly; all if none.
    allows: Option<Box<AddressFilter>>,
    proxies: OnceLock<Matcher>,
    tls: OnceCell<Tls>,
}

/// A connection that is ready for HTTP/1.1.
#[derive(Debug)]
pub struct Dialed {
    /// Leads to the server, or to `forward_proxy`.
    pub stream: Stream,
    /// Present if requests go to a proxy, and so must name their whole URL.
    pub forward_proxy: Option<ForwardProxy>,
}

/// A proxy that forwards plain HTTP requests.
#[derive(Clone, Debug)]
pub struct ForwardProxy {
    /// The `Proxy-Authorization` header for each request.
    pub authorization: Option<HeaderValue>,
}

impl Dialer {
    /// A dialer that asks `resolve` for a name's addresses, not the system, and uses no proxy.
    pub fn with_resolver(resolve: impl Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static) -> Self {
        let proxies = Matcher::builder().build_lossy().into();
        Self(Arc::new(Shared { resolver: Some(Box::new(resolve)), proxies, ..Shared::default() }))
    }

    /// A dialer that connects to no address but those that `allows` passes, and to proxies.
    pub fn only_to(allows: impl Fn(IpAddr) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared { allows: Some(Box::new(allows)), ..Shared::default() }))
    }

    /// The addresses of `url`'s host: at least one.
    pub async fn resolve(&self, url: &Url) -> io::Result<Vec<SocketAddr>> {
        tcp::resolve(url, self.0.resolver.as_deref()).await
    }

    /// Connects to an `http` or `https` URL. The caller sets the deadline.
    pub async fn dial(&self, url: &Url) -> Result<Dialed, DialError> {
        let proxy = self.proxy(url);
        let dialed = match &proxy {
            None => self
                .connect(url, self.0.allows.as_deref())
                .await
                .map(|stream| Dialed { stream, forward_proxy: None }),
            Some(proxy) => self.connect_through(proxy, url).await,
        };
        dialed.map_err(|error| DialError { proxy: proxy.map(|proxy| proxy.to_string()), ..error })
    }

    /// The proxy, without its credentials, through which `url` is reached.
    pub fn proxy_for(&self, url: &Url) -> Option<String> {
        self.proxy(url).map(|proxy| proxy.to_string())
    }

    fn proxy(&self, url: &Url) -> Option<Proxy> {
        if is_loopback(url) {
            return None;
        }
        Proxy::for_url(self.0.proxies.get_or_init(Matcher::from_env), url)
    }

    async fn connect(&self, url: &Url, allows: Option<&AddressFilter>) -> Result<Stream, DialError> {
        let no_address = |error| DialError::at(url, Obstacle::Dns(error));
        let mut addresses = self.resolve(url).await.map_err(no_address)?;
        addresses.retain(|address| allows.is_none_or(|allows| allows(address.ip())));
        if addresses.is_empty() {
            return Err(no_address(io::Error::other(
                "its addresses are in a network that is not allowed here",
            )));
        }
        let socket = tcp::connect(addresses).await.map_err(|obstacle| DialError::at(url, obstacle))?;
        self.secure(Stream::Tcp(socket), url).await
    }

    async fn connect_through(&self, proxy: &Proxy, url: &Url) -> Result<Dialed, DialError> {
        if !matches!(proxy.url.scheme(), "http" | "https") {
            return Err(DialError::at(&proxy.url, Obstacle::ProxyScheme));
        }
        let mut stream = self.connect(&proxy.url, None).await?;
        if url.scheme() == "http" {
            let authorization = proxy.authorization.clone();
            return Ok(Dialed { stream, forward_proxy: Some(ForwardProxy { authorization }) });
        }
        proxy.tunnel(&mut stream, url).await.map_err(|obstacle| DialError::at(url, obstacle))?;
        Ok(Dialed { stream: self.secure(stream, url).await?, forward_proxy: None })
    }

    /// Adds TLS if `url` asks for it.
    async fn secure(&self, stream: Stream, url: &Url) -> Result<Stream, DialError> {
        if url.scheme() != "https" {
            return Ok(stream);
        }
        let handshake = async { self.0.tls.get_or_try_init(Tls::load).await?.connect(stream, url).await };
        handshake.await.map_err(|obstacle| DialError::at(url, obstacle))
    }
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dialer").finish_non_exhaustive()
    }
}

/// Whether `url` names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => false,
    }
}

/// `HOST:PORT`, with the scheme's port if the URL has none.
fn authority(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}
