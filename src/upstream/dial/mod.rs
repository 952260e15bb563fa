//! Opens the TCP and TLS connection to a URL, through a proxy if the environment names one.

mod error;
pub(crate) mod http;
mod pinned;
pub(crate) mod proxy;
mod stream;
mod tcp;
mod tls;
mod verifier;

use std::{
    fmt, io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, OnceLock},
};

use ::http::HeaderValue;
use tokio::sync::OnceCell;
use url::{Host, Url};

pub use self::{
    error::{Certificate, DialError, Obstacle},
    http::{Endpoint, HttpError, HttpRequest, HttpResponse, ResponseBody, send_once},
    stream::NetworkStream,
};
pub(crate) use self::{pinned::digest_of, tls::crypto_provider};
use self::{
    proxy::{Proxies, Proxy},
    tls::TlsClient,
};
use crate::config::Tls;

/// Sent with every request; some firewalls refuse requests that have none.
const USER_AGENT: &str = concat!("rollcall/", env!("CARGO_PKG_VERSION"));

type AddressFilter = dyn Fn(&Url, IpAddr) -> bool + Send + Sync;
type NameResolver = dyn Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync;

/// Opens connections. Clones share the trusted roots, which are read at the first `https` URL.
#[derive(Clone, Default)]
pub struct Dialer {
    shared: Arc<DialerSetup>,
    /// An entry's own certificates, and the client that is made of them.
    own_tls: Option<Arc<(Tls, OnceCell<TlsClient>)>>,
    /// Which addresses may be dialed directly; all if none.
    allows: Option<Arc<AddressFilter>>,
}

#[derive(Default)]
struct DialerSetup {
    resolver: Option<Box<NameResolver>>,
    proxies: OnceLock<Proxies>,
    tls: OnceCell<TlsClient>,
}

/// A connection that is ready for HTTP.
#[derive(Debug)]
pub struct Dialed {
    /// Leads to the server, or to `forward_proxy`.
    pub stream: NetworkStream,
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
        let proxies = Proxies::default().into();
        let shared = DialerSetup { resolver: Some(Box::new(resolve)), proxies, ..DialerSetup::default() };
        Self { shared: Arc::new(shared), ..Self::default() }
    }

    /// This dialer with an entry's own authorities and client certificate, which are read at its first use.
    pub(crate) fn with_tls(&self, files: &Tls) -> Self {
        let own_tls = (*files != Tls::default()).then(|| Arc::new((files.clone(), OnceCell::new())));
        Self { own_tls, ..self.clone() }
    }

    /// This dialer, trusting only the certificate with this [digest](digest_of).
    pub(crate) fn pinned_to(&self, digest: &str) -> Result<Self, rustls::Error> {
        let own_tls = (Tls::default(), TlsClient::pinned_to(digest)?.into());
        Ok(Self { own_tls: Some(Arc::new(own_tls)), ..self.clone() })
    }

    /// This dialer, held to proxies and to those addresses of a URL that `allows` passes.
    pub(crate) fn only_to(&self, allows: impl Fn(&Url, IpAddr) -> bool + Send + Sync + 'static) -> Self {
        Self { allows: Some(Arc::new(allows)), ..self.clone() }
    }

    /// The addresses of `url`'s host: at least one.
    pub async fn resolve(&self, url: &Url) -> io::Result<Vec<SocketAddr>> {
        tcp::resolve(url, self.shared.resolver.as_deref()).await
    }

    /// Connects to an `http` or `https` URL. The caller sets the deadline.
    pub async fn dial(&self, url: &Url) -> Result<Dialed, DialError> {
        let proxy = self.proxy(url);
        let dialed = async {
            let (stream, forward_proxy) = match proxy {
                None => (self.connect(url, self.allows.as_deref()).await?, None),
                Some(proxy) => self.connect_through(proxy, url).await?,
            };
            let stream = self.secure(stream, url, TlsPeer::Server).await?;
            Ok(Dialed { stream, forward_proxy })
        };
        dialed.await.map_err(|error| DialError { proxy: proxy.map(Proxy::to_string), ..error })
    }

    /// The proxy, without its credentials, through which `url` is reached.
    pub fn proxy_for(&self, url: &Url) -> Option<String> {
        self.proxy(url).map(Proxy::to_string)
    }

    fn proxy(&self, url: &Url) -> Option<&Proxy> {
        if is_loopback(url) {
            return None;
        }
        self.shared.proxies.get_or_init(Proxies::from_environment).for_url(url)
    }

    async fn connect(&self, url: &Url, allows: Option<&AddressFilter>) -> Result<NetworkStream, DialError> {
        let connect = async {
            let mut addresses = self.resolve(url).await.map_err(Obstacle::Dns)?;
            addresses.retain(|address| allows.is_none_or(|allows| allows(url, address.ip())));
            tcp::connect(addresses).await
        };
        connect.await.map(NetworkStream::Tcp).map_err(|obstacle| at(url, obstacle))
    }

    /// A stream that leads to `url`'s host, or else to a proxy that takes whole requests for it.
    async fn connect_through(
        &self,
        proxy: &Proxy,
        url: &Url,
    ) -> Result<(NetworkStream, Option<ForwardProxy>), DialError> {
        if !proxy.is_http() && !proxy.is_socks5() {
            return Err(at(&proxy.url, Obstacle::ProxyScheme));
        }
        let stream = self.connect(&proxy.url, None).await?;
        let mut stream = self.secure(stream, &proxy.url, TlsPeer::Proxy).await?;
        if proxy.is_http() && url.scheme() == "http" {
            return Ok((stream, Some(ForwardProxy { authorization: proxy.authorization() })));
        }
        proxy.tunnel(&mut stream, url).await.map_err(|obstacle| at(url, obstacle))?;
        Ok((stream, None))
    }

    /// Adds TLS if `url` asks for it.
    async fn secure(
        &self,
        stream: NetworkStream,
        url: &Url,
        peer: TlsPeer,
    ) -> Result<NetworkStream, DialError> {
        if url.scheme() != "https" {
            return Ok(stream);
        }
        let handshake = async {
            let client = match self.own_tls.as_deref().filter(|_| peer == TlsPeer::Server) {
                Some((files, client)) => client.get_or_try_init(|| TlsClient::load(files.clone())).await?,
                None => self.shared.tls.get_or_try_init(|| TlsClient::load(Tls::default())).await?,
            };
            client.connect(stream, bare_host(url), peer == TlsPeer::Server).await
        };
        handshake.await.map_err(|obstacle| at(url, obstacle))
    }
}

/// Whom TLS is spoken with. A proxy is offered neither HTTP/2 nor an entry's certificate.
#[derive(Clone, Copy, PartialEq)]
enum TlsPeer {
    Server,
    Proxy,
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

/// The host, without the brackets of an IPv6 address.
fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

fn at(url: &Url, obstacle: Obstacle) -> DialError {
    DialError { peer: authority(url), proxy: None, obstacle }
}
