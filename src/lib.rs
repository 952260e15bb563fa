//! An MCP gateway where no server is ever missing without a reason.
//!
//! [`Gateway::open`] opens every server of a [`Roster`](config::Roster) at once. It gives the usable ones
//! together with a typed [`Failure`](report::Failure) for each of the rest, or, if none is usable, an error
//! that names each server's stage and reason. [`Gateway::client`] then gives a [`Client`] for each conversation,
//! which lists and calls tools, reads resources and gets prompts.
//!
//! ```
//! use rollcall::{Gateway, Options, config::Roster};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let roster = Roster::parse(r#"{"mcpServers": {"files": {"command": "no-such-server"}}}"#)?;
//! let none_usable = Gateway::open(roster, Options::default()).await.unwrap_err();
//! assert!(none_usable.to_string().contains("command_not_found"));
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]
// What only the commands use is not marked item by item.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod agents;
mod catalog;
#[cfg(feature = "cli")]
mod cli;
pub mod config;
#[cfg(feature = "cli")]
mod control;
mod discovery;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
#[path = "../fuzz/checks/mod.rs"]
pub mod fuzz;
mod gateway;
mod guard;
mod history;
#[cfg(feature = "cli")]
mod install;
mod os;
mod relay;
pub mod report;
mod serve;
mod state;
mod store;
mod tasks;
mod telemetry;
mod upstream;
mod wire;

pub use catalog::NoneUsable;
pub use discovery::Mode;
pub use gateway::{
    CallError, Client, Gateway, Goal, Identity, Opened, Options, ServerStatus, Transport, Unmet,
};
pub use guard::SteerError;
pub use relay::NoSuchServer;
pub use rmcp;
pub use serve::http::serve_http;
pub use state::StateDir;
pub use telemetry::{EventKind, Subscription, Telemetry};
pub use upstream::dial::Dialer;
pub use wire::Revision;

/// What the binary and the benchmarks need. It is no part of the library's interface.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        cli::main,
        guard::{Admission, Call, ConnectionKey, Guard},
        os::process::raise_descriptor_limit,
        telemetry::{Call as Span, Carrier},
        wire::{Arguments, Object, Outcome, OutputShape},
    };
}
