//! Real clients, real servers and the official conformance suite, through the real binary.
//! `scripts/setup` installs them.

mod conformance;
mod matrix;
mod programs;
mod real_servers;
#[path = "../support/mod.rs"]
mod support;
