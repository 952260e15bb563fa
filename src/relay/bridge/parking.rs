//! A stateless client before a handshake-era server: the server's request becomes `input_required`,
//! and its call stays open until the client comes back with the answer.

use std::{collections::HashMap, sync::Arc, time::Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::timeout_at};

use super::{
    input_required::{HANDLE, input_request, input_required},
    url_elicitations::{AFTER_VISITS, check_visits},
};
use crate::{
    discovery::Context,
    relay::{
        answer::{Answer, NoResult},
        caller::Caller,
        upstream_request::{InFlight, UpstreamRequest},
    },
    upstream::{Broken, Fault},
    wire::{Message, Method, Object, Request, error},
};

/// The calls that wait for a client's input, by their handles.
#[derive(Default)]
pub struct Parking(Mutex<HashMap<String, Parked>>);

struct Parked {
    in_flight: Box<InFlight>,
    asked: Request,
    /// The retry must be the same request, of the same user.
    user: Option<Arc<str>>,
    method: Method,
    params: Object,
    /// Dropping it ends the wait for expiry.
    _timer: oneshot::Sender<()>,
}

impl Parked {
    fn give_up(self, reason: &str) {
        self.in_flight
            .lease
            .connection
            .respond(&self.asked.id, &Err(error::new(error::INTERNAL_ERROR, reason)));
    }

    fn is_retried_by(&self, caller: &Caller, request: &UpstreamRequest) -> bool {
        // A client may spell the same value differently the second time.
        let is_same = |key| {
            let value = |params: &Object| params.read::<serde_json::Value>(key);
            self.params.get(key) == request.params.get(key)
                || value(&self.params).is_some_and(|was| Some(was) == value(&request.params))
        };
        self.user.as_ref() == caller.client.principal()
            && self.in_flight.lease.server.name() == request.server.name()
            && self.method == request.method
            && ["name", "uri", "arguments"].into_iter().all(is_same)
    }
}

impl Parking {
    pub fn clear(&self) {
        let parked = std::mem::take(&mut *self.0.lock());
        for parked in parked.into_values() {
            parked.give_up("the gateway is shutting down");
        }
    }

    /// Keeps the call open, and gives the result that asks its client for input.
    pub(in crate::relay) fn park(
        self: &Arc<Self>,
        context: &Context,
        caller: &Caller,
        request: &UpstreamRequest,
        in_flight: Box<InFlight>,
        asked: Request,
    ) -> Answer {
        let settings = context.settings();
        let handle = format!("{HANDLE}{:032x}", rand::random::<u128>());
        let result =
            input_required([(key_of(&asked), input_request(&asked.method, asked.params.clone()))], &handle);
        let expiry = in_flight.deadline.at.min(Instant::now() + settings.park_timeout);
        let (timer, claimed) = oneshot::channel();
        let parked = Parked {
            in_flight,
            asked,
            user: caller.client.principal().cloned(),
            method: request.method.clone(),
            params: request.params.clone(),
            _timer: timer,
        };

        let mut table = self.0.lock();
        if table.len() >= settings.limits.parked_calls {
            parked.give_up("too many calls wait for their clients (limits.parkedCalls)");
            let fault = Fault::Limit { setting: "limits.parkedCalls", limit: settings.limits.parked_calls };
            return Err(NoResult::broken(&request.server, &Broken { fault, may_have_run: true }));
        }
        table.insert(handle.clone(), parked);
        let parking = Arc::downgrade(self);
        context.tasks.spawn(async move {
            drop(timeout_at(expiry.into(), claimed).await);
            let expired = parking.upgrade().and_then(|parking| parking.0.lock().remove(&handle));
            if let Some(parked) = expired {
                parked.give_up("the client did not come back with an answer in time (parkTimeout)");
            }
        });
        Ok(result)
    }

    /// The call that this request is a retry of, with its server request answered or put back to be asked again.
    pub(in crate::relay) fn unpark(
        &self,
        caller: &Caller,
        request: &UpstreamRequest,
    ) -> Result<Option<Box<InFlight>>, NoResult> {
        // A handshake-era server issues no state, and would take a retry for a new call and run it again.
        let is_ours = |state: &str| match request.server.status().offer.agreement {
            Some(agreement) => !agreement.revision.is_stateless(),
            None => state.starts_with(HANDLE),
        };
        let state = request.params.str("requestState");
        let Some(handle) = state.filter(|state| caller.is_stateless() && is_ours(state)) else {
            return Ok(None);
        };
        let answers = request.params.object("inputResponses").unwrap_or_default();
        if handle == AFTER_VISITS {
            return check_visits(&answers).map(|()| None);
        }
        let mut table = self.0.lock();
        let parked = table
            .get(&*handle)
            .is_some_and(|parked| parked.is_retried_by(caller, request))
            .then(|| table.remove(&*handle))
            .flatten();
        drop(table);
        let Parked { mut in_flight, asked, .. } = parked.ok_or_else(|| {
            NoResult::invalid("requestState has expired, was used before, or belongs to another request")
        })?;

        // Progress and logs of the time in between had no stream to go to.
        while !matches!(in_flight.backlog.last(), Some(Ok(Message::Response(_)) | Err(_)))
            && let Some(next) = in_flight.exchange.next().now_or_never()
        {
            in_flight.backlog.extend(Some(next).filter(|next| !matches!(next, Ok(Message::Notification(_)))));
        }
        in_flight.cancellation = caller.cancellation.clone();
        match answers.object(&key_of(&asked)) {
            Some(answer) => in_flight.lease.connection.respond(&asked.id, &Ok(answer)),
            None => in_flight.backlog.insert(0, Ok(Message::Request(asked))),
        }
        Ok(Some(in_flight))
    }
}

/// The same each time that a server request is put to the client again, and different for the next one.
fn key_of(asked: &Request) -> String {
    format!("input-{:08x}", xxhash_rust::xxh3::xxh3_64(asked.id.raw()) as u32)
}
