//! The history of calls: read from the state folder, or asked of each replica and put together.

use std::{collections::HashSet, io};

use http::{Method, StatusCode, request::Parts};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Client, Controlled,
    gateways::{self, Answers, Gateways},
    reply::{self, Refusal, Reply},
};
use crate::{
    history::{self, Filter, Listing, Summary, Tallies},
    tasks::blocking,
};

const LISTING: &str = "/v1/calls";
const TALLIES: &str = "/v1/calls/tallies";
/// The most calls that a gateway puts in one answer, which it has to hold whole.
const MOST_CALLS: usize = 50_000;

/// What one gateway has.
#[derive(Serialize, Deserialize)]
struct Part<T> {
    /// The same for gateways that share a state folder, whose calls must count once.
    folder: Option<String>,
    history: T,
}

/// The body of a request for a [`Part`].
#[derive(Serialize, Deserialize, Default)]
#[serde(default)]
struct Question {
    #[serde(flatten)]
    filter: Filter,
    limit: Option<usize>,
}

/// Whether the request is for one of these routes, which only a command on another machine needs.
pub(super) fn serves(head: &Parts) -> bool {
    head.method == Method::POST && [LISTING, TALLIES].contains(&head.uri.path())
}

pub(super) async fn route(controlled: &Controlled, head: &Parts, body: &[u8]) -> Result<Reply, Refusal> {
    let none =
        || Refusal::new(StatusCode::NOT_FOUND, "the gateway has no state folder, and so keeps no history");
    let (Question { filter, limit }, state) =
        (reply::read(body)?, controlled.state.clone().ok_or_else(none)?);
    if let Some(writer) = controlled.gateway.telemetry().history() {
        writer.flush().await;
    }
    let is_listing = head.uri.path() == LISTING;
    let read = move || -> io::Result<Reply> {
        let (folder, limit) = (history::folder_id(&state)?, limit.unwrap_or(MOST_CALLS).min(MOST_CALLS));
        Ok(if is_listing {
            reply::json(&Part { folder, history: history::latest(&state, &filter, limit)? })
        } else {
            reply::json(&Part { folder, history: Tallies::read(&state, &filter)? })
        })
    };
    Ok(blocking(read).await??)
}

/// The last `limit` calls that pass `filter`.
pub async fn latest(gateways: &Gateways, filter: Filter, limit: usize) -> io::Result<Listing> {
    if let Some(state) = gateways.state().cloned() {
        return blocking(move || history::latest(&state, &filter, limit)).await?;
    }
    let question = Question { filter, limit: Some(limit) };
    let (parts, silent) = parts(gateways, LISTING, &question).await?;
    let mut listing = Listing::merge(parts, limit);
    listing.warnings.extend(silent);
    Ok(listing)
}

/// The calls that pass `filter`, by server and tool.
pub async fn summary(gateways: &Gateways, filter: Filter) -> io::Result<Summary> {
    if let Some(state) = gateways.state().cloned() {
        return blocking(move || history::summary(&state, &filter)).await?;
    }
    let (parts, silent) = parts(gateways, TALLIES, &Question { filter, limit: None }).await?;
    let mut summary = Tallies::merge(parts).summary();
    summary.warnings.extend(silent);
    Ok(summary)
}

/// The history of each state folder, and why some replicas gave none.
async fn parts<T: DeserializeOwned>(
    gateways: &Gateways,
    target: &str,
    question: &Question,
) -> io::Result<(Vec<T>, Vec<String>)> {
    let request = |gateway: Client| async move { gateway.post::<Part<T>>(target, question).await };
    let Answers { answered, silent } = gateways::ask(gateways.find().await?, request).await;
    if answered.is_empty() {
        return Err(io::Error::other(silent.join("\n")));
    }
    let mut seen = HashSet::new();
    let parts = answered.into_iter().map(|(_, part)| part).filter(|part| seen.insert(part.folder.clone()));
    Ok((parts.map(|part| part.history).collect(), silent))
}
