//! What the relay does with a client's notifications.

use std::sync::Arc;

use super::{Relay, client::ClientState};
use crate::{
    catalog::{Member, Permit},
    telemetry::{self, Carrier},
    wire::{Id, Method, Notification},
};

pub fn take_notification(relay: &Relay, client: &Arc<ClientState>, notification: Notification) {
    let Notification { method, params } = &notification;
    let mut span = relay.context.telemetry.call(method.label(), Carrier::default(), Carrier::default());
    if let Some(revision) = client.revision() {
        span.client(client.transport, revision.as_str(), None);
    }
    match (method, &client.session) {
        (Method::Initialized, _) => client.release_server_requests(),
        (Method::Progress, Some(session)) => session.server_requests.pass_progress(notification),
        (Method::Cancelled, Some(session)) => {
            if let Some(id) = params.bytes("requestId").and_then(Id::new) {
                session.requests.cancel(&id, params.bytes("reason"));
            }
        }
        (Method::RootsChanged | Method::Other(_), _) => tell_own_servers(relay, client, &notification),
        _ => {}
    }
    span.finish(telemetry::Outcome::Ok);
}

/// Sends a notification to the handshake-era servers that have no other client.
fn tell_own_servers(relay: &Relay, client: &ClientState, notification: &Notification) {
    let catalog = relay.view(client);
    let is_allowed = |member: &&Member| {
        notification.method == Method::RootsChanged || member.permit.as_ref().is_none_or(Permit::is_whole)
    };
    let own = catalog.members.iter().filter(|member| !member.server.audience.is_shared()).filter(is_allowed);
    for connection in own.filter_map(|member| member.server.connection()) {
        if connection.revision().is_some_and(|revision| !revision.is_stateless()) {
            if let Some(seat) = connection.seat().filter(|_| notification.method == Method::RootsChanged) {
                seat.hold();
            }
            connection.send(notification.encode());
        }
    }
}
