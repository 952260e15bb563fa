//! What the guard says to a model, and how that gets into a tool's result.

mod delivery;
mod placement;
pub mod wording;

pub use delivery::{Delivery, Pending};
pub use placement::{Room, declare_note, drops_text, is_error};
