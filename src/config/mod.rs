//! Files in, a roster out.

mod roster;
mod settings;

pub use roster::*;
pub use settings::*;
