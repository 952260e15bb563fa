//! `rollcall ui`.

use std::process::ExitCode;

use super::Error;
use crate::{os::signals::Stop, serve::page::Page, state::StateDir};

/// Show the running gateways on a live page: servers, tools, sessions and traces
#[derive(clap::Args)]
#[command(after_help = "\
Prints the page's address, and serves it until it is stopped. The address holds a token, with which \
servers can be restarted and agents steered.")]
pub struct Args {
    /// Listen at this port of 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let (state, mut stop, port) = (StateDir::of_user()?, Stop::new()?, args.port.unwrap_or(0));
    let page = Page::bind(port).await;
    let page = page.map_err(|error| Error::usage(format!("cannot listen at 127.0.0.1:{port}: {error}")))?;
    outln!("{}", page.url());
    tokio::select! {
        served = page.serve(state) => served?,
        () = stop.next() => {}
    }
    Ok(ExitCode::SUCCESS)
}
