//! A receiver that decodes OTLP, over HTTP or gRPC.

use std::{future, io::Read, net, thread};

use bytes::Bytes;
use flate2::read::GzDecoder;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse},
    common::v1::{AnyValue, KeyValue, any_value},
    metrics::v1::{Metric, MetricsData},
    trace::v1::{TracesData, span::SpanKind, status::StatusCode},
};
use prost::Message;
use tokio::{net::TcpListener, runtime::Builder};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::support::{Feed, Value, World};

/// The protocol that needs no variable.
const DEFAULT: &str = "http/protobuf";

/// In place of a status: a 200 that rejects two spans.
pub const PARTIAL: u16 = 0;

pub struct Collector {
    url: String,
    protocol: &'static str,
    pub received: Received,
    _stop: DropGuard,
}

#[derive(Clone, Default)]
pub struct Received {
    pub spans: Feed<Span>,
    pub metrics: Feed<Metric>,
    pub headers: Feed<HeaderMap>,
}

/// A span, with its ids in hex and its attributes, the resource's among them, as JSON.
#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub kind: SpanKind,
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub attributes: Value,
    /// The message of an error status.
    pub error: Option<String>,
    pub links: Vec<String>,
    pub events: Vec<String>,
}

impl Collector {
    pub fn start() -> Self {
        Self::speaking(DEFAULT, 200)
    }

    /// One that answers every request with `status`.
    pub fn speaking(protocol: &'static str, status: u16) -> Self {
        let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (received, stop) = (Received::default(), CancellationToken::new());
        let serving =
            stop.clone().run_until_cancelled_owned(accept(listener, protocol, status, received.clone()));
        thread::spawn(|| Builder::new_current_thread().enable_all().build().unwrap().block_on(serving));
        Self { url, protocol, received, _stop: stop.drop_guard() }
    }

    /// A world whose commands export here, without delay.
    pub fn world(&self) -> World {
        let world =
            World::new().env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url).env("OTEL_BSP_SCHEDULE_DELAY", "1");
        if self.protocol == DEFAULT { world } else { world.env("OTEL_EXPORTER_OTLP_PROTOCOL", self.protocol) }
    }

    #[track_caller]
    pub fn span(&self, name: &str, matches: impl Fn(&Span) -> bool) -> Span {
        self.received.spans.wait(name, |span| span.name == name && matches(span))
    }
}

async fn accept(listener: net::TcpListener, protocol: &'static str, status: u16, received: Received) {
    let listener = TcpListener::from_std(listener).unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        let (stream, received) = (TokioIo::new(stream), received.clone());
        let service = service_fn(move |request| receive(request, protocol, status, received.clone()));
        match protocol {
            "grpc" => {
                tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service))
            }
            _ => tokio::spawn(http1::Builder::new().serve_connection(stream, service)),
        };
    }
}

async fn receive(
    request: Request<Incoming>,
    protocol: &str,
    status: u16,
    received: Received,
) -> hyper::Result<Response<BoxBody<Bytes, std::convert::Infallible>>> {
    let (head, body) = request.into_parts();
    let mut body =
        body.collect().await?.to_bytes().split_off(if protocol == "grpc" { 5 } else { 0 }).to_vec();
    if head.headers.contains_key("content-encoding") || head.headers.contains_key("grpc-encoding") {
        GzDecoder::new(&*std::mem::take(&mut body)).read_to_end(&mut body).unwrap();
    }
    fn decode<T: Message + Default + serde::de::DeserializeOwned>(protocol: &str, body: &[u8]) -> T {
        if protocol == "http/json" { serde_json::from_slice(body).unwrap() } else { T::decode(body).unwrap() }
    }
    if head.uri.path().contains("trace") {
        for span in spans_of(decode(protocol, &body)) {
            received.spans.push(span);
        }
    } else {
        let resources = decode::<MetricsData>(protocol, &body).resource_metrics.into_iter();
        let scopes = resources.flat_map(|resource| resource.scope_metrics);
        for metric in scopes.flat_map(|scope| scope.metrics) {
            received.metrics.push(metric);
        }
    }
    received.headers.push(head.headers);

    let rejected = ExportTracePartialSuccess { rejected_spans: 2, error_message: "too old".into() };
    let answer = match (status, protocol) {
        (PARTIAL, "http/json") => {
            br#"{"partialSuccess":{"rejectedSpans":"2","errorMessage":"too old"}}"#.into()
        }
        (PARTIAL, _) => ExportTraceServiceResponse { partial_success: Some(rejected) }.encode_to_vec(),
        _ => Vec::new(),
    };
    let response = Response::builder().status(if status == PARTIAL { 200 } else { status });
    if protocol != "grpc" {
        return Ok(response.body(Full::from(answer).boxed()).unwrap());
    }
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
    let message = Full::from([&[0, 0, 0, 0, answer.len() as u8], &answer[..]].concat())
        .with_trailers(future::ready(Some(Ok(trailers))));
    Ok(response.header("content-type", "application/grpc").body(message.boxed()).unwrap())
}

pub fn spans_of(traces: TracesData) -> Vec<Span> {
    let hex = |id: &[u8]| id.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut spans = Vec::new();
    for group in traces.resource_spans {
        let resource = group.resource.unwrap().attributes;
        spans.extend(group.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
            kind: span.kind(),
            trace: hex(&span.trace_id),
            id: hex(&span.span_id),
            parent: hex(&span.parent_span_id),
            attributes: attributes(resource.iter().chain(&span.attributes)),
            error:
                span.status.filter(|status| status.code() == StatusCode::Error).map(|status| status.message),
            links: span.links.iter().map(|link| hex(&link.span_id)).collect(),
            events: span.events.into_iter().map(|event| event.name).collect(),
            name: span.name,
        }));
    }
    spans
}

pub fn attributes<'a>(pairs: impl IntoIterator<Item = &'a KeyValue>) -> Value {
    fn json(value: &AnyValue) -> Value {
        match value.value.as_ref().unwrap() {
            any_value::Value::StringValue(text) => text.as_str().into(),
            any_value::Value::IntValue(number) => (*number).into(),
            any_value::Value::ArrayValue(array) => array.values.iter().map(json).collect(),
            other => format!("{other:?}").into(),
        }
    }
    pairs.into_iter().map(|pair| (pair.key.clone(), json(pair.value.as_ref().unwrap()))).collect()
}
