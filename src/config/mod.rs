//! Files in, a roster out.
//!
//! A file's path picks its dialect, and its text becomes a tree. The dialect says where in that
//! tree the entries stand; each is read as written, then resolved against the environment into a
//! [`ServerConfig`]. A fault in the file is a [`ConfigError`]; a fault in an entry fails that server alone.

pub(crate) mod edit;
mod fetch;
pub(crate) mod invocation;
pub mod lock;
mod model;
pub(crate) mod parse;
mod resolve;
mod sources;
#[cfg(test)]
mod tests;

pub use model::*;
pub use sources::load::load;
pub(crate) use {
    crate::{agents::Syntax, os::host::Host},
    invocation::parse_header,
    parse::{file::ConfigFile, keys::parse_duration, spelling, syntax::JSONC, team::is_fit_name},
    resolve::{Wrapped, secrets},
    sources::{
        load::{Loader, peek_entry, read_entry},
        search::{Found, search},
        trust,
    },
};
