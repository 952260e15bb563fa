//! Putting rollcall into a client's own files and taking it out, and what a wrapper reads there.

mod entries;
mod hooks;
mod layers;
mod memory;
mod own_entry;
mod plan;
mod policy;
mod program;
mod remote;
pub mod sharing;
mod wrapping;

pub use own_entry::OwnEntry;
pub use plan::{Change, Direction, Job, Plan};
pub use program::{LastingCopy, typed_as};
