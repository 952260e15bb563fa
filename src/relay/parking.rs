//! A stateless client before a handshake-era server: the server's request becomes `input_required`,
//! and its call stays open until the client comes back with the answer.

use std::{collections::HashMap, sync::Arc, time::Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::timeout_at};

use super::{
    Relay,
    answer::{Answer, NoResult},
    caller::Caller,
    capabilities::lacking,
    flight::{Errand, Flight},
};
use crate::{
    upstream::{Broken, Fault},
    wire::{Message, Method, Object, Request, error, json},
};

/// What our own `requestState` starts with.
const HANDLE: &str = "rollcall:";
/// The state after a server asked for URLs to be visited, when no call is kept open.
const AFTER_VISITS: &str = "rollcall:visits";

/// The calls that wait for a client's input, by their handles.
#[derive(Default)]
pub(super) struct Parking(Mutex<HashMap<String, Parked>>);

struct Parked {
    flight: Box<Flight>,
    question: Request,
    /// The retry must be the same request.
    method: Method,
    params: Object,
    /// Dropping it ends the wait for expiry.
    _timer: oneshot::Sender<()>,
}

impl Parking {
    pub fn clear(&self) {
        let parked = std::mem::take(&mut *self.0.lock());
        for parked in parked.into_values() {
            parked.give_up("the gateway is shutting down");
        }
    }
}

impl Parked {
    fn give_up(self, reason: &str) {
        self.flight
            .lease
            .connection
            .respond(&self.question.id, &Err(error::new(error::INTERNAL_ERROR, reason)));
    }

    fn is_retried_by(&self, errand: &Errand) -> bool {
        // A client may spell the same value differently the second time.
        let is_same = |key| {
            let value = |params: &Object| params.read::<serde_json::Value>(key);
            self.params.get(key) == errand.params.get(key)
                || value(&self.params).is_some_and(|was| Some(was) == value(&errand.params))
        };
        self.flight.lease.server.name() == errand.server.name()
            && self.method == errand.method
            && ["name", "uri", "arguments"].into_iter().all(is_same)
    }
}

impl Relay {
    pub(super) fn park(self: &Arc<Self>, errand: &Errand, flight: Box<Flight>, question: Request) -> Answer {
        let settings = self.context.settings();
        let handle = format!("{HANDLE}{:032x}", rand::random::<u128>());
        let result = input_required(
            [(key_of(&question), input_request(&question.method, question.params.clone()))],
            &handle,
        );
        let expiry = flight.deadline.min(Instant::now() + settings.park_timeout);
        let (timer, claimed) = oneshot::channel();
        let parked = Parked {
            flight,
            question,
            method: errand.method.clone(),
            params: errand.params.clone(),
            _timer: timer,
        };

        let mut table = self.parking.0.lock();
        if table.len() >= settings.limits.parked_calls {
            parked.give_up("too many calls wait for their clients (limits.parkedCalls)");
            let fault = Fault::Limit { setting: "limits.parkedCalls", limit: settings.limits.parked_calls };
            return Err(NoResult::broken(&errand.server, &Broken { fault, may_have_run: true }));
        }
        table.insert(handle.clone(), parked);
        let relay = Arc::downgrade(self);
        self.context.tasks.spawn(async move {
            drop(timeout_at(expiry.into(), claimed).await);
            let expired = relay.upgrade().and_then(|relay| relay.parking.0.lock().remove(&handle));
            if let Some(parked) = expired {
                parked.give_up("the client did not come back with an answer in time (parkTimeout)");
            }
        });
        Ok(result)
    }

