//! Servers that are broken, or only odd, and what `rollcall open` says of each.

mod cases;
mod connections;
#[cfg(unix)]
mod exits;
mod findings;
mod http;
mod launching;
#[cfg(unix)]
mod messages;
#[cfg(unix)]
mod secrets;
#[cfg(unix)]
mod silence;
#[path = "../support/mod.rs"]
mod support;
mod web;
#[cfg(windows)]
mod windows;
#[cfg(unix)]
mod wording;
