//! The vocabulary that every part shares: states, stages, causes and failures.

pub mod api;
mod cause;
pub(crate) mod command;
mod evidence;
mod failure;
mod finding;
pub(crate) mod lines;
mod manual;
pub(crate) mod redact;
pub(crate) mod remedy;
mod stage;

pub use api::{Evidence, Report, ServerReport};
pub use cause::Cause;
pub use failure::Failure;
pub use finding::Finding;
pub use manual::Explanation;
pub use remedy::{Edit, Field, Remedy};
pub use stage::{Stage, State};

/// JSON that is mostly English takes about a token for every four bytes.
pub(crate) const BYTES_PER_TOKEN: usize = 4;
