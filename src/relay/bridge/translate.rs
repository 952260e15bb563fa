//! The members that differ between a client's message and its server's. All others pass untouched.

use bytes::Bytes;

use super::{content, url_elicitations::require_visits};
use crate::{
    discovery::{Level, List},
    relay::{
        Relay,
        answer::Answer,
        caller::Caller,
        upstream_request::{InFlight, UpstreamRequest},
    },
    telemetry::TraceParent,
    wire::{Method, Object, Revision, error, json, meta},
};

const ERA_KEYS: [&str; 4] = [meta::VERSION, meta::CAPABILITIES, meta::CLIENT_INFO, meta::LOG_LEVEL];

/// A request's parameters for a server of revision `to`, on whose connection its id is `id`.
pub fn params_for(
    caller: &Caller,
    mut params: Object,
    to: Revision,
    id: u64,
    traceparent: Option<TraceParent>,
) -> Object {
    let mut meta = caller.meta.clone().unwrap_or_default();
    match (caller.is_stateless(), to.is_stateless()) {
        (false, true) => {
            let handshake = caller.client.handshake();
            meta.set(meta::VERSION, json::string(to.as_str()));
            meta.set(
                meta::CAPABILITIES,
                handshake.map_or("{}".into(), |handshake| handshake.stateless_capabilities.clone()),
            );
            meta.set(meta::CLIENT_INFO, caller.info().unwrap_or(meta::IDENTITY));
            if let Some(level) = caller.level() {
                meta.set(meta::LOG_LEVEL, json::string(&level.to_string()));
            }
            params.remove("task");
        }
        // A server of both eras would take the request for a stateless one.
        (true, false) => {
            meta.remove_all(&ERA_KEYS);
            params.remove_all(&["task", "inputResponses", "requestState"]);
        }
        _ => {}
    }
    if meta.has(meta::PROGRESS_TOKEN) {
        meta.set(meta::PROGRESS_TOKEN, json::encode(&id));
    }
    if let Some(traceparent) = traceparent {
        meta.set(meta::TRACEPARENT, json::string(traceparent.as_str()));
        if let Some(state) = caller.span.upstream_tracestate() {
            meta.set(meta::TRACESTATE, json::string(state));
        }
    }
    put_meta(&mut params, meta);
    params
}

/// Writes `_meta` back if it was edited, or takes it out if that left nothing.
pub fn put_meta(holder: &mut Object, meta: Object) {
    if meta.is_edited() {
        holder.set_or_remove(meta::META, (!meta.is_empty()).then(|| meta.into()));
    }
}

/// A server's result as the caller's revision and names have it.
pub fn result_for(
    relay: &Relay,
    caller: &Caller,
    request: &UpstreamRequest,
    in_flight: &InFlight,
    mut result: Object,
) -> Object {
    let from = in_flight.lease.agreement.revision;
    if from.is_stateless() == caller.is_stateless() {
        relay.tasks.expose(caller, request, in_flight, &mut result);
    } else if from.is_stateless() {
        result.remove_all(&["resultType", "ttlMs", "cacheScope"]);
        let mut meta = result.object(meta::META).unwrap_or_default();
        meta.remove(meta::SERVER_INFO);
        put_meta(&mut result, meta);
    }
    if relay.catalogs.has_several_servers() && content::may_hold_uris(&result) {
        let catalog = relay.view(&caller.client);
        if catalog.members.len() > 1 {
            content::map_uris(&mut result, |uri| relay.uris.hand_out(caller, &catalog, &request.server, uri));
        }
    }
    if caller.revision < from {
        content::downgrade(&mut result, caller.revision);
    }
    result
}

/// A server's error as the caller's revision has it.
pub fn error_for(
    relay: &Relay,
    caller: &Caller,
    request: &UpstreamRequest,
    from: Revision,
    mut refusal: Object,
) -> Answer {
    match error::code(&refusal) {
        error::URL_ELICITATION_REQUIRED => return require_visits(relay, caller, request, refusal),
        error::RESOURCE_NOT_FOUND if caller.is_stateless() => {
            refusal.set("code", json::encode(&error::INVALID_PARAMS))
        }
        error::INVALID_PARAMS
            if request.method == Method::ReadResource && from.is_stateless() && !caller.is_stateless() =>
        {
            refusal.set("code", json::encode(&error::RESOURCE_NOT_FOUND));
        }
        _ => {}
    }
    Err(refusal.into())
}

/// Adds what a stateless client requires of a result, whoever made it.
pub fn stamp(method: &Method, result: &mut Object, server_info: Bytes) {
    result.set_default("resultType", r#""complete""#);
    let is_cacheable = matches!(method, Method::ReadResource | Method::Discover)
        || List::ALL.iter().any(|list| list.method() == *method);
    if is_cacheable && !requires_input(result) {
        result.set_default("ttlMs", "0");
        result.set_default("cacheScope", r#""private""#);
    }
    result.update(meta::META, |meta| meta.set(meta::SERVER_INFO, server_info));
}

pub fn requires_input(result: &Object) -> bool {
    result.str("resultType").as_deref() == Some("input_required")
}

/// With no level named, a handshake-era client gets what the server sends, and a stateless one nothing.
pub fn is_wanted_log(message: &Object, wanted: Option<Level>, is_stateless: bool) -> bool {
    let level = message.str("level").and_then(|level| level.parse::<Level>().ok());
    wanted.map_or(!is_stateless, |wanted| level.is_none_or(|level| level >= wanted))
}
