//! `rollcall events`.

use std::process::ExitCode;

use futures_util::{StreamExt, stream};

use super::{
    Error,
    gateways::{Pick, ask},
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
    let (gateways, target) = (args.pick.running().await?, format!("/v1/events?follow={}", args.follow));
    let are_several = gateways.len() > 1;
    let streams = ask(gateways, async |gateway| gateway.lines(&target).await).await.at_least_one()?;
    let mut lines = stream::select_all(streams.into_iter().map(|(_, lines)| lines.boxed()));
    if args.follow {
        while let Some(line) = lines.next().await {
            outln!("{}", String::from_utf8_lossy(&line));
        }
    } else {
        let mut lines: Vec<_> = lines.collect().await;
        if are_several {
            lines.sort_by_cached_key(|line| time_of(line));
        }
        for line in lines {
            outln!("{}", String::from_utf8_lossy(&line));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn time_of(line: &[u8]) -> Option<jiff::Timestamp> {
    serde_json::from_slice::<Event>(line).ok()?.time.parse().ok()
}
