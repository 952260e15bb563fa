//! Listing and steering sessions across the running gateways and the state folder. These are for
//! commands, and read that folder on the caller's thread.

use std::{io, process};

use http::Method;
use http_body_util::BodyExt;

use super::siblings;
use crate::{
    control::Client,
    guard::{self, Guard, SteerError},
    os::lineage,
    report::api::{SessionList, SessionReport, Steer, SteerReceipt, SteerRefused, SteerRequest},
    state::StateDir,
    wire::json,
};

/// The gateways' lists as one, with the sessions and steers that only the state folder holds.
pub fn list(state: &StateDir, mut lists: Vec<SessionList>, only: Option<&str>) -> io::Result<SessionList> {
    let mut stored = Guard::of_stored(state)?.sessions(only);
    let served: Vec<_> = lists.iter().flat_map(|list| &list.sessions).filter(|it| it.is_known()).collect();
    stored.sessions.retain(|session| {
        !served.iter().any(|other| (&other.id, &other.principal) == (&session.id, &session.principal))
    });
    lists.push(stored);
    Ok(guard::merge(lists))
}

/// Sends a steer to the gateway that is best placed to accept it for all that serve its session.
/// `gateways` are the running ones, each with what it knows of that session. If none knows it, its
/// agent may be between two gateways, and the steer is accepted here.
///
/// The outer error means that it is not known whether the steer was accepted.
pub async fn send_steer(
    state: &StateDir,
    gateways: &[(Client, SessionList)],
    request: &SteerRequest,
) -> io::Result<Result<SteerReceipt, SteerRefused>> {
    if lineage::is_launched_server(process::id()) {
        return Ok(Err(SteerError::LaunchedServer.report()));
    }
    let fitness =
        |session: &SessionReport| (session.run.is_some(), session.run == request.run, session.calls);
    let serving = gateways.iter().filter_map(|(gateway, list)| {
        let session = list.sessions.iter().find(|it| it.is_known() && it.principal == request.principal)?;
        Some((gateway, fitness(session)))
    });
    if let Some((gateway, _)) = serving.max_by_key(|(_, fitness)| *fitness) {
        match post(gateway, request).await {
            // It has ended since it was listed, and got nothing.
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {}
            answer => {
                return answer.map_err(|error| {
                    io::Error::other(format!("gateway {} did not answer: {error}", gateway.id))
                });
            }
        }
    }
    Ok(match Guard::of_stored(state).map_err(SteerError::from).and_then(|stored| stored.steer(request)) {
        Ok(mut receipt) => {
            siblings::announce_steer(state, None, &mut receipt).await;
            Ok(receipt)
        }
        Err(error @ SteerError::UnknownSession(_)) if gateways.is_empty() => Err(SteerRefused {
            message: format!("unknown session {:?}: no gateway is running", request.session),
            ..error.report()
        }),
        Err(error) => Err(error.report()),
    })
}

/// This needs no gateway, since each looks in the journal before it delivers.
pub fn cancel_steer(state: &StateDir, id: u32) -> Result<Steer, SteerError> {
    if lineage::is_launched_server(process::id()) {
        return Err(SteerError::LaunchedServer);
    }
    Guard::of_stored(state)?.cancel_steer(id)
}

async fn post(gateway: &Client, request: &SteerRequest) -> io::Result<Result<SteerReceipt, SteerRefused>> {
    let (head, body) = gateway.send(Method::POST, "/v1/steers", json::encode(request)).await?.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    Ok(if head.status.is_success() {
        Ok(serde_json::from_slice(&body)?)
    } else {
        Err(serde_json::from_slice(&body)?)
    })
}
