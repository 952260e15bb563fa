//! The fronts: stdio, HTTP and the page. They decide who may come in.

mod drain;
pub mod http;
mod inbound;
#[cfg(feature = "cli")]
pub mod page;
pub mod stdio;
pub(crate) mod token;
