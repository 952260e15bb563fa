//! rollcall's `wire` module and the one below it, so that the fuzz targets build in seconds.

#[path = "../../src/tasks/mod.rs"]
pub mod tasks;
#[path = "../../src/wire/mod.rs"]
pub mod wire;
