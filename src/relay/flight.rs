//! Sees one request through to its server and back.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderName, HeaderValue};
use tokio::time::timeout_at;

use super::{
    Relay,
    answer::{Answer, NoResult},
    caller::Caller,
    rounds::Rounds,
    translate,
};
use crate::{
    config::Target,
    discovery::{Lease, Server},
    telemetry::{Peer, Transport},
    upstream::{Ask, Broken, Exchange, Fault, Purpose},
    wire::{Message, Method, Notification, Object, Outcome, Request, error, meta},
};

/// Longer than any client waits by itself: Claude Code, the most patient, waits about 28 hours.
const USUAL_CALL_TIMEOUT: Duration = Duration::from_secs(48 * 3600);

/// A client's request, in the names of the server that it is for.
pub(super) struct Errand {
    pub server: Arc<Server>,
    pub method: Method,
    pub params: Object,
    /// `Mcp-Param-*`, for a stateless server.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// Whether it went with the headers of the stateless era, about which alone a server can complain.
    pub sent_headers: bool,
    pub rounds: Rounds,
}

impl Errand {
    pub fn new(server: Arc<Server>, method: Method, params: Object) -> Self {
        Self { server, method, params, headers: Vec::new(), sent_headers: false, rounds: Rounds::default() }
    }

    fn time_limit(&self) -> Duration {
        self.server.config.options.call_timeout.unwrap_or(USUAL_CALL_TIMEOUT)
    }
}

/// A request that a server is working on. Dropping it cancels the request.
pub(super) struct Flight {
    pub exchange: Exchange,
    pub lease: Lease,
    /// When the whole call runs out of time, however often it is parked.
    pub deadline: Instant,
    /// What came while the call was parked.
    pub backlog: Vec<Result<Message, Broken>>,
}

/// How a flight ends, for now.
enum Landing {
    Answered(Outcome),
    /// The server has a question that this client can only be asked in a result.
    Asked(Request),
    Broken(Broken),
}

impl Relay {
    /// Sends the request on and gives its answer in the client's era, within the server's `callTimeout`.
    pub(super) async fn forward(self: &Arc<Self>, caller: &mut Caller, errand: &mut Errand) -> Answer {
        caller.span.server(errand.server.name());
        errand.server = self.server_for(caller, &errand.server)?;
        let resumed = self.unpark(caller, errand)?;
        if let Some(flight) = &resumed {
            // A reload may have replaced the server while the call was parked.
            errand.server = flight.lease.server.clone();
        }
        let limit = errand.time_limit();
        let deadline = resumed.as_ref().map_or_else(|| Instant::now() + limit, |flight| flight.deadline);
        match timeout_at(deadline.into(), self.fly(caller, errand, resumed, deadline)).await {
            Ok(Err(NoResult::Outage(mut outage))) => {
                outage.may_have_run |= errand.rounds.has_asked();
                Err(NoResult::Outage(outage))
            }
            Ok(answer) => answer,
            Err(_) => {
                let fault = Fault::Timeout { setting: "callTimeout", limit };
                Err(NoResult::broken(
                    &errand.server,
                    &Broken { fault, may_have_run: errand.rounds.has_begun() },
                ))
            }
        }
    }

    async fn fly(
        self: &Arc<Self>,
        caller: &mut Caller,
        errand: &mut Errand,
        mut resumed: Option<Box<Flight>>,
        deadline: Instant,
    ) -> Answer {
        let mut may_retry = resumed.is_none();
        // Held while the client answers a round, so that the server is not stopped for being idle.
        let mut _between_rounds = None;
        loop {
            let launched = match resumed.take() {
                Some(flight) => Ok(*flight),
                None => {
                    _between_rounds = None;
                    let lease = self.lease(caller, &errand.server).await?;
                    launch(caller, errand, lease, deadline)
                }
            };
            let mut flight = match launched {
                Ok(flight) => flight,
                Err(_) if std::mem::take(&mut may_retry) => continue,
                Err(broken) => return Err(NoResult::broken(&errand.server, &broken)),
            };
            let outcome = match self.follow(caller, errand, &mut flight).await {
                Landing::Answered(outcome) => outcome,
                Landing::Asked(question) => return self.park(errand, Box::new(flight), question),
                Landing::Broken(broken) => {
                    if broken.fault.spares_open_requests() {
                        flight.lease.connection.fail(broken.fault.clone());
                        // The server provably ran nothing, and the next lease waits for a new handshake.
                        if !broken.may_have_run && std::mem::take(&mut may_retry) {
                            continue;
                        }
                    }
                    return Err(NoResult::broken(&errand.server, &broken));
                }
            };
            let from = flight.lease.agreement.revision;
            match outcome {
                Ok(result)
                    if from.is_stateless()
                        && !caller.is_stateless()
                        && translate::requires_input(&result) =>
                {
                    drop(flight.exchange);
                    _between_rounds = Some(flight.lease);
                    Box::pin(self.answer_round(caller, errand, result)).await?;
                }
                Ok(result) => return Ok(self.translate_result(caller, errand, &flight, result)),
                Err(error) => return self.translate_error(caller, errand, from, error),
            }
        }
    }

