//! JSON-RPC over bytes: envelopes, framing and protocol revisions.

mod revision;

pub use revision::Revision;
