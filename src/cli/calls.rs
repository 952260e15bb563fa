//! `rollcall calls`.

use std::process::ExitCode;

use super::Error;

/// Show what agents called, also after they have quit
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args) -> Result<ExitCode, Error> {
    Err(Error::usage("`rollcall calls` is not built yet"))
}
