//! The proxy that the environment names for a URL, and the tunnel through it.

use std::{fmt, io};

use http::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use url::Url;

use super::{Obstacle, Stream, USER_AGENT, authority};
use crate::report::redact::register_secret;

/// The most that is read of a proxy's answer.
const ANSWER_BYTES: u64 = 16 << 10;

pub(super) struct Proxy {
    pub url: Url,
    pub authorization: Option<HeaderValue>,
}

impl Proxy {
    pub fn for_url(proxies: &Matcher, url: &Url) -> Option<Self> {
        let proxy = proxies.intercept(&url.origin().ascii_serialization().parse().ok()?)?;
        let authorization = proxy.basic_auth().cloned();
        if let Some(credentials) = authorization.as_ref().and_then(|header| header.to_str().ok()) {
            register_secret(credentials);
        }
        Some(Self { url: proxy.uri().to_string().parse().ok()?, authorization })
    }

    /// Asks the proxy at the other end of `stream` to connect it to `url`'s host.
    pub async fn tunnel(&self, stream: &mut Stream, url: &Url) -> Result<(), Obstacle> {
        let line = self.ask(stream, &authority(url)).await.map_err(Obstacle::Broken)?;
        match line.strip_prefix("HTTP/").and_then(|rest| rest.split(' ').nth(1)?.parse().ok()) {
            Some(200..300) => Ok(()),
            status => Err(Obstacle::Tunnel { status, line }),
        }
    }

    /// Sends `CONNECT`, and returns the answer's status line.
    async fn ask(&self, stream: &mut Stream, target: &str) -> io::Result<String> {
        let mut request =
            format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\nUser-Agent: {USER_AGENT}\r\n")
                .into_bytes();
        if let Some(credentials) = &self.authorization {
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
