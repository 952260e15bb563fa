//! All that differs by platform.

pub mod files;
pub mod host;
pub mod lineage;
pub mod load;
pub mod peer;
pub mod private;
pub mod process;
pub mod signals;
pub mod streams;
pub mod system;
pub mod terminal;
