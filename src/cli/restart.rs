//! `rollcall restart`.

use std::process::ExitCode;

use super::{Error, gateways::Pick, print_json};
use crate::report::{Report, State, api::RestartRequest, redact::clean};

/// Start a server anew; its calls in flight fail
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rollcall restart github && rollcall wait github")]
pub struct Args {
    /// The server's name
    server: String,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let mut restarted = Report::default();
    for (client, _) in args.pick.serving(std::slice::from_ref(&args.server)).await? {
        let report: Report =
            client.post("/v1/restart", &RestartRequest { server: args.server.clone() }).await?;
        restarted.servers.extend(report.servers.into_iter().filter(|server| server.name == args.server));
    }
    if args.json {
        print_json(&restarted);
    }
    if let Some(stuck) = restarted.servers.iter().find(|server| server.state.parse() != Ok(State::Starting)) {
        let why = stuck.failure.as_ref().map_or_else(
            || format!("{} is {}", stuck.name, stuck.state),
            |failure| failure.describe(&stuck.name),
        );
        return Err(Error::new(format!("only an edit to the config can start it: {why}")));
    }
    if !args.json {
        outln!("restarting {}", clean(&args.server));
    }
    Ok(ExitCode::SUCCESS)
}
