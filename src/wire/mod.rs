//! JSON-RPC over bytes: envelopes, framing and protocol revisions.
//!
//! Payloads are never rebuilt. An [`Object`] knows where its members stand in the text that
//! arrived, and writes that text back with only the edited members changed.

mod arguments;
mod content;
pub mod error;
pub mod header;
pub mod json;
mod lines;
mod message;
pub mod meta;
mod method;
pub mod mirror;
mod object;
mod output_shape;
mod pace;
mod partial_envelope;
mod revision;
mod rope;
pub mod sse;
mod values;
mod writer;

pub use arguments::Arguments;
pub use content::text_block;
pub use lines::{BYTE_ORDER_MARK, Line, Lines};
pub use message::{Id, Malformed, Message, Notification, Outcome, Request, Response};
pub use method::Method;
pub use object::Object;
pub use output_shape::{NOTE_MEMBER, OutputShape};
pub use pace::{Pace, is_long, scan};
pub use partial_envelope::PartialEnvelope;
pub use revision::Revision;
pub use rope::Rope;
pub use values::Values;
pub use writer::{poll_write_pieces, write_lines};
