//! Files in, a roster out.
//!
//! A file's path picks its dialect, and its text becomes a tree. The dialect says where in that
//! tree the entries stand; each is read as written, then resolved against the environment into a
//! [`ServerConfig`]. A fault in the file is a [`ConfigError`]; a fault in an entry fails that server alone.

pub(crate) mod clients;
mod entry;
mod env_file;
mod environment;
mod error;
mod fields;
mod file;
mod filter;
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
pub(crate) mod spelling;
mod switches;
mod syntax;
mod target;
#[cfg(test)]
mod tests;
mod tree;
pub(crate) mod trust;
mod variables;

pub use error::ConfigError;
pub use filter::{ToolFilter, ToolPattern};
pub(crate) use keys::parse_duration;
pub use load::load;
pub use roster::*;
pub use settings::*;
pub(crate) use target::parse_header;
pub(crate) use {
    crate::{
        agents::{Dialect, Syntax},
        os::host::Host,
    },
    file::{ConfigFile, read_text},
    load::{Loader, Standing, read_entry},
    syntax::JSONC,
};