    /// The call that this request is a retry of, with its question answered or put back to be asked again.
    pub(super) fn unpark(&self, caller: &Caller, errand: &Errand) -> Result<Option<Box<Flight>>, NoResult> {
        // A handshake-era server issues no state, and would take a retry for a new call and run it again.
        let is_ours = |state: &str| match errand.server.status().offer.agreement {
            Some(agreement) => !agreement.revision.is_stateless(),
            None => state.starts_with(HANDLE),
        };
        let state = errand.params.str("requestState");
        let Some(handle) = state.filter(|state| caller.is_stateless() && is_ours(state)) else {
            return Ok(None);
        };
        let answers = errand.params.object("inputResponses").unwrap_or_default();
        if handle == AFTER_VISITS {
            let is_accepted = |answer: &Bytes| {
                Object::parse(answer).is_ok_and(|answer| answer.str("action").as_deref() == Some("accept"))
            };
            return match answers.entries().all(|(_, answer)| is_accepted(&answer)) {
                true => Ok(None),
                false => Err(error::new(
                    error::INTERNAL_ERROR,
                    "the user did not agree to visit the URL that the server requires",
                )
                .into()),
            };
        }
        let mut table = self.parking.0.lock();
        let parked = table
            .get(&*handle)
            .is_some_and(|parked| parked.is_retried_by(errand))
            .then(|| table.remove(&*handle))
            .flatten();
        drop(table);
        let Parked { mut flight, question, .. } = parked.ok_or_else(|| {
            NoResult::invalid("requestState has expired, was used before, or belongs to another request")
        })?;

        // Progress and logs of the time in between had no stream to go to.
        while !matches!(flight.backlog.last(), Some(Ok(Message::Response(_)) | Err(_)))
            && let Some(next) = flight.exchange.next().now_or_never()
        {
            flight.backlog.extend(Some(next).filter(|next| !matches!(next, Ok(Message::Notification(_)))));
        }
        match answers.object(&key_of(&question)) {
            Some(answer) => flight.lease.connection.respond(&question.id, &Ok(answer)),
            None => flight.backlog.insert(0, Ok(Message::Request(question))),
        }
        Ok(Some(flight))
    }

    /// Deals with the error by which a 2025-11-25 server has the user visit URLs before it is called again.
    pub(super) fn require_visits(&self, caller: &Caller, errand: &Errand, mut refusal: Object) -> Answer {
        let listed = refusal.object("data").and_then(|data| data.array("elicitations")).unwrap_or_default();
        let visits: Vec<_> = listed.iter().filter_map(|visit| Object::parse(visit).ok()).collect();
        if !caller.is_stateless() {
            for visit in &visits {
                self.note_elicitation(&caller.client, &errand.server, visit);
            }
            return Err(refusal.into());
        }
        if let Some(needed) =
            visits.iter().find_map(|visit| lacking(&caller.capabilities(), &Method::Elicit, visit))
        {
            refusal.set("code", json::encode(&error::MISSING_CAPABILITY));
            refusal.update("data", |data| data.set("requiredCapabilities", needed));
            return Err(refusal.into());
        }
        if visits.is_empty() || !errand.method.may_require_input() {
            return Err(refusal.with("code", json::encode(&error::INTERNAL_ERROR)).into());
        }
        let requests = visits
            .into_iter()
            .enumerate()
            .map(|(index, visit)| (format!("visit-{index}"), input_request(&Method::Elicit, visit)));
        Ok(input_required(requests, AFTER_VISITS))
    }
}

/// The same each time that a question is asked again, and different for the next question.
fn key_of(question: &Request) -> String {
    format!("input-{:08x}", xxhash_rust::xxh3::xxh3_64(question.id.raw()) as u32)
}

fn input_request(method: &Method, mut params: Object) -> Object {
    params.remove("elicitationId");
    params.remove("task");
    Object::default().with("method", json::string(method.as_str())).with("params", params)
}

fn input_required(requests: impl IntoIterator<Item = (String, Object)>, state: &str) -> Object {
    let requests =
        requests.into_iter().fold(Object::default(), |requests, (key, request)| requests.with(key, request));
    Object::default()
        .with("resultType", r#""input_required""#)
        .with("inputRequests", requests)
        .with("requestState", json::string(state))
}
