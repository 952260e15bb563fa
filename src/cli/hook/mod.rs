//! `rollcall hook`.

mod dialect;

pub use dialect::{Client, Input};
