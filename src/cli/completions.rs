//! `rollcall completions`.

use std::process::ExitCode;

use super::{Cli, Error};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  rollcall completions bash > ~/.local/share/bash-completion/completions/rollcall"
)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> Result<ExitCode, Error> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::whole(), "rollcall", &mut script);
    outln!("{}", String::from_utf8_lossy(&script).trim_end());
    Ok(ExitCode::SUCCESS)
}
