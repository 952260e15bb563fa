//! Configs through the binary: named, found, and installed into.

mod finding;
mod install;
mod reading;
#[path = "../support/mod.rs"]
mod support;

use support::{Output, Value};

/// The server called `name` in a report or a listing.
fn server(output: &Output, name: &str) -> Value {
    let report = output.json();
    let found = report["servers"].as_array().unwrap().iter().find(|server| server["name"] == name);
    found.unwrap_or_else(|| panic!("no server {name} in {report:#}")).clone()
}
