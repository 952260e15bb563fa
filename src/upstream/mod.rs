//! One connection to one server: process, HTTP or SSE. Reports facts and draws no conclusions.

pub mod auth;
pub mod dial;
mod fault;
pub mod output;
pub mod process;

pub use fault::{Fault, HttpAnswer};
