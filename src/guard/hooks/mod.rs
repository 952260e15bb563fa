//! An agent's hooks: the event that one reads, each gateway's reply, and what it then tells the model.

mod briefing;
mod event;
mod pending_failures;
mod reply;

pub use briefing::Briefing;
pub use event::{HookEvent, Moment};
