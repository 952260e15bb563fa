//! `rollcall lock`.

use std::process::ExitCode;

use super::Error;

/// Pin the servers' tools and instructions as they are now
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args) -> Result<ExitCode, Error> {
    Err(Error::usage("`rollcall lock` is not built yet"))
}
