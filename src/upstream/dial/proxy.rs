//! The proxy that the environment names for a URL, and the tunnel through it.

use std::{env, fmt, io, net::IpAddr};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_socks::tcp::Socks5Stream;
use url::Url;

use super::{NetworkStream, Obstacle, USER_AGENT, authority, bare_host};
use crate::report::redact::register_secret;

/// The most that is read of a proxy's answer.
const ANSWER_BYTES: u64 = 16 << 10;
const SOCKS_PORT: u16 = 1080;

/// What the proxy variables say.
#[derive(Default)]
pub struct Proxies {
    for_http: Option<Proxy>,
    for_https: Option<Proxy>,
    /// The entries of `NO_PROXY`.
    exceptions: Vec<String>,
}

/// One proxy.
pub struct Proxy {
    /// Without the user and the password.
    pub url: Url,
    credentials: Option<(String, String)>,
}

impl Proxies {
    /// Reads the variables, and has the proxies' passwords masked from here on.
    pub fn from_environment() -> Self {
        let proxies = Self::of(|name| {
            let spellings = [env::var(name), env::var(name.to_lowercase())];
            spellings.into_iter().flatten().find(|value| !value.trim().is_empty())
        });
        for header in proxies.for_http.iter().chain(&proxies.for_https).filter_map(Proxy::authorization) {
            register_secret(&String::from_utf8_lossy(header.as_bytes()));
        }
        proxies
    }

    pub fn of(variable: impl Fn(&str) -> Option<String>) -> Self {
        let proxy =
            |name| [name, "ALL_PROXY"].into_iter().find_map(|name| Proxy::parse(name, &variable(name)?));
        let exceptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
        let exceptions = exceptions.split([',', ';', ' ', '\t']).filter(|entry| !entry.is_empty());
        Self {
            for_http: proxy("HTTP_PROXY"),
            for_https: proxy("HTTPS_PROXY"),
            exceptions: exceptions.map(str::to_owned).collect(),
        }
    }

    pub fn for_url(&self, url: &Url) -> Option<&Proxy> {
        let proxy = if url.scheme() == "https" { &self.for_https } else { &self.for_http };
        proxy.as_ref().filter(|_| !self.exceptions.iter().any(|entry| exempts(entry, url)))
    }
}

/// Whether an entry of `NO_PROXY` covers `url`. It is `*`, a network, or an address or a domain with or
/// without a port. A domain covers its subdomains, whether or not it starts with `.` or `*.`.
fn exempts(entry: &str, url: &Url) -> bool {
    let host = bare_host(url).trim_end_matches('.');
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| !entry.ends_with(']')) {
        Some((_, port)) if port.parse().ok() != url.port_or_known_default() => return false,
        Some((name, _)) => name,
        None => entry,
    };
    let domain = name.trim_start_matches('*').trim_matches(['.', '[', ']']);
    let is_below = address.is_none() && host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
    name == "*" || host == domain || is_below
}

impl Proxy {
    fn parse(variable: &str, value: &str) -> Option<Self> {
        let value = value.trim();
        let with_scheme = value.split_once("://").filter(|(scheme, _)| !scheme.contains([':', '@']));
        let (scheme, rest) = with_scheme.unwrap_or(("http", value));
        // A URL's parser would end a password at an unescaped `#`, `/` or `?`, and take the user for the host.
        let (user_info, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials =
            (!user.is_empty() || !password.is_empty()).then(|| (decode(user), decode(password)));
        let mut url = Url::parse(&format!("{scheme}://{address}"))
            .inspect_err(|error| tracing::warn!("{variable} is ignored, since it is no URL: {error}"))
            .ok()?;
        if url.scheme().starts_with("socks") && url.port().is_none() {
            _ = url.set_port(Some(SOCKS_PORT));
        }
        Some(Self { url, credentials })
    }

    pub fn is_http(&self) -> bool {
        matches!(self.url.scheme(), "http" | "https")
    }

    pub fn is_socks5(&self) -> bool {
        matches!(self.url.scheme(), "socks" | "socks5" | "socks5h")
    }

    /// The `Proxy-Authorization` header.
    pub fn authorization(&self) -> Option<HeaderValue> {
        let (user, password) = self.credentials.as_ref()?;
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        let mut header = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
        header.set_sensitive(true);
        Some(header)
    }

    /// Asks the proxy at the other end of `stream` to connect it to `url`'s host. The proxy looks the name up.
    pub async fn tunnel(&self, stream: &mut NetworkStream, url: &Url) -> Result<(), Obstacle> {
        if self.is_socks5() {
            let target = (bare_host(url), url.port_or_known_default().unwrap_or_default());
            let tunnel = match &self.credentials {
                Some((user, password)) => {
                    Socks5Stream::connect_with_password_and_socket(stream, target, user, password).await
                }
                None => Socks5Stream::connect_with_socket(stream, target).await,
            };
            return tunnel.map(drop).map_err(Obstacle::Socks);
        }
        let line = self.send_connect(stream, &authority(url)).await.map_err(Obstacle::Broken)?;
        match line.strip_prefix("HTTP/").and_then(|rest| rest.split(' ').nth(1)?.parse().ok()) {
            Some(200..300) => Ok(()),
            status => Err(Obstacle::Tunnel { status, line }),
        }
    }

    /// Sends `CONNECT`, and returns the answer's status line.
    async fn send_connect(&self, stream: &mut NetworkStream, target: &str) -> io::Result<String> {
        let mut request =
            format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\nUser-Agent: {USER_AGENT}\r\n")
                .into_bytes();
        if let Some(credentials) = self.authorization() {
            request.extend([b"Proxy-Authorization: ", credentials.as_bytes(), b"\r\n"].concat());
        }
        request.extend(b"\r\n");
        stream.write_all(&request).await?;
        stream.flush().await?;

        // The client speaks first in TLS, so the buffer cannot take bytes that belong to the tunnel.
        let mut lines = BufReader::new(stream.take(ANSWER_BYTES)).split(b'\n');
        let status = lines.next_segment().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        while lines.next_segment().await?.is_some_and(|header| !header.trim_ascii().is_empty()) {}
        Ok(String::from_utf8_lossy(status.trim_ascii()).into_owned())
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.url.scheme(), authority(&self.url))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_covers_what_curl_go_or_node_would_have_it_cover() {
        for (entry, covered, other) in [
            ("corp.test", "https://a.corp.test./", "https://notcorp.test/"),
            (".corp.test", "https://corp.test/", "https://corp.test.example/"),
            ("*.corp.test", "https://a.b.corp.test/", "https://test/"),
            ("corp.test:443", "https://corp.test/", "http://corp.test/"),
            ("192.0.2.0/24", "http://192.0.2.7/", "http://192.0.3.7/"),
            ("192.0.2.7:81", "http://192.0.2.7:81/", "http://192.0.2.7/"),
            ("2001:db8::1", "http://[2001:db8::1]/", "http://[2001:db8::2]/"),
            ("[2001:db8::1]:81", "http://[2001:db8::1]:81/", "http://[2001:db8::1]/"),
            ("*:81", "http://192.0.2.7:81/", "http://corp.test/"),
        ] {
            assert!(exempts(entry, &covered.parse().unwrap()), "{entry}");
            assert!(!exempts(entry, &other.parse().unwrap()), "{entry}");
        }
    }
}
