//! `rollcall refresh`.

use std::process::ExitCode;

use super::{Error, control::Pick, print_json};
use crate::report::{Report, api::RefreshRequest, redact::clean};

/// Mark servers' lists stale, and end their backoff waits
#[derive(clap::Args)]
pub struct Args {
    /// Their names [default: all]
    #[arg(value_name = "SERVER")]
    servers: Vec<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let mut refreshed = Report::default();
    for (client, servers) in args.pick.serving(&args.servers).await? {
        let report: Report = client.post("/v1/refresh", &RefreshRequest { servers: servers.clone() }).await?;
        refreshed.servers.extend(report.servers.into_iter().filter(|server| servers.contains(&server.name)));
    }
    let names: Vec<_> = refreshed.servers.iter().map(|server| server.name.as_str()).collect();
    match args.json {
        true => print_json(&refreshed),
        false => outln!(
            "marked stale: {}",
            if names.is_empty() { "no servers".into() } else { clean(&names.join(", ")) }
        ),
    }
    Ok(ExitCode::SUCCESS)
}
