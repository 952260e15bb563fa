//! `rollcall login`, and the tokens that gateways then use and renew.

#![cfg(unix)]

mod conformance;
mod provider;
mod quirks;
mod renewing;
mod signing_in;
#[path = "../support/mod.rs"]
mod support;
#[path = "../faults/web.rs"]
#[allow(dead_code, reason = "shared with the tests of faults")]
mod web;
