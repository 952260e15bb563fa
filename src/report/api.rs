//! The messages of `proto/`: reports, events and the control API.

#![allow(clippy::all, missing_docs, reason = "generated code")]

include!(concat!(env!("OUT_DIR"), "/rollcall.rs"));
include!(concat!(env!("OUT_DIR"), "/rollcall.serde.rs"));
include!(concat!(env!("OUT_DIR"), "/sparse/rollcall.serde.rs"));
