//! Changing one entry of a user's file, in JSON, TOML or YAML, and keeping every other byte.
//!
//! Nothing is printed back from a tree. An `outline` says where values stand, a `splice` says which bytes to
//! change, and a [`Document`] makes the change and reads it back.

mod document;
mod entry;
mod file;
mod outline;
mod remedy;
mod splice;
#[cfg(test)]
mod tests;
mod value;

pub use document::{Document, Keys, join};
pub use entry::EntryEditor;
pub use file::UserFile;
pub use outline::Part;
pub use value::Value;
