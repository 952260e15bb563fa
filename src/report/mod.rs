//! The vocabulary that every part shares: states, stages, causes and failures.

pub mod api;
mod cause;
mod evidence;
mod failure;
pub(crate) mod redact;
mod stage;

pub use api::{Evidence, Report, ServerReport};
pub use cause::{Cause, Explanation};
pub use failure::Failure;
pub use stage::{Stage, State};
