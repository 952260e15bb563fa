//! Forward: sees one request through to its server and back.

mod tool_call;

use std::{future::poll_fn, pin::pin, sync::Arc};

use tokio::time::timeout_at;

pub(super) use self::tool_call::forward_tool_call;
use super::authorize;
use crate::{
    config::Target,
    discovery::{Lease, Observer, Server},
    relay::{
        Relay,
        answer::{Answer, NoResult, tool_error},
        bridge,
        caller::Caller,
        server_requests,
        upstream_request::{Deadline, InFlight, UpstreamRequest},
    },
    telemetry::{Peer, Transport},
    upstream::{Ask, Broken, Exchange, Fault, Purpose},
    wire::{Message, Method, Notification, Outcome, Request, error, meta},
};

/// Why a request in flight is followed no further.
enum InFlightOutcome {
    Answered(Outcome),
    /// The server has a request that this client can be sent only in a result.
    Asked(Request),
    Broken(Broken),
}

/// Sends the request on, and gives its answer in the client's revision, within the server's `callTimeout`.
pub(super) async fn forward(relay: &Relay, caller: &mut Caller, request: &mut UpstreamRequest) -> Answer {
    caller.span.server(request.server.name());
    let resumed = relay.parking.unpark(caller, request)?;
    authorize::before_sending(relay, caller, request, resumed.is_some())?;
    let (server, deadline) = match &resumed {
        // A reload may have replaced the server while the call was parked.
        Some(in_flight) => (in_flight.lease.server.clone(), in_flight.deadline),
        None => (relay.instances.server_for(caller, &request.server)?, Deadline::of(caller, &request.server)),
    };
    request.server = server;
    if relay.tasks.needs_key(caller, &request.params) {
        Box::pin(relay.tasks.load_key()).await;
    }
    match timeout_at(deadline.at.into(), run_rounds(relay, caller, request, resumed, deadline)).await {
        Ok(Err(NoResult::Outage(mut outage))) => {
            outage.may_have_run |= request.rounds.has_required_input;
            Err(NoResult::Outage(outage))
        }
        Ok(answer) => answer,
        Err(_) => Err(deadline.missed(&request.server, request.rounds.count > 0)),
    }
}

/// Sends the request until it has a final answer: again with the input that the server requires, and
/// once more if the server provably did not start on it.
async fn run_rounds(
    relay: &Relay,
    caller: &mut Caller,
    request: &mut UpstreamRequest,
    mut resumed: Option<Box<InFlight>>,
    deadline: Deadline,
) -> Answer {
    let mut may_retry = resumed.is_none();
    // Held while the client answers a round, so that the server is not stopped for being idle.
    let mut _between_rounds = None;
    loop {
        let sent = match resumed.take() {
            Some(in_flight) => {
                request.rounds.count = 1;
                Ok(*in_flight)
            }
            None => {
                _between_rounds = None;
                let lease = lease(relay, caller, &request.server).await?;
                send(caller, request, lease, deadline)
            }
        };
        let mut in_flight = match sent {
            Ok(in_flight) => in_flight,
            Err(_) if std::mem::take(&mut may_retry) => continue,
            Err(broken) => return Err(NoResult::broken(&request.server, &broken)),
        };
        let outcome = follow(relay, caller, request, &mut in_flight).await;
        if request.method == Method::CallTool {
            report_to_server(&in_flight.lease, &outcome);
        }
        let outcome = match outcome {
            InFlightOutcome::Answered(outcome) => outcome,
            InFlightOutcome::Asked(asked) => {
                return relay.parking.park(&relay.context, caller, request, Box::new(in_flight), asked);
            }
            InFlightOutcome::Broken(broken) => {
                if broken.fault.spares_open_requests() {
                    in_flight.lease.connection.fail(broken.fault.clone());
                    // The next lease waits for a new handshake.
                    if !broken.may_have_run && std::mem::take(&mut may_retry) {
                        continue;
                    }
                }
                return Err(NoResult::broken(&request.server, &broken));
            }
        };
        let from = in_flight.lease.agreement.revision;
        match outcome {
            Ok(result)
                if from.is_stateless() && !caller.is_stateless() && bridge::requires_input(&result) =>
            {
                _between_rounds = Some(Box::new(in_flight));
                Box::pin(bridge::answer_round(caller, request, result)).await?;
            }
            Ok(result) => return Ok(bridge::result_for(relay, caller, request, &in_flight, result)),
            Err(error) => return bridge::error_for(relay, caller, request, from, error),
        }
    }
}

async fn lease(relay: &Relay, caller: &Caller, server: &Arc<Server>) -> Result<Lease, NoResult> {
    let most_calls = relay.context.settings().limits.calls_in_flight;
    let lease = server.lease(most_calls).await.map_err(|why| NoResult::unavailable(server, why))?;
    // A stateless server on HTTP sends nothing but on each call's own stream.
    let names_its_calls = lease.agreement.revision.is_stateless() && lease.connection.has_request_streams();
    if server.audience.is_shared() && !names_its_calls {
        relay.instances.called_by.note_call(server, &lease.connection, caller.client.owner());
    }
    if let Some(level) = caller.level().filter(|_| !lease.agreement.revision.is_stateless()) {
        server.subscriptions().want_logs(level);
        Box::pin(server.subscriptions().synced()).await;
    }
    Ok(lease)
}