    async fn lease(&self, caller: &Caller, server: &Arc<Server>) -> Result<Lease, NoResult> {
        let most_calls = self.context.settings().limits.calls_in_flight;
        let lease = server.lease(most_calls).await.map_err(|why| NoResult::unavailable(server, why))?;
        if let Some(level) = caller.level().filter(|_| !lease.agreement.revision.is_stateless()) {
            server.want_logs(level);
            Box::pin(server.is_told()).await;
        }
        Ok(lease)
    }

    /// Passes on what the server sends, until it answers or has to be parked.
    async fn follow(&self, caller: &mut Caller, errand: &mut Errand, flight: &mut Flight) -> Landing {
        loop {
            let next = match flight.backlog.is_empty() {
                true => flight.exchange.next().await,
                false => flight.backlog.remove(0),
            };
            match next {
                Err(broken) => return Landing::Broken(broken),
                Ok(Message::Response(response)) => return landing_of(response.outcome, &flight.lease),
                Ok(Message::Notification(notification)) => {
                    self.pass_notification(caller, errand, flight, notification)
                }
                Ok(Message::Request(question)) => {
                    if let Some(question) = self.pass_question(caller, errand, &flight.lease, question) {
                        return Landing::Asked(question);
                    }
                }
            }
        }
    }

    fn pass_notification(
        &self,
        caller: &Caller,
        errand: &mut Errand,
        flight: &Flight,
        mut notification: Notification,
    ) {
        let is_wanted = match notification.method {
            Method::Progress => caller.progress_token().is_some_and(|token| {
                notification.params.set(meta::PROGRESS_TOKEN, token);
                errand.rounds.keep_rising(&mut notification.params)
            }),
            Method::Log => {
                translate::is_wanted_log(&notification.params, caller.level(), caller.is_stateless())
            }
            Method::Cancelled => return self.withdraw_question(&flight.lease.connection, notification),
            _ => true,
        };
        if is_wanted && !self.tasks.is_anothers(&errand.server, &notification.params, &caller.client) {
            self.tasks.expose_related(&errand.server, &mut notification.params);
            caller.notify(&notification);
        }
    }
}

fn launch(
    caller: &mut Caller,
    errand: &mut Errand,
    lease: Lease,
    deadline: Instant,
) -> Result<Flight, Broken> {
    let (connection, revision) = (&lease.connection, lease.agreement.revision);
    let address = match &errand.server.config.target {
        Ok(Target::Remote(remote)) => remote.url.host_str().zip(remote.url.port_or_known_default()),
        _ => None,
    };
    let transport = if address.is_some() { Transport::Http } else { Transport::Stdio };
    let traceparent = caller.span.upstream_start(Peer { transport, protocol: revision.as_str(), address });
    let id = connection.mint();
    let ask = Ask {
        id,
        method: errand.method.clone(),
        params: translate::params_for(caller, errand.params.clone(), revision, id, traceparent),
        purpose: Purpose::Call { client: caller.client.id },
        revision: Some(revision),
        headers: if revision.is_stateless() { errand.headers.clone() } else { Vec::new() },
    };
    let exchange = Exchange::start(connection, ask)?;
    errand.rounds.begin();
    errand.sent_headers = revision.is_stateless() && connection.has_request_streams();
    Ok(Flight { exchange, lease, deadline, backlog: Vec::new() })
}

/// A server that no longer lists the agreed revision has been replaced, and must be probed again.
fn landing_of(outcome: Outcome, Lease { connection, agreement, .. }: &Lease) -> Landing {
    let refusal = outcome.as_ref().err().filter(|refusal| error::code(refusal) == error::UNSUPPORTED_VERSION);
    match refusal.and_then(|refusal| refusal.object("data")?.read::<Vec<String>>("supported")) {
        Some(offered)
            if connection.has_request_streams()
                && !offered.iter().any(|name| name == agreement.revision.as_str()) =>
        {
            Landing::Broken(Broken { fault: Fault::Version { offered }, may_have_run: false })
        }
        _ => Landing::Answered(outcome),
    }
}
