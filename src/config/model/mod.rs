//! What a config says, whichever file and client it came from.

mod access;
mod error;
mod filter;
mod origin;
mod roster;
mod server;
mod settings;
mod target;
mod team;
mod user;

pub use access::*;
pub use error::ConfigError;
pub(super) use filter::ToolList;
pub use filter::{ToolFilter, ToolPattern};
pub use origin::Origin;
pub use roster::Roster;
pub use server::*;
pub use settings::*;
pub use target::*;
pub use team::*;
pub use user::User;
