//! What the page asks for. A question goes to every gateway, and a command to one.

use std::{error::Error, future, io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use notify::{EventKind, RecursiveMode, Watcher};
use serde_json::{json, value::RawValue};
use tokio::{sync::Notify, time::timeout};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{Answer, Gateways, parameter, refusal, whole};
use crate::{
    state,
    telemetry::{
        otlp_json::{self, TracesData},
        waterfall::{self, Filter},
    },
};

/// A gateway that takes longer is reported, so that it holds up the others no further.
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_COMMAND: usize = 1 << 20;
const CALLS_SHOWN: usize = 50;
const JSON: &str = "application/json";

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub async fn answer(request: Request<Incoming>, gateways: &impl Gateways) -> Result<Answer> {
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let segments: Vec<_> = path.split('/').skip(1).collect();
    match (method.as_str(), &segments[..]) {
        ("GET", ["v1", "status" | "tools" | "sessions"]) => gathered(gateways, &path).await,
        ("GET", ["v1", "events"]) => events(gateways).await,
        ("GET", ["v1", "waterfall"]) => {
            let failed = parameter(&request, "failed").is_some_and(|value| value == "true");
            laid_out(gateways, Filter { server: parameter(&request, "server"), session: None, failed }).await
        }
        ("POST", ["gateways", gateway, "v1", "refresh" | "restart" | "steers"])
        | ("DELETE", ["gateways", gateway, "v1", "steers", _]) => {
            let body = Limited::new(request.into_body(), LONGEST_COMMAND).collect().await?.to_bytes();
            let target = format!("/{}", segments[2..].join("/"));
            let (head, body) = gateways.send(gateway, method, &target, body).await?.into_parts();
            let mut answer = whole(JSON, body.collect().await?.to_bytes());
            *answer.status_mut() = head.status;
            Ok(answer)
        }
        _ => Ok(refusal(StatusCode::NOT_FOUND, "the page has nothing at this address")),
    }
}

/// Each gateway's answer to `GET target`, as `read` takes it.
async fn ask_all<T, F: Future<Output = Result<T>>>(
    gateways: &impl Gateways,
    target: &str,
    read: impl Fn(Incoming) -> F,
) -> Result<Vec<(String, Result<T>)>> {
    let ask = async |gateway: &str| {
        let response = gateways.send(gateway, Method::GET, target, Bytes::new()).await?;
        match response.status() {
            StatusCode::OK => read(response.into_body()).await,
            status => Err(format!("{target} answered {status}").into()),
        }
    };
    let answers = gateways.running().await?.into_iter().map(|gateway| async {
        let answer = timeout(PATIENCE, ask(&gateway)).await;
        (gateway, answer.unwrap_or_else(|_| Err(format!("no answer within {PATIENCE:?}").into())))
    });
    Ok(join_all(answers).await)
}

async fn bytes(body: Incoming) -> Result<Bytes> {
    Ok(body.collect().await?.to_bytes())
}

async fn gathered(gateways: &impl Gateways, target: &str) -> Result<Answer> {
    let answers = ask_all(gateways, target, bytes).await?.into_iter().map(|(gateway, body)| {
        match body.and_then(|body| Ok(serde_json::from_slice::<Box<RawValue>>(&body)?)) {
            Ok(body) => json!({"gateway": gateway, "body": body}),
            Err(error) => json!({"gateway": gateway, "error": error.to_string()}),
        }
    });
    Ok(whole(JSON, serde_json::to_vec(&answers.collect::<Vec<_>>())?))
}

async fn laid_out(gateways: &impl Gateways, filter: Filter) -> Result<Answer> {
    let mut traces = TracesData::default();
    // The page hears of a gateway that does not answer from /v1/status.
    for json in ask_all(gateways, "/v1/trace", bytes).await?.into_iter().filter_map(|(_, json)| json.ok()) {
        otlp_json::read_into(&mut traces, &json)?;
    }
    filter.apply(&mut traces);
    Ok(whole(JSON, serde_json::to_vec(&waterfall::lay_out(&traces, CALLS_SHOWN))?))
}

/// The events of all gateways in one stream, since a browser opens only six connections. It ends when
/// a gateway starts or ends, and the page then begins anew.
async fn events(gateways: &impl Gateways) -> Result<Answer> {
    let change = next_change(gateways)?;
    let bodies =
        ask_all(gateways, "/v1/events?follow=true&calls=true", |body| future::ready(Ok(body))).await?;
    let lines = bodies.into_iter().filter_map(|(_, body)| body.ok()).map(|body| {
        let reader = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        FramedRead::new(reader, LinesCodec::new()).map(|line| line.ok()).chain(stream::iter([None])).boxed()
    });
    let frames = stream::select_all(lines)
        .chain(stream::pending())
        .take_until(change)
        .scan((), |(), line| future::ready(line.map(|line| Ok(Frame::data(Bytes::from(line + "\n"))))));
    let head = Response::builder().header(http::header::CONTENT_TYPE, "application/x-ndjson");
    Ok(head.body(StreamBody::new(frames).boxed_unsync())?)
}

/// Begins to watch at once, and is ready when a gateway has started or ended.
fn next_change<G: Gateways>(gateways: &G) -> Result<impl Future<Output = ()> + use<G>> {
    let changed = Arc::new(Notify::new());
    let signal = changed.clone();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        // Listing the folder is an event too.
        if !event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_))) {
            signal.notify_one();
        }
    })?;
    let folder = gateways.folder();
    state::create_private_dir(&folder)?;
    watcher.watch(&folder, RecursiveMode::NonRecursive)?;
    Ok(async move {
        changed.notified().await;
        drop(watcher);
    })
}
