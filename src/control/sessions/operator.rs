//! Listing and steering sessions across the running gateways and the state folder. These are for
//! commands, and read that folder on the caller's thread.

use std::{io, process};

use bytes::Bytes;
use http::Method;
use serde::de::DeserializeOwned;

use super::siblings;
use crate::{
    control::{Client, gateways::Gateways},
    guard::{self, Guard, SteerError},
    os::lineage,
    report::api::{SessionList, SessionReport, Steer, SteerReceipt, SteerRefused, SteerRequest},
    wire::json,
};

/// The gateways' lists as one, with the sessions and steers that only the state folder holds.
pub fn list(gateways: &Gateways, mut lists: Vec<SessionList>, only: Option<&str>) -> io::Result<SessionList> {
    let Some(state) = gateways.state() else { return Ok(guard::merge(lists)) };
    let mut stored = Guard::of_stored(state)?.sessions(only);
    let served: Vec<_> = lists.iter().flat_map(|list| &list.sessions).filter(|it| it.is_known()).collect();
    stored.sessions.retain(|session| {
        !served.iter().any(|other| (&other.id, &other.principal) == (&session.id, &session.principal))
    });
    lists.push(stored);
    Ok(guard::merge(lists))
}

/// Sends a steer to the gateway that is best placed to accept it for all that serve its session.
/// `running` are those that answer, each with what it knows of that session. If none knows it, its
/// agent may be between two gateways, and the steer is accepted here, or by any replica.
///
/// The outer error means that it is not known whether the steer was accepted.
pub async fn send_steer(
    gateways: &Gateways,
    running: &[(Client, SessionList)],
    request: &SteerRequest,
) -> io::Result<Result<SteerReceipt, SteerRefused>> {
    if lineage::is_launched_server(process::id()) {
        return Ok(Err(SteerError::LaunchedServer.report()));
    }
    let fitness =
        |session: &SessionReport| (session.run.is_some(), session.run == request.run, session.calls);
    let serving = running.iter().filter_map(|(gateway, list)| {
        let session = list.sessions.iter().find(|it| it.is_known() && it.principal == request.principal)?;
        Some((gateway, fitness(session)))
    });
    let best = serving.max_by_key(|(_, fitness)| *fitness).map(|(gateway, _)| gateway);
    let post = |gateway| send(gateway, Method::POST, "/v1/steers", json::encode(request));
    let Some(state) = gateways.state() else {
        return post(best.or(running.first().map(|(gateway, _)| gateway)).ok_or_else(none_answers)?).await;
    };
    if let Some(gateway) = best {
        match post(gateway).await {
            // It has ended since it was listed, and got nothing.
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {}
            answer => return answer,
        }
    }
    Ok(match Guard::of_stored(state).map_err(SteerError::from).and_then(|stored| stored.steer(request)) {
        Ok(mut receipt) => {
            siblings::announce_steer(state, None, &mut receipt).await;
            Ok(receipt)
        }
        Err(error @ SteerError::UnknownSession(_)) if running.is_empty() => Err(SteerRefused {
            message: format!("unknown session {:?}: no gateway is running", request.session),
            ..error.report()
        }),
        Err(error) => Err(error.report()),
    })
}

/// On this machine it needs no gateway, since each looks in the journal before it delivers.
///
/// The outer error means that it is not known whether the steer was cancelled.
pub async fn cancel_steer(gateways: &Gateways, id: u32) -> io::Result<Result<Steer, SteerRefused>> {
    if lineage::is_launched_server(process::id()) {
        return Ok(Err(SteerError::LaunchedServer.report()));
    }
    let Some(state) = gateways.state() else {
        let any = gateways.find().await?.into_iter().next().ok_or_else(none_answers)?;
        return send(&any, Method::DELETE, &format!("/v1/steers/{id}"), Bytes::new()).await;
    };
    let cancelled =
        Guard::of_stored(state).map_err(SteerError::from).and_then(|stored| stored.cancel_steer(id));
    Ok(cancelled.map_err(|refusal| refusal.report()))
}

async fn send<T: DeserializeOwned>(
    gateway: &Client,
    method: Method,
    target: &str,
    body: Bytes,
) -> io::Result<Result<T, SteerRefused>> {
    let silent = |error: io::Error| {
        io::Error::new(error.kind(), format!("gateway {} did not answer: {error}", gateway.id))
    };
    let (status, body) = gateway.send(method, target, body).await.map_err(silent)?;
    if status.is_success() {
        return serde_json::from_slice(&body).map(Ok).map_err(|error| silent(error.into()));
    }
    match serde_json::from_slice::<SteerRefused>(&body) {
        Ok(refused) if !refused.message.is_empty() => Ok(Err(refused)),
        _ => Err(io::Error::other(gateway.refusal(status, &body))),
    }
}

fn none_answers() -> io::Error {
    io::Error::other("no replica answers")
}
