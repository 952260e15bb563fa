//! All that differs by platform.

pub mod lineage;
pub mod process;
pub mod signals;
pub mod streams;
pub mod system;
