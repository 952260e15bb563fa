//! The result by which the gateway itself asks a stateless client for input.

use crate::wire::{Method, Object, json};

/// What our own `requestState` starts with.
pub const HANDLE: &str = "rollcall:";

pub fn input_request(method: &Method, mut params: Object) -> Object {
    params.remove("elicitationId");
    params.remove("task");
    Object::default().with("method", json::string(method.as_str())).with("params", params)
}

pub fn input_required(requests: impl IntoIterator<Item = (String, Object)>, state: &str) -> Object {
    let requests =
        requests.into_iter().fold(Object::default(), |requests, (key, request)| requests.with(key, request));
    Object::default()
        .with("resultType", r#""input_required""#)
        .with("inputRequests", requests)
        .with("requestState", json::string(state))
}
