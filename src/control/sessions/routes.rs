//! The control API's routes about sessions, steers and hooks.

use std::sync::Arc;

use http::{Method, StatusCode, request::Parts};
use serde::Serialize;

use super::siblings;
use crate::{
    control::{
        CallerPid, Controlled,
        reply::{self, Refusal, Reply},
    },
    guard::{Guard, Moment, SteerError},
    os::lineage,
    report::api,
    tasks::blocking,
};

/// Whether `path` is one of these routes.
pub fn serves(path: &str) -> bool {
    ["/v1/sessions", "/v1/steers", "/v1/hook"].iter().any(|root| path.starts_with(root))
}

/// Whether `path` is one that only hooks and the gateways of one machine use.
pub fn is_local(path: &str) -> bool {
    ["/v1/sessions/handover", "/v1/steers/reload", "/v1/hook"].iter().any(|root| path.starts_with(root))
}

pub(in crate::control) async fn route(
    controlled: &Arc<Controlled>,
    head: &Parts,
    body: &[u8],
) -> Result<Reply, Refusal> {
    let guard = controlled.gateway.guard();
    let segments: Vec<_> = head.uri.path().split('/').skip(2).collect();
    Ok(match (&head.method, &segments[..]) {
        (&Method::GET, ["sessions"]) => {
            let mut query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
            let only = query.find(|(key, _)| key == "session").map(|(_, id)| id.into_owned());
            off_thread(guard, move |guard| reply::json(&guard.sessions(only.as_deref()))).await?
        }
        (&Method::POST, ["sessions", "handover"]) => reply::json(&guard.hand_over(&reply::read(body)?)),
        (&Method::GET, ["steers"]) => reply::json(&off_thread(guard, Guard::steers).await?),
        (&Method::POST, ["steers"]) => {
            let request = reply::read(body)?;
            let mut accepted = as_operator(guard, head, move |guard| guard.steer(&request)).await?;
            if let (Ok(receipt), Some(state)) = (&mut accepted, &controlled.state) {
                siblings::announce_steer(state, Some(&controlled.id), receipt).await;
            }
            verdict(accepted)
        }
        (&Method::POST, ["steers", "reload"]) => reply::json(&off_thread(guard, Guard::reload_steers).await?),
        (&Method::DELETE, ["steers", id]) => {
            let id = id.parse().map_err(bad("a steer's id"))?;
            verdict(as_operator(guard, head, move |guard| guard.cancel_steer(id)).await?)
        }
        (&Method::POST, ["hook"]) => {
            let report: api::HookReport = reply::read(body)?;
            let moment: Moment = report.moment.parse().map_err(bad("the moment"))?;
            reply::json(&guard.hook(moment, &report, &controlled.gateway.report().servers))
        }
        (&Method::POST, ["hook", "receipt"]) => {
            reply::json(&guard.hook_receipt(reply::read(body)?).map_err(bad("a steer's time"))?)
        }
        _ => return Err(Refusal::no_route(head)),
    })
}

/// Does `work`, unless the request comes from a server that a gateway launched.
async fn as_operator<T: Send + 'static>(
    guard: &Guard,
    head: &Parts,
    work: impl FnOnce(&Guard) -> Result<T, SteerError> + Send + 'static,
) -> Result<Result<T, SteerError>, Refusal> {
    let caller = head.extensions.get::<CallerPid>().map(|caller| caller.0);
    let unless_launched = move |guard: &Guard| {
        if caller.is_some_and(lineage::is_launched_server) {
            Err(SteerError::LaunchedServer)
        } else {
            work(guard)
        }
    };
    off_thread(guard, unless_launched).await
}

fn verdict(outcome: Result<impl Serialize, SteerError>) -> Reply {
    use SteerError::*;
    let refusal = match outcome {
        Ok(message) => return reply::json(&message),
        Err(refusal) => refusal,
    };
    let mut reply = reply::json(&refusal.report());
    *reply.status_mut() = match refusal {
        EmptyText | TextTooLong(_) => StatusCode::BAD_REQUEST,
        LaunchedServer => StatusCode::FORBIDDEN,
        UnknownSession(_) | UnknownSteer(_) => StatusCode::NOT_FOUND,
        NotRunning(_) | WrongRun { .. } | BeingDelivered(_) => StatusCode::CONFLICT,
        QueueFull(_) => StatusCode::TOO_MANY_REQUESTS,
        Journal(_) => StatusCode::INSUFFICIENT_STORAGE,
    };
    reply
}

async fn off_thread<T: Send + 'static>(
    guard: &Guard,
    work: impl FnOnce(&Guard) -> T + Send + 'static,
) -> Result<T, Refusal> {
    let guard = guard.clone();
    Ok(blocking(move || work(&guard)).await?)
}

fn bad<E: std::fmt::Display>(what: &str) -> impl Fn(E) -> Refusal {
    move |error| Refusal::new(StatusCode::BAD_REQUEST, format!("{what} cannot be read: {error}"))
}
