//! From an entry as it is written to what is launched or dialled: variables, files and secrets.

mod environment;
mod given;
pub mod scope;
pub mod secrets;
pub mod target;
pub mod team;

pub use given::Wrapped;
