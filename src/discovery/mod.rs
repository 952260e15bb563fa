//! Opens a server and keeps it open: the readiness state machine, the task that drives it, and diagnosis.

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
pub mod readiness;
mod server;
mod status;

pub use context::{Context, Mode, Observer};
pub use handshake::{Agreement, Declared};
pub use interests::{Interest, Level, Topic};
pub use lease::{Lease, Unavailable};
pub use offer::{Entry, List, Listing, Offer};
pub use server::{Audience, Server};
pub use status::Status;
