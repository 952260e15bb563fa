//! Files in, a roster out.
//!
//! A file's path picks its dialect, and its text becomes a tree. The dialect says where in that
//! tree the entries stand; each is read as written, then resolved against the environment into a
//! [`ServerConfig`]. A fault in the file is a [`ConfigError`]; a fault in an entry fails that server alone.

pub(crate) mod clients;
mod dialect;
mod entry;
mod env_file;
mod environment;
mod error;
mod fields;
mod file;
mod filter;
mod host;
pub(crate) mod invocation;
mod keys;
mod load;
mod locate;
mod options;
mod roster;
pub(crate) mod secrets;
mod server;
mod settings;
mod settings_keys;
mod spelling;
mod switches;
mod syntax;
mod target;
#[cfg(test)]
mod tests;
mod tree;
mod variables;

pub use error::ConfigError;
pub use filter::{ToolFilter, ToolPattern};
pub(crate) use keys::parse_duration;
pub use load::load;
pub use roster::*;
pub use settings::*;
pub(crate) use target::parse_header;
pub(crate) use {
    clients::CLIENTS,
    dialect::{Dialect, Syntax},
    file::{ConfigFile, read_text},
    host::Host,
    load::{Loader, Standing},
    syntax::JSONC,
};
