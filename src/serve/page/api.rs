//! What the page asks for. It is answered from every running gateway.

use std::{error::Error, future, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http::{Request, StatusCode};
use hyper::body::Incoming;
use percent_encoding::percent_decode_str;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{parameter, refusal};
use crate::{
    control::{
        Client, calls,
        gateways::{self, Gateways},
        reply::{self, Refusal, Reply, whole},
        sessions,
    },
    history,
    report::{
        api::{Status, SteerRefused, SteerRequest},
        command::spell,
    },
    telemetry::{
        otlp_json::TracesData,
        waterfall::{self, Filter},
    },
    wire::header::JSON,
};

/// A gateway that takes longer is reported, so that it holds up the others no further.
const PATIENCE: Duration = Duration::from_secs(2);
const CALLS_SHOWN: usize = 50;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub async fn answer(request: Request<Incoming>, source: &Gateways) -> Result<Reply> {
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let (server, failed) =
        (parameter(&request, "server"), parameter(&request, "failed").is_some_and(|it| it == "true"));
    match (method.as_str(), &segments[..]) {
        ("GET", ["v1", "status"]) => gathered(source, &path, with_facts).await,
        ("GET", ["v1", "tools"]) => gathered(source, &path, |body: Value| body).await,
        ("GET", ["v1", "sessions"]) => {
            let lists = get_all(source, &path).await?.answered.into_iter().map(|(_, list)| list);
            Ok(reply::json(&sessions::list(source, lists.collect(), None)?))
        }
        ("POST", ["v1", "steers"]) => steer(source, &serde_json::from_slice(&body_of(request).await?)?).await,
        ("DELETE", ["v1", "steers", id]) => Ok(verdict(sessions::cancel_steer(source, id.parse()?).await?)),
        ("GET", ["v1", "events"]) => events(source).await,
        ("GET", ["v1", "waterfall"]) => laid_out(source, Filter { server, session: None, failed }).await,
        ("GET", ["v1", "history"]) => {
            let filter = history::Filter { server, only_errors: failed, ..Default::default() };
            let summary = calls::summary(source, filter.clone()).await?;
            let latest = calls::latest(source, filter, CALLS_SHOWN).await?;
            Ok(reply::json(&json!({"summary": summary, "latest": latest})))
        }
        ("POST", ["gateways", gateway, "v1", "refresh" | "restart"]) => {
            let body = body_of(request).await?;
            let target = format!("/{}", segments[2..].join("/"));
            let id = percent_decode_str(gateway).decode_utf8_lossy();
            let gateway = source.find().await?.into_iter().find(|running| running.id == id);
            let gateway = gateway.ok_or("that gateway has ended")?;
            let (status, body) = gateway.send(method, &target, body).await?;
            let mut answer = whole(JSON, body);
            *answer.status_mut() = status;
            Ok(answer)
        }
        _ => Ok(refusal(StatusCode::NOT_FOUND, "the page has nothing at this address")),
    }
}

async fn body_of(request: Request<Incoming>) -> Result<Bytes> {
    Ok(reply::collect(request.into_body()).await.map_err(|Refusal(_, reason)| reason)?)
}

async fn steer(source: &Gateways, request: &SteerRequest) -> Result<Reply> {
    let knowing =
        get_all(source, &gateways::target("/v1/sessions", [("session", &*request.session)])).await?;
    Ok(verdict(sessions::send_steer(source, &knowing.answered, request).await?))
}

fn verdict(outcome: std::result::Result<impl Serialize, SteerRefused>) -> Reply {
    outcome.map_or_else(|refused| refusal(StatusCode::CONFLICT, refused.message), |done| reply::json(&done))
}

async fn get_all<T: DeserializeOwned>(source: &Gateways, target: &str) -> Result<gateways::Answers<T>> {
    let get = |gateway: Client| async move { gateway.get_within(PATIENCE, target).await };
    Ok(gateways::ask(source.find().await?, get).await)
}

async fn gathered<T: DeserializeOwned>(
    source: &Gateways,
    target: &str,
    show: fn(T) -> Value,
) -> Result<Reply> {
    let gateways::Answers { answered, silent } = get_all(source, target).await?;
    let answered =
        answered.into_iter().map(|(gateway, body)| json!({"gateway": gateway.id, "body": show(body)}));
    Ok(reply::json(&Vec::from_iter(answered.chain(silent.iter().map(|why| json!({"error": why}))))))
}

/// Gives each failure its evidence in rows, and its fix in the words, that the terminal shows.
fn with_facts(status: Status) -> Value {
    let mut shown = json!(status);
    for (at, server) in status.servers.iter().enumerate() {
        shown["servers"][at]["warnings"] = server.warnings.iter().map(|warning| spell(warning)).collect();
        if let Some(failure) = &server.failure {
            let rows = failure.evidence.as_ref().map(|evidence| evidence.rows(&failure.message));
            let shown = &mut shown["servers"][at]["failure"];
            shown["facts"] = json!(rows.unwrap_or_default());
            shown["hint"] = spell(&failure.advice()).into();
        }
    }
    shown
}

async fn laid_out(source: &Gateways, filter: Filter) -> Result<Reply> {
    // The page hears of a gateway that does not answer from /v1/status.
    let answered = get_all::<TracesData>(source, "/v1/trace").await?.answered;
    let spans = answered.into_iter().flat_map(|(_, traces)| traces.resource_spans);
    let mut traces = TracesData { resource_spans: spans.collect() };
    filter.apply(&mut traces);
    Ok(reply::json(&waterfall::lay_out(&traces, CALLS_SHOWN)))
}

/// The events of all gateways in one stream, since a browser opens only six connections. It ends when
/// a gateway starts or ends, and the page then begins anew.
async fn events(source: &Gateways) -> Result<Reply> {
    let arrivals = source.watch()?;
    let streams = source.find().await?.into_iter().map(|gateway| events_of(gateway).flatten_stream().boxed());
    let lines = stream::select_all(streams)
        .chain(stream::pending())
        .take_until(async move { arrivals.next().await })
        .scan((), |(), line| future::ready(line));
    Ok(reply::lines(lines))
}

/// One gateway's events, and then `None`. A suspended gateway holds up no other: it answers when it is
/// resumed, and the first line has the page ask it for the rest.
async fn events_of(gateway: Client) -> impl Stream<Item = Option<Bytes>> {
    let lines = gateway.lines("/v1/events?follow=true&calls=true").await.ok();
    if lines.is_none() {
        // Otherwise the page would begin anew as fast as it can.
        sleep(PATIENCE).await;
    }
    let lines = lines.map(|lines| stream::iter([Bytes::from(r#"{"kind":"answering"}"#)]).chain(lines));
    stream::iter(lines).flatten().map(Some).chain(stream::iter([None]))
}
