//! The fronts.

pub mod page;
