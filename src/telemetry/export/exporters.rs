//! Sets up the OTLP exporters, over HTTP or gRPC. They read endpoint, headers and compression themselves.

use std::{
    iter,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use opentelemetry_http::HttpClient;
use opentelemetry_otlp::{
    MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
    tonic_types::transport::{Certificate, ClientTlsConfig, Identity},
};
use opentelemetry_sdk::trace::SpanExporter as _;

use super::{
    partial,
    settings::Signal,
    trouble::{Error, Trouble},
};
use crate::telemetry::spans::RESOURCE;

pub fn for_spans(trouble: &Arc<Trouble>) -> Result<SpanExporter, Error> {
    let builder = SpanExporter::builder();
    let mut exporter = match route(Signal::Traces, trouble)? {
        Route::Http(client, protocol) => {
            builder.with_http().with_protocol(protocol).with_http_client(client).build()?
        }
        Route::Grpc(tls) => builder.with_tonic().with_tls_config(tls).build()?,
    };
    exporter.set_resource(&RESOURCE);
    Ok(exporter)
}

pub fn for_metrics(trouble: &Arc<Trouble>) -> Result<MetricExporter, Error> {
    let builder = MetricExporter::builder();
    Ok(match route(Signal::Metrics, trouble)? {
        Route::Http(client, protocol) => {
            builder.with_http().with_protocol(protocol).with_http_client(client).build()?
        }
        Route::Grpc(tls) => builder.with_tonic().with_tls_config(tls).build()?,
    })
}

enum Route {
    Http(Client, Protocol),
    Grpc(ClientTlsConfig),
}

fn route(signal: Signal, trouble: &Arc<Trouble>) -> Result<Route, Error> {
    // Fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange; the whole crate uses it")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let authority = signal.file("CERTIFICATE")?;
    let identity = signal.file("CLIENT_CERTIFICATE")?.zip(signal.file("CLIENT_KEY")?);
    // Reading the system's roots takes tens of milliseconds, and a bare container has none.
    let is_plain = signal.is_plain_text();

    match signal.setting("PROTOCOL").unwrap_or_default().to_lowercase().as_str() {
        name @ ("" | "http/protobuf" | "http/json") => {
            // Left to itself the exporter prefers JSON, which many backends do not take.
            let protocol = if name == "http/json" { Protocol::HttpJson } else { Protocol::HttpBinary };
            let timeout = signal.setting("TIMEOUT").and_then(|millis| millis.parse().ok()).unwrap_or(10_000);
            let tls = Tls { is_plain, authority, identity };
            let (timeout, trouble) = (Duration::from_millis(timeout), trouble.clone());
            Ok(Route::Http(Client { signal, tls, timeout, trouble, inner: OnceLock::new() }, protocol))
        }
        "grpc" => {
            let tls = match authority {
                Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
                None if is_plain => ClientTlsConfig::new(),
                None => ClientTlsConfig::new().with_native_roots(),
            };
            Ok(Route::Grpc(match identity {
                Some((certificate, key)) => tls.identity(Identity::from_pem(certificate, key)),
                None => tls,
            }))
        }
        other => {
            Err(format!("the OTLP protocol is {other}, and not http/protobuf, http/json or grpc").into())
        }
    }
}

struct Tls {
    is_plain: bool,
    authority: Option<Vec<u8>>,
    identity: Option<(Vec<u8>, Vec<u8>)>,
}

/// An HTTP client that is set up at its first use, and keeps the reason of each failure.
struct Client {
    signal: Signal,
    tls: Tls,
    timeout: Duration,
    trouble: Arc<Trouble>,
    inner: OnceLock<reqwest::Client>,
}

impl Client {
    fn inner(&self) -> reqwest::Result<&reqwest::Client> {
        if let Some(client) = self.inner.get() {
            return Ok(client);
        }
        // A redirect would carry the headers, which hold credentials, to another host.
        let mut builder =
            reqwest::Client::builder().timeout(self.timeout).redirect(reqwest::redirect::Policy::none());
        if let Some(pem) = &self.tls.authority {
            builder = builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem)?);
        } else if self.tls.is_plain {
            builder = builder.tls_certs_only([]);
        }
        if let Some((certificate, key)) = &self.tls.identity {
            builder =
                builder.identity(reqwest::Identity::from_pem(&[certificate, &b"\n"[..], key].concat())?);
        }
        let client = builder.build()?;
        Ok(self.inner.get_or_init(|| client))
    }

    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        // The rest of the URL may hold a key.
        let uri = request.uri();
        let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
        let target = format!("POST {}{port}{}", uri.host().unwrap_or_default(), uri.path());

        let response = async { self.inner()?.send_bytes(request).await }.await;
        self.trouble.set_reason(match &response {
            Ok(response) if response.status().is_success() => None,
            Ok(response) => Some(format!("{target} answered {}", response.status())),
            Err(error) => {
                let root = iter::successors(error.source(), |&error| error.source()).last();
                Some(format!("{target}: {}", root.unwrap_or(&**error)))
            }
        });
        let mut response = response?;
        if response.status().is_success() {
            // The exporter would warn again for every batch, or, of JSON, not at all.
            partial::report(&std::mem::take(response.body_mut()), self.signal, &self.trouble);
        }
        Ok(response)
    }
}

impl HttpClient for Client {
    fn send_bytes<'client: 'future, 'future>(
        &'client self,
        request: Request<Bytes>,
    ) -> BoxFuture<'future, Result<Response<Bytes>, Error>> {
        Box::pin(self.send(request))
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
