//! Servers that are broken, or only odd, and what `rollcall open` says of each.

#![cfg(unix)]

mod cases;
mod connections;
mod exits;
mod findings;
mod http;
mod launching;
mod messages;
mod secrets;
mod silence;
#[path = "../support/mod.rs"]
mod support;
mod web;
mod wording;
