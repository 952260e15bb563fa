//! The command line through the binary: configs that are named or found, and what is printed.

mod asking;
mod clients;
#[cfg(unix)]
mod fetching;
mod finding;
mod printing;
mod reading;
#[path = "../support/mod.rs"]
mod support;

use support::{Output, Value};

/// The server called `name` in a report or a listing.
fn server(output: &Output, name: &str) -> Value {
    support::server_in(&output.json(), name)
}
