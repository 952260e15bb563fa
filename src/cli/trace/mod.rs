//! `rollcall trace`: spans as a waterfall.

pub mod draw;
