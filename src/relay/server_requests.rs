//! Finds the client for a request that a handshake-era server makes, and passes it on.

use std::sync::Arc;

use super::{
    Relay,
    caller::Caller,
    client::{Asker, ClientState, capabilities::lacking},
    outbox::Outbox,
    upstream_request::UpstreamRequest,
};
use crate::{
    discovery::{Lease, Server},
    upstream::Connection,
    wire::{Id, Method, Notification, Request, error, meta},
};

/// Deals with a request that came during the caller's call. Gives it back if the call must be parked for it.
pub(super) fn during_call(
    relay: &Relay,
    caller: &Caller,
    call: &UpstreamRequest,
    Lease { server, connection, .. }: &Lease,
    asked: Request,
) -> Option<Request> {
    let can_be_parked = call.method.may_require_input()
        && matches!(asked.method, Method::CreateMessage | Method::Elicit | Method::ListRoots);
    let refusal = if asked.method == Method::ListRoots && withholds_roots(relay, server) {
        "clients share this server, so it gets no roots; with \"sharing\": \"per-session\" it does".into()
    } else if relay.tasks.is_anothers(server, &asked.params, &caller.client) {
        outside_calls(relay, server, connection, asked);
        return None;
    } else if !caller.is_stateless() {
        caller.client.release_server_requests();
        pass_on(relay, &caller.client, server, connection, asked, &caller.stream);
        return None;
    } else if let Some(needed) = lacking(&caller.capabilities(), &asked.method, &asked.params) {
        format!("the client has not declared {needed}")
    } else if can_be_parked {
        return Some(asked);
    } else {
        format!("a stateless client cannot be sent {} during {}", asked.method, call.method)
    };
    connection.respond(&asked.id, &Err(error::new(error::METHOD_NOT_FOUND, refusal)));
    None
}

/// Deals with a request that no call in flight accounts for.
pub(super) fn outside_calls(relay: &Relay, server: &Server, connection: &Arc<Connection>, asked: Request) {
    let client = relay
        .sole_client_of(server)
        .or_else(|| relay.tasks.expose_related(server, &mut asked.params.clone()));
    match client.as_ref().and_then(|client| Some((client, client.standalone()?))) {
        Some((client, stream)) => pass_on(relay, client, server, connection, asked, &stream),
        None => {
            relay.instances.called_by.note_request(server, &asked.method);
            let reason = "rollcall cannot tell which client this request is for, since several have used this server. \
                If the call is made again it runs apart from theirs, as with \"sharing\": \"per-session\"";
            tracing::info!(server = server.name(), "{} was refused: {reason}", asked.method);
            connection.respond(&asked.id, &Err(error::new(error::METHOD_NOT_FOUND, reason)));
        }
    }
}

/// Passes on a server's cancellation of its own request.
pub(super) fn withdraw(relay: &Relay, from: &Arc<Connection>, Notification { params, .. }: Notification) {
    let Some(withdrawn) = params.bytes("requestId").and_then(Id::new) else { return };
    for client in relay.subscriptions.sessions() {
        if let Some((requests, stream)) = client.server_requests().zip(client.standalone())
            && let Some(id) = requests.find(from, &withdrawn)
        {
            return requests.withdraw(id, params, &stream);
        }
    }
}

/// A server keeps roots for all its later calls, so one client's would hold for the next client too.
fn withholds_roots(relay: &Relay, server: &Server) -> bool {
    server.audience.is_shared() && !relay.context.settings().shared_capabilities.contains_key("roots")
}

fn pass_on(
    relay: &Relay,
    client: &Arc<ClientState>,
    server: &Server,
    connection: &Arc<Connection>,
    Request { id, method, mut params }: Request,
    stream: &Outbox,
) {
    let meta = params.object(meta::META).unwrap_or_default();
    let asker = Asker::Server {
        connection: Arc::downgrade(connection),
        id,
        progress_token: meta.bytes(meta::PROGRESS_TOKEN),
        related_task: meta.bytes(meta::RELATED_TASK),
    };
    relay.tasks.expose_related(server, &mut params);
    relay.elicitations.note(client, server, &params);
    client.ask(server.name(), (&method, params), asker, stream);
    // The client's `initialize` may be waiting for this very server.
    relay.context.changed.notify_waiters();
}
