//! Elicitations that send the user to a URL, which outlast the call that began them.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::input_required::{input_request, input_required};
use crate::{
    discovery::Server,
    relay::{
        REMEMBERED, Relay,
        answer::{Answer, NoResult},
        caller::Caller,
        client::{ClientState, capabilities::lacking},
        upstream_request::UpstreamRequest,
    },
    wire::{Method, Object, error, json},
};

/// The `requestState` after a server asked for URLs to be visited, when no call is kept open.
pub const AFTER_VISITS: &str = "rollcall:visits";

/// The client to tell when each elicitation is complete, by a hash of its server and its id.
pub struct Elicitations(Mutex<LruCache<u64, Weak<ClientState>>>);

impl Default for Elicitations {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(REMEMBERED)))
    }
}

impl Elicitations {
    pub fn note(&self, client: &Arc<ClientState>, server: &Server, params: &Object) {
        if let Some(key) = key_of(server, params) {
            self.0.lock().put(key, Arc::downgrade(client));
        }
    }

    pub fn take_client(&self, server: &Server, params: &Object) -> Option<Arc<ClientState>> {
        self.0.lock().pop(&key_of(server, params)?)?.upgrade()
    }
}

fn key_of(server: &Server, params: &Object) -> Option<u64> {
    Some(xxh3_64(format!("{server:p} {}", params.str("elicitationId")?).as_bytes()))
}

/// Deals with the error by which a 2025-11-25 server has the user visit URLs before it is called again.
pub fn require_visits(
    relay: &Relay,
    caller: &Caller,
    request: &UpstreamRequest,
    mut refusal: Object,
) -> Answer {
    let listed = refusal.object("data").and_then(|data| data.array("elicitations")).unwrap_or_default();
    let visits: Vec<_> = listed.iter().filter_map(|visit| Object::parse(visit).ok()).collect();
    if !caller.is_stateless() {
        for visit in &visits {
            relay.elicitations.note(&caller.client, &request.server, visit);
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
    if visits.is_empty() || !request.method.may_require_input() {
        return Err(refusal.with("code", json::encode(&error::INTERNAL_ERROR)).into());
    }
    let requests = visits
        .into_iter()
        .enumerate()
        .map(|(index, visit)| (format!("visit-{index}"), input_request(&Method::Elicit, visit)));
    Ok(input_required(requests, AFTER_VISITS))
}

/// Lets a call be made again if the user agreed to every visit.
pub fn check_visits(answers: &Object) -> Result<(), NoResult> {
    let is_accepted = |answer: &Bytes| {
        Object::parse(answer).is_ok_and(|answer| answer.str("action").as_deref() == Some("accept"))
    };
    if answers.entries().all(|(_, answer)| is_accepted(&answer)) {
        return Ok(());
    }
    let reason = "the user did not agree to visit the URL that the server requires";
    Err(error::new(error::INTERNAL_ERROR, reason).into())
}
