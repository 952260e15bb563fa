//! The keys of `_meta` that rollcall reads or writes.

use bytes::Bytes;

/// The member itself.
pub const META: &str = "_meta";
/// The revision of a stateless request.
pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// The capabilities of a stateless request's client.
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// The name and version of a stateless request's client.
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
/// The least severe log message that a stateless request wants.
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// The name and version of a stateless result's server.
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
/// The listen request that a notification belongs to.
pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
/// The handshake-era task that a message belongs to.
pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
/// What progress notifications for a request carry.
pub const PROGRESS_TOKEN: &str = "progressToken";
/// W3C trace context.
pub const TRACEPARENT: &str = "traceparent";
/// W3C trace state.
pub const TRACESTATE: &str = "tracestate";
/// The servers that a list lacks, with their failures.
pub const MISSING: &str = "rollcall/missing";
/// The failure behind a result that rollcall itself gave.
pub const FAILURE: &str = "rollcall/failure";

/// rollcall's name and version, as `clientInfo` and `serverInfo`.
pub const IDENTITY: Bytes = Bytes::from_static(
    concat!(r#"{"name":"rollcall","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#).as_bytes(),
);
