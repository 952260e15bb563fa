//! Which session a call belongs to, and what is known of each.

mod carryover;
mod identity;
mod state;
mod store;
mod traces;

pub use carryover::{CarriedCall, Carryover};
pub use identity::{KeyedBy, Sender, SessionId, named_session};
pub use state::{Account, Handover, Notice, RunId, Session};
pub use store::{RUN_CLOSED, Sessions};
