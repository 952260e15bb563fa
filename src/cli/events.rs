//! `rollcall events`.

use std::process::ExitCode;

use futures_util::StreamExt;

use super::{
    Error,
    control::{Pick, lines_of},
};
use crate::report::api::Event;

/// Print the running gateways' recent events, as JSON lines
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rollcall events --follow | jq 'select(.kind == \"no_progress\")'")]
pub struct Args {
    /// Go on to print new ones, until the gateways end
    #[arg(long, short)]
    follow: bool,
    /// Events are always JSON
    #[arg(long, hide = true)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let clients = args.pick.running().await?;
    let lines =
        lines_of(clients.iter().map(|client| (client, format!("/v1/events?follow={}", args.follow)))).await?;
    let print = |line: bytes::Bytes| outln!("{}", String::from_utf8_lossy(&line));
    if args.follow {
        lines.for_each(async |line| print(line)).await;
    } else {
        let mut lines: Vec<_> = lines.collect().await;
        if clients.len() > 1 {
            lines.sort_by_cached_key(|line| {
                serde_json::from_slice::<Event>(line)
                    .ok()
                    .and_then(|event| event.time.parse::<jiff::Timestamp>().ok())
            });
        }
        lines.into_iter().for_each(print);
    }
    Ok(ExitCode::SUCCESS)
}
