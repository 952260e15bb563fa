//! Opening a roster and serving it, through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod harness;
