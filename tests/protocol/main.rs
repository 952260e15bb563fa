//! The protocol, sentence by sentence, between raw peers on both sides of the real binary.

mod batches;
mod broken;
mod capabilities;
mod eras;
mod extensions;
mod fidelity;
mod headers;
mod http_front;
mod http_upstream;
mod isolation;
mod lists;
mod looping;
mod parking;
mod peers;
mod resources;
mod rewriting;
mod rig;
mod sharing;
mod subscriptions;
#[path = "../support/mod.rs"]
mod support;
mod tasks;
