//! One connection to one server: process, HTTP or SSE. Reports facts and draws no conclusions.

pub mod auth;
mod connection;
pub mod dial;
mod exchange;
mod fault;
mod http;
pub mod output;
mod stdio;
mod switchboard;

pub use connection::{Connection, Upstream};
pub use exchange::{Ask, Broken, Exchange, Purpose};
pub use fault::{Fault, HttpAnswer};
