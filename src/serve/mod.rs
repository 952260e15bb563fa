//! The fronts: stdio, HTTP and the page. They decide who may come in.

mod drain;
pub mod http;
mod inbound;
pub mod page;
pub mod stdio;
mod token;
