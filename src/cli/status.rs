//! `rollcall status`.

use std::process::ExitCode;

use console::style;

use super::{
    Error, draw,
    gateways::{Pick, merge},
    print_json,
};
use crate::report::{Report, api::Status, redact::clean};

/// Show where the servers of the running gateways stand
#[derive(clap::Args)]
pub struct Args {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let status = merge(args.pick.statuses().await?.into_iter().map(|(_, status)| status));
    if args.json {
        print_json(&status);
    } else {
        show(status);
    }
    Ok(ExitCode::SUCCESS)
}

fn show(Status { servers, gateways }: Status) {
    for gateway in gateways {
        let serves = if gateway.configs.is_empty() { &gateway.servers } else { &gateway.configs }.join(", ");
        outln!("{}", style(clean(&format!("gateway {} on {}: {serves}", gateway.id, gateway.front))).dim());
        if let Some(error) = gateway.reload_error {
            outln!("{} the edited config is not in force: {}", style("!").yellow(), clean(&error));
        }
    }
    outln!("{}", draw::report(&Report { servers }));
}
