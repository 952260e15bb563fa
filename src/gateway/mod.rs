//! The library's entry.

pub mod watch;
