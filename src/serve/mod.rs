//! The fronts: stdio, HTTP, the control API and the page. They decide who may come in.

pub mod control;
mod drain;
pub mod http;
pub mod page;
mod parcel;
mod platform;
pub mod stdio;
