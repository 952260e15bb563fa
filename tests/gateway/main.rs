//! Opening a roster and serving it, through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod harness;
mod library;
mod opening;
mod patience;
mod pipes;
mod refresh;
mod retrying;
mod serving;
mod starting;
mod telling;
mod waiting;
