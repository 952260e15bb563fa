//! The fronts: stdio, HTTP and the page. They decide who may come in.

mod drain;
pub mod http;
pub mod page;
mod parcel;
pub mod stdio;
