//! Which files count, what their clients add to them or switch off, and how they make one roster.

mod entries;
mod layers;
pub mod load;
mod names;
mod plugins;
mod policy;
pub mod search;
pub mod source;
mod switches;
pub mod trust;
mod variables;
