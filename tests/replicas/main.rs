//! Three replicas of the real binary behind nginx's round robin, on a real Valkey.

#![cfg(unix)]

#[allow(dead_code, unused_imports)]
#[path = "../protocol/peers/mod.rs"]
mod peers;
#[path = "../support/mod.rs"]
mod support;

/// `scripts/test` leaves these out by this name where Valkey or nginx cannot be had.
#[path = "."]
mod on_valkey {
    mod capacity;
    mod chaos;
    mod cluster;
    mod forwarding;
    mod outages;
    mod programs;
    mod takeover;
}
