//! What the page asks for. A question goes to every gateway, and a command to one.

use std::{error::Error, future, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use serde::de::DeserializeOwned;
use serde_json::{Value, json, value::RawValue};
use tokio::time::timeout;

use super::{Answer, parameter, refusal, whole};
use crate::{
    control::{Arrivals, Client},
    report::api::Status,
    state::StateDir,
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

pub async fn answer(request: Request<Incoming>, state: &StateDir) -> Result<Answer> {
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let segments: Vec<_> = path.split('/').skip(1).collect();
    match (method.as_str(), &segments[..]) {
        ("GET", ["v1", "status"]) => gathered(state, &path, with_facts).await,
        ("GET", ["v1", "tools" | "sessions"]) => gathered(state, &path, |body: Value| body).await,
        ("GET", ["v1", "events"]) => events(state).await,
        ("GET", ["v1", "waterfall"]) => {
            let failed = parameter(&request, "failed").is_some_and(|value| value == "true");
            laid_out(state, Filter { server: parameter(&request, "server"), session: None, failed }).await
        }
        ("POST", ["gateways", gateway, "v1", "refresh" | "restart" | "steers"])
        | ("DELETE", ["gateways", gateway, "v1", "steers", _]) => {
            let body = Limited::new(request.into_body(), LONGEST_COMMAND).collect().await?.to_bytes();
            let target = format!("/{}", segments[2..].join("/"));
            let gateway = Client::all(state).await?.into_iter().find(|running| running.id == *gateway);
            let gateway = gateway.ok_or("that gateway has ended")?;
            let (head, body) = gateway.send(method, &target, body).await?.into_parts();
            let mut answer = whole(JSON, body.collect().await?.to_bytes());
            *answer.status_mut() = head.status;
            Ok(answer)
        }
        _ => Ok(refusal(StatusCode::NOT_FOUND, "the page has nothing at this address")),
    }
}

/// Each gateway's id, with its answer to `ask`.
async fn ask_all<T, F: Future<Output = Result<T>>>(
    state: &StateDir,
    ask: impl Fn(Client) -> F,
) -> Result<Vec<(String, Result<T>)>> {
    let answers = Client::all(state).await?.into_iter().map(|gateway| {
        let (id, answer) = (gateway.id.clone(), timeout(PATIENCE, ask(gateway)));
        async { (id, answer.await.unwrap_or_else(|_| Err(format!("no answer within {PATIENCE:?}").into()))) }
    });
    Ok(join_all(answers).await)
}

async fn get_all<T: DeserializeOwned>(state: &StateDir, target: &str) -> Result<Vec<(String, Result<T>)>> {
    ask_all(state, |gateway| async move { Ok(gateway.get(target).await?) }).await
}

async fn gathered<T: DeserializeOwned>(
    state: &StateDir,
    target: &str,
    show: fn(T) -> Value,
) -> Result<Answer> {
    let answers = get_all(state, target).await?.into_iter().map(|(gateway, body)| match body {
        Ok(body) => json!({"gateway": gateway, "body": show(body)}),
        Err(error) => json!({"gateway": gateway, "error": error.to_string()}),
    });
    Ok(whole(JSON, serde_json::to_vec(&answers.collect::<Vec<_>>())?))
}

/// Adds to each failure its evidence in the rows that the terminal shows.
fn with_facts(status: Status) -> Value {
    let mut shown = json!(status);
    for (at, server) in status.servers.iter().enumerate() {
        if let Some(failure) = &server.failure {
            let rows = failure.evidence.as_ref().map(|evidence| evidence.rows(&failure.message));
            shown["servers"][at]["failure"]["facts"] = json!(rows.unwrap_or_default());
        }
    }
    shown
}

async fn laid_out(state: &StateDir, filter: Filter) -> Result<Answer> {
    let mut traces = TracesData::default();
    for (_, answer) in get_all::<Box<RawValue>>(state, "/v1/trace").await? {
        // The page hears of a gateway that does not answer from /v1/status.
        let Ok(json) = answer else { continue };
        otlp_json::read_into(&mut traces, json.get().as_bytes())?;
    }
    filter.apply(&mut traces);
    Ok(whole(JSON, serde_json::to_vec(&waterfall::lay_out(&traces, CALLS_SHOWN))?))
}

/// The events of all gateways in one stream, since a browser opens only six connections. It ends when
/// a gateway starts or ends, and the page then begins anew.
async fn events(state: &StateDir) -> Result<Answer> {
    let arrivals = Arrivals::watch(state)?;
    let follow =
        |gateway: Client| async move { Ok(gateway.lines("/v1/events?follow=true&calls=true").await?) };
    let streams = ask_all(state, follow).await?.into_iter().filter_map(|(_, lines)| lines.ok());
    // `None` marks the end of one gateway's events, and so of them all.
    let frames = stream::select_all(streams.map(|lines| lines.map(Some).chain(stream::iter([None])).boxed()))
        .chain(stream::pending())
        .take_until(async move { arrivals.next().await })
        .scan((), |(), line| future::ready(line))
        .map(|line| Ok(Frame::data(Bytes::from([&line[..], b"\n"].concat()))));
    let head = Response::builder().header(http::header::CONTENT_TYPE, "application/x-ndjson");
    Ok(head.body(StreamBody::new(frames).boxed_unsync())?)
}
