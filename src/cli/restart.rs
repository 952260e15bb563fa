//! `rollcall restart`.

use std::process::ExitCode;

use super::{
    Error,
    gateways::{Pick, serving},
    print_json,
    terminal::warn,
};
use crate::report::{Report, ServerReport, State, api::RestartRequest, redact::clean};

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
    let (mut restarted, mut refusals) = (Report::default(), Vec::new());
    let statuses = args.pick.statuses().await?;
    let running = statuses.iter().flat_map(|(_, status)| &status.gateways);
    let without_files: Vec<_> = running.filter(|it| it.configs.is_empty()).map(|it| it.id.clone()).collect();
    let request = RestartRequest { server: args.server.clone() };
    for (gateway, _) in serving(statuses, std::slice::from_ref(&args.server))? {
        // One gateway's refusal is no reason to leave the others' servers as they are.
        let servers = match gateway.post::<Report>("/v1/restart", &request).await {
            Ok(report) => report.servers,
            Err(refusal) => {
                refusals.push(refusal.to_string());
                continue;
            }
        };
        for server in servers.into_iter().filter(|server| server.name == args.server) {
            match why_not_starting(&server) {
                Some(why) => refusals.push(format!("only an edit to the config can start it: {why}")),
                None if args.json => {}
                None => {
                    let user =
                        server.client.as_ref().map(|client| format!(" for {client}")).unwrap_or_default();
                    outln!(
                        "{}",
                        clean(&format!("restarting {}{user}, in gateway {}", server.name, gateway.id))
                    );
                }
            }
            restarted.servers.push(server);
        }
        if without_files.contains(&gateway.id) {
            warn([format!(
                "gateway {} knows of no file with this entry, so an edit to it counts only once its client reconnects",
                gateway.id
            )]);
        }
    }
    if args.json {
        print_json(&restarted);
    }
    if refusals.is_empty() { Ok(ExitCode::SUCCESS) } else { Err(Error::new(refusals.join("\n"))) }
}

fn why_not_starting(server: &ServerReport) -> Option<String> {
    let plainly = || format!("{} is {}", server.name, server.state);
    let why = || server.failure.as_ref().map_or_else(plainly, |failure| failure.describe(&server.name));
    (server.state.parse() != Ok(State::Starting)).then(why)
}
