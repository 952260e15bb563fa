//! An OTLP/HTTP collector that only counts spans, to show that none was dropped for speed.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming};
use prost::Message;

use crate::{Result, http_server::HttpServer};

pub struct Collector {
    pub server: HttpServer,
    spans: Arc<AtomicUsize>,
}

#[derive(Message)]
struct Export {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<ScopeSpans>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    spans: Vec<Bytes>,
}

impl Collector {
    pub async fn start() -> Result<Self> {
        let spans = Arc::<AtomicUsize>::default();
        let counted = Arc::clone(&spans);
        let server = HttpServer::start(move |request| count(request, Arc::clone(&counted))).await?;
        Ok(Self { server, spans })
    }

    pub fn spans(&self) -> usize {
        self.spans.load(Ordering::Relaxed)
    }
}

async fn count(request: Request<Incoming>, spans: Arc<AtomicUsize>) -> Result<Response<Full<Bytes>>> {
    let is_traces = request.uri().path() == "/v1/traces";
    let body = request.into_body().collect().await?.to_bytes();
    if is_traces {
        let scopes = Export::decode(body)?.resources.into_iter().flat_map(|resource| resource.scopes);
        spans.fetch_add(scopes.map(|scope| scope.spans.len()).sum(), Ordering::Relaxed);
    }
    Ok(Response::builder().header("content-type", "application/x-protobuf").body(Full::default())?)
}
