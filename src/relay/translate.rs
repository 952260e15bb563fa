//! The members that differ between a client's message and its server's. All others pass untouched.

use std::sync::LazyLock;

use bytes::Bytes;

use super::{
    Relay,
    answer::Answer,
    caller::Caller,
    content,
    flight::{Errand, Flight},
};
use crate::{
    discovery::{Level, List},
    telemetry::TraceParent,
    wire::{Method, Object, Revision, error, json, meta},
};

const ERA_KEYS: [&str; 4] = [meta::VERSION, meta::CAPABILITIES, meta::CLIENT_INFO, meta::LOG_LEVEL];

static FROM_ROLLCALL: LazyLock<Bytes> =
    LazyLock::new(|| Object::default().with(meta::SERVER_INFO, meta::IDENTITY).into());

/// A request's parameters for a server of revision `to`, on whose connection its id is `id`.
pub(super) fn params_for(
    caller: &Caller,
    mut params: Object,
    to: Revision,
    id: u64,
    traceparent: Option<TraceParent>,
) -> Object {
    let mut meta = caller.meta.clone().unwrap_or_default();
    match (caller.is_stateless(), to.is_stateless()) {
        (false, true) => {
            let session = caller.client.session();
            meta.set(meta::VERSION, json::string(to.as_str()));
            meta.set(
                meta::CAPABILITIES,
                session.map_or("{}".into(), |session| session.stateless_capabilities.clone()),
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
pub(super) fn put_meta(holder: &mut Object, meta: Object) {
    if meta.is_edited() {
        holder.set_or_remove(meta::META, (!meta.is_empty()).then(|| meta.into()));
    }
}

impl Relay {
    pub(super) fn translate_result(
        &self,
        caller: &Caller,
        errand: &Errand,
        flight: &Flight,
        mut result: Object,
    ) -> Object {
        let from = flight.lease.agreement.revision;
        if from.is_stateless() == caller.is_stateless() {
            self.tasks.expose(caller, errand, flight, &mut result);
        } else if from.is_stateless() {
            result.remove_all(&["resultType", "ttlMs", "cacheScope"]);
            let mut meta = result.object(meta::META).unwrap_or_default();
            meta.remove(meta::SERVER_INFO);
            put_meta(&mut result, meta);
        }
        if self.servers.read().len() > 1 && content::may_hold_uris(&result) {
            let catalog = self.catalog_of(&caller.client);
            if catalog.members.len() > 1 {
                content::map_uris(&mut result, |uri| self.hand_out(&catalog, &errand.server, uri));
            }
        }
        if caller.revision < from {
            content::downgrade(&mut result, caller.revision);
        }
        result
    }

    pub(super) fn translate_error(
        &self,
        caller: &Caller,
        errand: &Errand,
        from: Revision,
        mut refusal: Object,
    ) -> Answer {
        match error::code(&refusal) {
            error::URL_ELICITATION_REQUIRED => return self.require_visits(caller, errand, refusal),
            error::RESOURCE_NOT_FOUND if caller.is_stateless() => {
                refusal.set("code", json::encode(&error::INVALID_PARAMS))
            }
            error::INVALID_PARAMS
                if errand.method == Method::ReadResource && from.is_stateless() && !caller.is_stateless() =>
            {
                refusal.set("code", json::encode(&error::RESOURCE_NOT_FOUND));
            }
            _ => {}
        }
        Err(refusal.into())
    }
}

/// Adds what a stateless client requires of a result, whoever made it.
pub(super) fn stamp(method: &Method, result: &mut Object) {
    result.set_default("resultType", r#""complete""#);
    let is_cacheable = matches!(method, Method::ReadResource | Method::Discover)
        || List::ALL.iter().any(|list| list.method() == *method);
    if is_cacheable && !requires_input(result) {
        result.set_default("ttlMs", "0");
        result.set_default("cacheScope", r#""private""#);
    }
    match result.has(meta::META) {
        true => result.update(meta::META, |meta| meta.set(meta::SERVER_INFO, meta::IDENTITY)),
        false => result.set(meta::META, FROM_ROLLCALL.clone()),
    }
}

pub(super) fn requires_input(result: &Object) -> bool {
    result.str("resultType").as_deref() == Some("input_required")
}

/// With no level named, a handshake-era client gets what the server sends, and a stateless one nothing.
pub(super) fn is_wanted_log(message: &Object, wanted: Option<Level>, is_stateless: bool) -> bool {
    let level = message.str("level").and_then(|level| level.parse::<Level>().ok());
    wanted.map_or(!is_stateless, |wanted| level.is_none_or(|level| level >= wanted))
}
