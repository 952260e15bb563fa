//! JSON-RPC error objects and their codes.

use super::{Object, json};

/// The text is not JSON.
pub const PARSE_ERROR: i64 = -32700;
/// The JSON is not a JSON-RPC message.
pub const INVALID_REQUEST: i64 = -32600;
/// No such method.
pub const METHOD_NOT_FOUND: i64 = -32601;
/// Bad parameters, an unknown tool or prompt, or a stateless client's missing resource.
pub const INVALID_PARAMS: i64 = -32602;
/// The receiver could not do it.
pub const INTERNAL_ERROR: i64 = -32603;
/// A handshake-era client's missing resource.
pub const RESOURCE_NOT_FOUND: i64 = -32002;
/// A required HTTP header is missing, malformed or unlike the body.
pub const HEADER_MISMATCH: i64 = -32020;
/// The request needs a capability that the client did not declare.
pub const MISSING_CAPABILITY: i64 = -32021;
/// The request's revision is not supported.
pub const UNSUPPORTED_VERSION: i64 = -32022;
/// In 2025-11-25, the user must first visit a URL.
pub const URL_ELICITATION_REQUIRED: i64 = -32042;

/// An error object.
pub fn new(code: i64, message: impl AsRef<str>) -> Object {
    Object::default().with("code", json::encode(&code)).with("message", json::string(message.as_ref()))
}

/// The code of an error object.
pub fn code(error: &Object) -> i64 {
    error.read("code").unwrap_or(INTERNAL_ERROR)
}
