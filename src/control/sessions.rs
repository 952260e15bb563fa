//! The control API's routes about sessions, steers and hooks, and what gateways ask of each other.

use std::sync::Arc;

use futures_util::{FutureExt, future::join_all};
use http::{Method, StatusCode, request::Parts};
use hyper::body::Incoming;
use serde::Serialize;
use tokio::task::spawn_blocking;

use super::{
    Client, ControlError, Controlled,
    reply::{self, Refusal, Reply},
};
use crate::{
    guard::{self, Moment},
    report::api,
    state::StateDir,
};

/// Whether `path` is one of these routes.
pub(super) fn serves(path: &str) -> bool {
    ["/v1/sessions", "/v1/steers", "/v1/hook"].iter().any(|root| path.starts_with(root))
}

pub(super) async fn route(
    controlled: &Arc<Controlled>,
    head: &Parts,
    body: Incoming,
) -> Result<Reply, Refusal> {
    let guard = &controlled.gateway.relay().guard;
    let segments: Vec<_> = head.uri.path().split('/').skip(2).collect();
    Ok(match (&head.method, &segments[..]) {
        (&Method::GET, ["sessions"]) => {
            let mut query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
            let (guard, only) =
                (guard.clone(), query.find(|(key, _)| key == "session").map(|(_, id)| id.into_owned()));
            // Redacting thousands of sessions would hold up the calls on this thread.
            off_thread(move || reply::json(&guard.sessions(only.as_deref()))).await?
        }
        (&Method::POST, ["sessions", "handover"]) => reply::json(&guard.hand_over(&reply::read(body).await?)),
        (&Method::GET, ["steers"]) => reply::json(&guard.steers()),
        (&Method::POST, ["steers"]) => steer(controlled, reply::read(body).await?).await?,
        (&Method::POST, ["steers", "reload"]) => reply::json(&guard.reload_steers()),
        (&Method::DELETE, ["steers", id]) => {
            verdict(guard.cancel_steer(id.parse().map_err(bad("a steer's id"))?))
        }
        (&Method::POST, ["hook"]) => {
            let report: api::HookReport = reply::read(body).await?;
            let moment: Moment = report.moment.parse().map_err(bad("the moment"))?;
            reply::json(&guard.hook(moment, &report, &controlled.gateway.report().servers))
        }
        (&Method::POST, ["hook", "receipt"]) => {
            reply::json(&guard.hook_receipt(reply::read(body).await?).map_err(bad("a steer's time"))?)
        }
        (method, _) => {
            return Err(Refusal::new(
                StatusCode::NOT_FOUND,
                format!("there is no {method} {}", head.uri.path()),
            ));
        }
    })
}

/// A gateway's place among the user's gateways. Drop it before the gateway shuts down.
pub(super) struct Membership(Arc<Controlled>);

impl Membership {
    pub fn begin(controlled: &Arc<Controlled>) -> Self {
        share_handovers(controlled);
        if let Err(error) = guard::retract_last_words(&controlled.state, &controlled.gateway.report().servers)
        {
            tracing::warn!("a hook may tell of a failure that is over: {error}");
        }
        Self(controlled.clone())
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let Controlled { gateway, state, .. } = &*self.0;
        if let Err(error) = gateway.relay().guard.leave_last_words(state, &gateway.report().servers) {
            tracing::warn!("no hook will tell the agent of the failed servers: {error}");
        }
    }
}

/// Lets the gateway's guard ask the others for their parts of a handover.
fn share_handovers(controlled: &Controlled) {
    let (state, id) = (controlled.state.clone(), controlled.id.clone());
    controlled.gateway.relay().guard.ask_siblings_with(move |request| {
        let (state, id) = (state.clone(), id.clone());
        async move {
            let (awake, _suspended) = siblings(&state, &id).await;
            let parts =
                join_all(awake.iter().map(|sibling| sibling.post_briefly("/v1/sessions/handover", &request)));
            let warn = |error: &ControlError| tracing::warn!("a handover may lack some calls: {error}");
            parts.await.into_iter().filter_map(|part| part.inspect_err(warn).ok()).collect()
        }
        .boxed()
    });
}

/// The other gateways hear of a steer before it is acknowledged, since the session's next result may be theirs.
async fn steer(controlled: &Controlled, request: api::SteerRequest) -> Result<Reply, Refusal> {
    let guard = controlled.gateway.relay().guard.clone();
    let mut accepted = off_thread(move || guard.steer(&request)).await?;
    if let Ok(receipt) = &mut accepted {
        let (awake, suspended) = siblings(&controlled.state, &controlled.id).await;
        let nudges =
            awake.iter().chain(&suspended).map(|it| it.post_briefly::<Vec<String>>("/v1/steers/reload", &()));
        let silent = join_all(nudges).await.into_iter().filter_map(Result::err);
        receipt.warnings.extend(silent.map(|error| format!("{error}; its results may not carry this steer")));
    }
    Ok(verdict(accepted))
}

/// The other gateways: those that can answer, and those that are suspended.
async fn siblings(state: &StateDir, own_id: &str) -> (Vec<Client>, Vec<Client>) {
    let all = Client::all(state).await.unwrap_or_else(|error| {
        tracing::warn!("the other gateways cannot be found: {error}");
        Vec::new()
    });
    all.into_iter().filter(|client| client.id != own_id).partition(|client| !client.is_suspended())
}

fn verdict(outcome: Result<impl Serialize, guard::Refusal>) -> Reply {
    use guard::Refusal::*;
    let refusal = match outcome {
        Ok(message) => return reply::json(&message),
        Err(refusal) => refusal,
    };
    let mut reply = reply::json(&refusal.report());
    *reply.status_mut() = match refusal {
        EmptyText | TextTooLong(_) => StatusCode::BAD_REQUEST,
        UnknownSession(_) | UnknownSteer(_) => StatusCode::NOT_FOUND,
        NotRunning(_) | WrongRun { .. } | BeingDelivered(_) => StatusCode::CONFLICT,
        QueueFull(_) => StatusCode::TOO_MANY_REQUESTS,
        Journal(_) => StatusCode::INSUFFICIENT_STORAGE,
    };
    reply
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Refusal> {
    spawn_blocking(work).await.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}

fn bad<E: std::fmt::Display>(what: &str) -> impl Fn(E) -> Refusal {
    move |error| Refusal::new(StatusCode::BAD_REQUEST, format!("{what} cannot be read: {error}"))
}
