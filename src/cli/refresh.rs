//! `rollcall refresh`.

use std::process::ExitCode;

use super::{Error, gateways::Pick, print_json};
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
    if args.json {
        print_json(&refreshed);
    } else if names.is_empty() {
        outln!("marked stale: no servers");
    } else {
        outln!("marked stale: {}", clean(&names.join(", ")));
    }
    Ok(ExitCode::SUCCESS)
}
