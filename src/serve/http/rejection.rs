//! A request that is not served: its status, and the JSON-RPC error that clients show for it.

use http::{HeaderValue, Response, StatusCode, header};

use super::body::{Body, whole};
use crate::{
    serve::inbound::invalid,
    wire::{Malformed, header::JSON},
};

pub(super) struct Rejection(pub StatusCode, pub Malformed);

impl Rejection {
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self(status, invalid(reason.into()))
    }

    pub fn into_response(self) -> Response<Body> {
        let mut response = whole(self.0, JSON, self.1.response());
        let (name, value) = match self.0 {
            StatusCode::METHOD_NOT_ALLOWED => (header::ALLOW, "POST"),
            StatusCode::PAYLOAD_TOO_LARGE => (header::CONNECTION, "close"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
