//! `rollcall hub`, which only `wrap --shared` runs.

use std::process::ExitCode;

use super::Error;
use crate::{os::process, upstream::hub};

pub async fn run() -> Result<ExitCode, Error> {
    // A client ends its servers' whole process trees, and other windows still need this one.
    if process::detach()? {
        hub::run().await?;
    }
    Ok(ExitCode::SUCCESS)
}
