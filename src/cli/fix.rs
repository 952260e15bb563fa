//! `rollcall fix`.

use std::process::ExitCode;

use super::Error;

/// Mend servers' entries, trying each edit before it is written
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args) -> Result<ExitCode, Error> {
    Err(Error::usage("`rollcall fix` is not built yet"))
}