fn send(
    caller: &mut Caller,
    request: &mut UpstreamRequest,
    lease: Lease,
    deadline: Deadline,
) -> Result<InFlight, Broken> {
    let (connection, revision) = (&lease.connection, lease.agreement.revision);
    let config = request.server.config();
    let address = match &config.target {
        Ok(Target::Remote(remote)) => remote.url.host_str().zip(remote.url.port_or_known_default()),
        _ => None,
    };
    let transport = if address.is_some() { Transport::Http } else { Transport::Stdio };
    let traceparent = caller.span.upstream_start(Peer { transport, protocol: revision.as_str(), address });
    let id = connection.mint();
    let mut headers = if revision.is_stateless() { request.headers.clone() } else { Vec::new() };
    headers.extend(caller.headers_for(&config));
    let ask = Ask {
        id,
        method: request.method.clone(),
        params: bridge::params_for(caller, request.params.clone(), revision, id, traceparent),
        purpose: Purpose::Call { client: caller.client.id },
        revision: Some(revision),
        headers,
    };
    let exchange = Exchange::start(connection, ask)?;
    request.rounds.begin();
    request.sent_headers = revision.is_stateless() && connection.has_request_streams();
    Ok(InFlight { exchange, lease, deadline, backlog: Vec::new(), cancellation: caller.cancellation.clone() })
}

/// Passes on what the server sends, until it answers or the call has to be parked.
async fn follow(
    relay: &Relay,
    caller: &Caller,
    request: &mut UpstreamRequest,
    in_flight: &mut InFlight,
) -> InFlightOutcome {
    loop {
        let next = match in_flight.backlog.is_empty() {
            true => next_message(caller, in_flight).await,
            false => in_flight.backlog.remove(0),
        };
        match next {
            Err(broken) => return InFlightOutcome::Broken(broken),
            Ok(Message::Response(response)) => return outcome_of(response.outcome, &in_flight.lease),
            Ok(message) if may_be_anothers(relay, caller, in_flight, &message) => {
                relay.spoke(&in_flight.lease.server, &in_flight.lease.connection, message);
            }
            Ok(Message::Notification(notification)) => {
                pass_notification(relay, caller, request, in_flight, notification)
            }
            Ok(Message::Request(asked)) => {
                if let Some(asked) =
                    server_requests::during_call(relay, caller, request, &in_flight.lease, asked)
                {
                    return InFlightOutcome::Asked(asked);
                }
            }
        }
    }
}

async fn next_message(caller: &Caller, in_flight: &mut InFlight) -> Result<Message, Broken> {
    let mut next = pin!(in_flight.exchange.next());
    // A front that loses the client moves the call to another task, which polls it.
    poll_fn(|cx| {
        if caller.is_unattended() {
            in_flight.lease.unattended();
        }
        next.as_mut().poll(cx)
    })
    .await
}

/// Tells the server's state how a tool call went, since one that refuses them all is not plainly ready.
fn report_to_server(lease: &Lease, outcome: &InFlightOutcome) {
    match outcome {
        InFlightOutcome::Answered(Ok(result)) => match tool_error(result) {
            Some(text) => lease.failed(&text),
            None => lease.succeeded(),
        },
        InFlightOutcome::Answered(Err(error)) => lease.failed(&error.str("message").unwrap_or_default()),
        InFlightOutcome::Broken(broken) => lease.broke(&broken.fault),
        InFlightOutcome::Asked(_) => {}
    }
}

/// Whether a message came without naming this call, from a server that other clients have used as well.
fn may_be_anothers(relay: &Relay, caller: &Caller, in_flight: &InFlight, message: &Message) -> bool {
    let (server, called_by) = (&in_flight.lease.server, &relay.instances.called_by);
    if !in_flight.exchange.was_guessed() || !server.audience.is_shared() {
        return false;
    }
    let params = match message {
        Message::Request(Request { method, params, .. }) => {
            called_by.note_request(server, method);
            params
        }
        Message::Notification(Notification { params, .. }) => params,
        Message::Response(_) => return false,
    };
    relay.tasks.relates_to(server, params, &caller.client).is_none()
        && called_by.has_others(server, caller.client.owner())
}

fn pass_notification(
    relay: &Relay,
    caller: &Caller,
    request: &mut UpstreamRequest,
    in_flight: &InFlight,
    mut notification: Notification,
) {
    let is_wanted = match notification.method {
        Method::Progress => caller.progress_token().is_some_and(|token| {
            notification.params.set(meta::PROGRESS_TOKEN, token);
            request.rounds.keep_rising(&mut notification.params)
        }),
        Method::Log => bridge::is_wanted_log(&notification.params, caller.level(), caller.is_stateless()),
        Method::Cancelled => {
            return server_requests::withdraw(relay, &in_flight.lease.connection, notification);
        }
        _ => true,
    };
    if is_wanted && !relay.tasks.is_anothers(&request.server, &notification.params, &caller.client) {
        relay.tasks.expose_related(&request.server, &mut notification.params);
        caller.notify(&notification);
    }
}

/// A server that no longer lists the agreed revision has been replaced, and must be probed again.
fn outcome_of(outcome: Outcome, Lease { connection, agreement, .. }: &Lease) -> InFlightOutcome {
    let refusal = outcome.as_ref().err().filter(|refusal| error::code(refusal) == error::UNSUPPORTED_VERSION);
    match refusal.and_then(|refusal| refusal.object("data")?.read::<Vec<String>>("supported")) {
        Some(offered)
            if connection.has_request_streams()
                && !offered.iter().any(|name| name == agreement.revision.as_str()) =>
        {
            InFlightOutcome::Broken(Broken { fault: Fault::Version { offered }, may_have_run: false })
        }
        _ => InFlightOutcome::Answered(outcome),
    }
}
