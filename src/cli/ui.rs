//! `rollcall ui`.

use std::process::ExitCode;

use super::{Error, gateways::Pick};
use crate::{os::signals::Stop, serve::page::Page};

/// Show the running gateways on a live page: servers, tools, sessions and traces
#[derive(clap::Args)]
#[command(after_help = "\
Prints the page's address, and serves it until it is stopped. The address holds a token, with which \
servers can be restarted and agents steered.")]
pub struct Args {
    /// Listen at this port of 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    pick: Pick,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    // A wrong id, URL or token is told here, and not on the page.
    args.pick.any().await?;
    let (gateways, mut stop, port) = (args.pick.gateways()?.clone(), Stop::new()?, args.port.unwrap_or(0));
    let page = Page::bind(port).await;
    let page = page.map_err(|error| Error::usage(format!("cannot listen at 127.0.0.1:{port}: {error}")))?;
    outln!("{}", page.url());
    tokio::select! {
        served = page.serve(gateways) => served?,
        () = stop.next() => {}
    }
    Ok(ExitCode::SUCCESS)
}
