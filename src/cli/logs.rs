//! `rollcall logs`.

use std::process::ExitCode;

use futures_util::StreamExt;

use super::{
    Error,
    gateways::{Pick, lines_of, target},
};

/// Show what a launched server wrote to stderr
#[derive(clap::Args)]
pub struct Args {
    /// The server's name
    server: String,
    /// Go on to print new lines
    #[arg(long, short)]
    follow: bool,
    /// Print each line as a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let serving = args.pick.serving(std::slice::from_ref(&args.server)).await?;
    let target = target("/v1/logs", [("server", args.server.as_str()), ("follow", &args.follow.to_string())]);
    let mut lines = lines_of(serving.into_iter().map(|(gateway, _)| gateway), &target).await?;
    while let Some(line) = lines.next().await {
        let line = String::from_utf8_lossy(&line);
        if args.json {
            outln!("{}", serde_json::json!({"server": args.server, "line": line}));
        } else {
            outln!("{line}");
        }
    }
    Ok(ExitCode::SUCCESS)
}
