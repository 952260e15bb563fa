//! rollcall's `wire` module by itself, so that the fuzz targets build in seconds.

#[path = "../../src/wire/mod.rs"]
pub mod wire;
