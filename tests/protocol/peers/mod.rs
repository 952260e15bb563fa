//! Clients and servers that a test plays message by message. They use no SDK and none of rollcall's
//! code, so they can send what an SDK would refuse and see what an SDK would hide.

mod client;
pub mod http;
mod message;
mod received;
mod server;

use serde_json::{Value, json};

pub use self::{client::Client, message::Message, received::Received, server::Server};

pub const OLD: &str = "2025-11-25";
pub const NEW: &str = "2026-07-28";

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    Old,
    New,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Stdio,
    Http,
    Sse,
}

/// Every kind of server that there is.
pub const SERVERS: [(Era, Transport); 5] = [
    (Era::Old, Transport::Stdio),
    (Era::Old, Transport::Http),
    (Era::Old, Transport::Sse),
    (Era::New, Transport::Stdio),
    (Era::New, Transport::Http),
];

/// The capabilities of a client that can answer any question.
pub fn capable() -> Value {
    json!({"sampling": {}, "elicitation": {"form": {}, "url": {}}, "roots": {"listChanged": true}})
}

/// A tool result of one text.
pub fn text(words: &str) -> Value {
    json!({"content": [{"type": "text", "text": words}]})
}

/// A form elicitation.
pub fn form(message: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    json!({"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}})
}

/// The answer to a [`form`].
pub fn filled(name: &str) -> Value {
    json!({"action": "accept", "content": {"name": name}})
}
