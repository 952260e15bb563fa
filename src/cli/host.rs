//! `rollcall host`.

use std::process::ExitCode;

use super::Error;

/// Keep one server for all the wrappers that share it
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args) -> Result<ExitCode, Error> {
    Err(Error::usage("`rollcall host` is not built yet"))
}
