//! What the listener tells those who run the gateway: its readiness, its metrics, and the control API.

use std::sync::Arc;

use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::json;

use super::{
    Front,
    body::{Body, whole},
    door::Pass,
    peer::Peer,
    received::Received,
    rejection::Rejection,
};
use crate::{
    gateway::Gateway,
    report::ServerReport,
    tasks,
    telemetry::METRICS_CONTENT_TYPE,
    wire::{self, json},
};

/// Anyone may ask, so it gives stages and causes, and no messages or evidence.
pub(super) fn readiness(front: &Front, names_servers: bool) -> Response<Body> {
    let (gateway, audit) = (&front.gateway, front.gateway.telemetry().audit());
    let is_audit_failing = audit.fault().is_some();
    let has_left = front.replicas.as_ref().is_some_and(|replicas| replicas.has_left());
    let ready = gateway.is_ready() && !is_audit_failing && !has_left;
    let mut answer = json!({"ready": ready});
    if audit.is_on() {
        answer["audit"] = if is_audit_failing { "failing" } else { "ok" }.into();
    }
    // An issuer's outage is every replica's, and named tokens and known keys outlast it: the gateway stays ready.
    if let Some(issuer) = &front.door.roll(gateway).issuer {
        answer["issuer"] = if issuer.keys.known.borrow().fault.is_some() { "failing" } else { "ok" }.into();
    }
    // Calls go on without the store, so the gateway stays ready.
    if let Some(replicas) = &front.replicas {
        answer["store"] = if replicas.store.outage().is_some() { "failing" } else { "ok" }.into();
    }
    if names_servers {
        let line = |ServerReport { name, state, required, stage, failure, .. }| {
            let (stage, cause) = failure.map_or((stage, None), |it| (Some(it.stage), Some(it.cause)));
            json!({"name": name, "state": state, "required": required, "stage": stage, "cause": cause})
        };
        answer["servers"] = gateway.report().servers.into_iter().map(line).collect();
    }
    let status = if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    whole(status, wire::header::JSON, json::encode(&answer).into())
}

/// Writing out thousands of series would hold up the calls on this thread.
pub(super) async fn metrics(gateway: &Gateway) -> Result<Response<Body>, Rejection> {
    let telemetry = gateway.telemetry().clone();
    match tasks::blocking(move || telemetry.metrics_text()).await {
        Ok(text) => Ok(whole(StatusCode::OK, METRICS_CONTENT_TYPE, Bytes::from(text).into())),
        Err(error) => Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())),
    }
}

/// Answers an operator's request to the control API, which a program that embeds the gateway does not have.
#[cfg_attr(not(feature = "cli"), expect(unused_variables))]
pub(super) async fn control(
    front: &Arc<Front>,
    pass: Pass,
    request: Received,
    peer: &Peer,
) -> Result<Response<Body>, Rejection> {
    #[cfg(feature = "cli")]
    if let Some(api) = &front.control {
        if let Some(replicas) = &front.replicas {
            if request.head.uri.path() == "/v1/replicas" {
                let addresses = json::encode(&replicas.addresses());
                return Ok(whole(StatusCode::OK, wire::header::JSON, addresses.into()));
            }
            if let Some(address) = replicas.other_named_in(&request.head.headers) {
                return replicas.ask(front, address, request).await;
            }
        }
        let operator = crate::control::Operator { user: pass.user(), address: Some(peer.address().ip()) };
        let reply = api.answer_remote(operator, &request.head, request.text).await;
        return Ok(streams::until_lapse(reply, front.clone(), pass, request.answering).map(Body::of_bytes));
    }
    Err(Rejection::new(StatusCode::NOT_FOUND, "this gateway is part of a program, and has no control API"))
}

#[cfg(feature = "cli")]
mod streams {
    use std::{sync::Arc, task::Poll};

    use bytes::Bytes;
    use futures_util::{StreamExt, stream};
    use http_body_util::{BodyExt, StreamBody};
    use hyper::body::{Body as _, Frame};

    use crate::{
        config::{Settings, User},
        control::reply::Reply,
        serve::http::{
            Front,
            activity::Answering,
            door::{Pass, Tenure},
        },
    };

    /// Ends a reply of lines when its reader is no longer an operator, or the gateway stops. While it has
    /// nothing to say it sends an empty line now and then, so that a balancer keeps it open.
    pub fn until_lapse(reply: Reply, front: Arc<Front>, pass: Pass, mut answering: Answering) -> Reply {
        if reply.body().size_hint().exact().is_some() {
            return reply;
        }
        answering.begin_stream();
        let end = async move {
            let stays = |user: &Arc<User>, settings: &Settings| settings.access.is_operator(user);
            tokio::select! {
                _ = front.door.lapse(&front.gateway, &pass, Tenure::Stream, stays) => {}
                () = front.stopping.cancelled() => {}
            }
        };
        reply.map(|body| {
            let mut lines = body.into_data_stream();
            let kept_alive = stream::poll_fn(move |cx| match lines.poll_next_unpin(cx) {
                Poll::Pending if answering.has_ticked(1) => Poll::Ready(Some(Ok(Bytes::from_static(b"\n")))),
                other => other,
            });
            StreamBody::new(kept_alive.take_until(end).map(|line| line.map(Frame::data))).boxed_unsync()
        })
    }
}
