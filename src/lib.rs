//! An MCP gateway where no server is ever missing without a reason.

pub mod catalog;
pub mod cli;
pub mod config;
pub mod discovery;
pub mod gateway;
pub mod guard;
pub mod relay;
pub mod report;
pub mod serve;
pub mod state;
pub mod tasks;
pub mod telemetry;
pub mod upstream;
pub mod wire;
