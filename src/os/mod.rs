//! All that differs by platform.

pub mod contended;
pub mod files;
pub mod host;
pub mod lineage;
pub mod load;
pub mod peer;
pub mod private;
pub mod process;
pub mod shell;
pub mod signals;
pub mod streams;
pub mod system;
pub mod terminal;
pub mod text;

/// For choosing what to tell the user. Code that differs by platform belongs in this folder.
pub const IS_WINDOWS: bool = cfg!(windows);
