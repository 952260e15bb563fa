//! `rollcall tools`.

use std::process::ExitCode;

use super::Error;

/// List every tool with its cost, and say why any is not offered
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args) -> Result<ExitCode, Error> {
    Err(Error::usage("`rollcall tools` is not built yet"))
}
