//! Opens a server and keeps it open: the readiness state machine, the task that drives it, and diagnosis.
//!
//! The rest of the gateway holds a [`Server`]. Whatever it asks becomes an input to the `readiness`
//! machine, whose actions the `driver` carries out; what comes of them is the next input.

mod agreement;
mod cache;
mod context;
pub mod diagnose;
mod driver;
mod handshake;
mod heartbeat;
mod interests;
mod lease;
mod listing;
mod offer;
mod policy;
mod readiness;
mod server;
mod shared;
mod staleness;
mod status;
mod teller;

pub use agreement::{Agreement, Declared};
pub use context::{Context, Mode, Observer};
pub use interests::{Interest, Level, Topic};
pub use lease::{Lease, Unavailable};
pub use offer::{Entry, List, Listing, Offer};
pub use server::{Audience, Server};
pub use status::Status;
