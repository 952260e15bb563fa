//! Takes a client's messages, and gives each to the part that deals with it.

use std::{collections::hash_map::Entry, sync::Arc};

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::{
    Arrival, Client, Outgoing, Relay,
    answer::{Answer, Settled},
    caller::Caller,
    translate,
};
use crate::{
    discovery::List,
    guard::Delivery,
    tasks::if_any,
    telemetry::{self, Carrier},
    wire::{Id, Method, Notification, Object, Request, Response, error},
};

/// Requests that wait for a starting server count against no server's limit, so each client has one.
const MAX_OPEN_REQUESTS: usize = 65_536;

/// The response to a request.
pub struct Reply {
    pub message: Outgoing,
    pub standing: Standing,
}

/// What a response says of its request, which HTTP repeats in the status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// It was dealt with, be the answer a result or an error.
    Served,
    /// It broke the protocol's rules.
    Refused,
    /// It was stateless, and its method is unknown.
    UnknownMethod,
}

/// Keeps a request cancellable for as long as it runs.
struct Registration {
    client: Arc<Client>,
    id: Id,
    cancelled: oneshot::Receiver<()>,
}

impl Registration {
    /// None for a lone request, and for one whose id is taken, which no notification could name.
    fn of(caller: &Caller) -> Result<Option<Self>, Object> {
        let Some(lasting) = &caller.client.lasting else { return Ok(None) };
        let mut requests = lasting.requests.lock();
        if requests.len() >= MAX_OPEN_REQUESTS {
            return Err(error::new(
                error::INTERNAL_ERROR,
                format!("the client has {MAX_OPEN_REQUESTS} requests open already"),
            ));
        }
        let Entry::Vacant(slot) = requests.entry(caller.id.clone()) else { return Ok(None) };
        let (wanted, cancelled) = oneshot::channel();
        slot.insert(wanted);
        Ok(Some(Self { client: caller.client.clone(), id: caller.id.clone(), cancelled }))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.cancelled.close();
        // After a cancellation, the id may already be that of a newer request.
        if let Some(lasting) = &self.client.lasting
            && let Entry::Occupied(request) = lasting.requests.lock().entry(self.id.clone())
            && request.get().is_closed()
        {
            request.remove();
        }
    }
}

impl Relay {
    /// Takes a request. The future gives its reply, or none if the client cancels it; dropping it cancels too.
    /// What later messages depend on is done before this returns.
    pub fn request(self: &Arc<Self>, arrival: Arrival<'_>) -> BoxFuture<'static, Option<Reply>> {
        let sent = arrival.http.map(|(sent, _)| sent);
        let (mut caller, request) = Caller::new(arrival, &self.context.telemetry);
        if let Err(refusal) = caller.check(&request, sent).and_then(|()| self.meet(&mut caller, &request)) {
            let reply = reply(caller, &request.method, Settled { outcome: Err(refusal), outage: None });
            return Box::pin(std::future::ready(Some(Reply { standing: Standing::Refused, ..reply })));
        }
        self.copies.find_stand_in(&caller);

        let mut registration = match Registration::of(&caller) {
            Ok(registration) => registration,
            Err(refusal) => {
                let reply = reply(caller, &request.method, Settled { outcome: Err(refusal), outage: None });
                return Box::pin(std::future::ready(Some(reply)));
            }
        };
        let relay = self.clone();
        Box::pin(async move {
            let (settled, delivery) = tokio::select! {
                biased;
                _ = if_any(registration.as_mut().map(|registration| &mut registration.cancelled)) => return None,
                served = relay.serve(&mut caller, &request) => served,
            };
            let mut reply = reply(caller, &request.method, settled);
            reply.message.deliveries.extend(delivery);
            Some(reply)
        })
    }

    /// Takes a notification.
    pub fn notification(&self, client: &Arc<Client>, notification: Notification) {
        let Notification { method, params } = &notification;
        let mut span = self.context.telemetry.call(method.label(), Carrier::default(), Carrier::default());
        if let Some(revision) = client.revision() {
            span.client(client.transport, revision.as_str(), None);
        }
        match method {
            Method::Initialized => self.release_questions(client),
            Method::Progress => self.progress_of_question(client, notification),
            Method::Cancelled => {
                if let Some((lasting, id)) =
                    client.lasting.as_ref().zip(params.bytes("requestId").and_then(Id::new))
                {
                    lasting.requests.lock().remove(&id);
                }
            }
            Method::RootsChanged | Method::Other(_) => self.tell_own_servers(client, &notification),
            _ => {}
        }
        span.finish(telemetry::Outcome::Ok);
    }

    async fn serve(self: &Arc<Self>, caller: &mut Caller, request: &Request) -> (Settled, Option<Delivery>) {
        let Request { method, params, .. } = request;
        if *method == Method::CallTool {
            return self.call_tool(caller, params).await;
        }
        // Boxed, so that the rarer methods do not swell the future of every tool call.
        (Settled::new(method, Box::pin(self.answer(caller, method, params.clone())).await), None)
    }

    async fn answer(self: &Arc<Self>, caller: &mut Caller, method: &Method, params: Object) -> Answer {
        if let Some(list) = List::ALL.into_iter().find(|list| list.method() == *method) {
            return self.list(caller, list, &params).await;
        }
        let forwarded: BoxFuture<'_, Answer> = match (method, caller.is_stateless()) {
            (Method::Ping, false) => return Ok(Object::default()),
            (Method::SetLevel, false) => return self.set_level(caller, &params),
            (Method::Unsubscribe, false) => return self.unsubscribe(caller, &params),
            (Method::Initialize, false) | (Method::Discover, true) => Box::pin(self.greet(caller)),
            (Method::Subscribe, false) => Box::pin(self.subscribe(caller, params)),
            (Method::Listen, true) => Box::pin(self.listen(caller, params)),
            (Method::GetPrompt, _) => Box::pin(self.get_prompt(caller, params)),
            (Method::ReadResource, _) => Box::pin(self.read_resource(caller, params)),
            (Method::Complete, _) => Box::pin(self.complete(caller, params)),
            (Method::ListTasks, false) => Box::pin(self.list_tasks(caller)),
            (Method::GetTask | Method::CancelTask, _)
            | (Method::TaskResult, false)
            | (Method::UpdateTask, true) => Box::pin(self.about_task(caller, method, params)),
            (Method::Other(_), _) => Box::pin(self.pass_unknown(caller, method, params)),
            _ => return Err(unknown_method(method).into()),
        };
        forwarded.await
    }
}

pub(super) fn unknown_method(method: &Method) -> Object {
    error::new(error::METHOD_NOT_FOUND, format!("Method not found: {method}"))
}

fn reply(caller: Caller, method: &Method, mut settled: Settled) -> Reply {
    let is_stateless = caller.is_stateless();
    let standing = match settled.outcome.as_ref().err().filter(|_| is_stateless).map(error::code) {
        Some(error::HEADER_MISMATCH | error::MISSING_CAPABILITY | error::UNSUPPORTED_VERSION) => {
            Standing::Refused
        }
        Some(error::METHOD_NOT_FOUND) => Standing::UnknownMethod,
        _ => Standing::Served,
    };
    settled.record(caller.span);
    if is_stateless && let Ok(result) = &mut settled.outcome {
        translate::stamp(method, result);
    }
    Reply { message: Response::encode(Some(&caller.id), &settled.outcome).into(), standing }
}
