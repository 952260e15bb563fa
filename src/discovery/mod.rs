//! Opens a server and keeps it open: the readiness state machine, the task that drives it, and diagnosis.
//!
//! The rest of the gateway holds a [`Server`]. Whatever it asks becomes an input to the `readiness`
//! machine, whose actions the server's driver carries out; what comes of them is the next input.

mod agreement;
mod cache;
pub mod diagnose;
mod handshake;
mod interests;
mod listing;
mod offer;
mod pacer;
mod policy;
mod readiness;
mod server;
mod state;

pub use agreement::{Agreement, Declared};
pub use interests::{Level, Topic};
pub use offer::*;
pub use policy::{Audience, Mode, Principal};
pub use server::{Context, Interest, Lease, Observer, Server};
pub use state::{Status, Unavailable};
