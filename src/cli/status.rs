//! `rollcall status`.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
};

use console::style;

use super::{Error, draw, error::all_known, gateways::Pick, print_json};
use crate::{
    config::{self, Host, Roster, ServerConfig},
    control::gateways::merge,
    report::{
        Report, ServerReport, State,
        api::{GatewayInfo, Status},
        command::spell,
        redact::clean,
    },
};

/// With more gateways than this, as after `install`, they are listed only for a named server.
const GATEWAYS_LISTED: usize = 3;

/// Show where the servers of the running gateways stand
#[derive(clap::Args)]
pub struct Args {
    /// Only these servers, with each gateway that runs them [default: all]
    #[arg(value_name = "SERVER")]
    servers: Vec<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let mut statuses: Vec<_> = args.pick.statuses().await?.into_iter().map(|(_, status)| status).collect();
    if !args.servers.is_empty() {
        all_known(
            &args.servers,
            statuses.iter().flat_map(|status| &status.servers).map(|server| &*server.name),
        )?;
        statuses.retain_mut(|status| {
            status.servers.retain(|server| args.servers.contains(&server.name));
            !status.servers.is_empty()
        });
    }
    if args.json {
        print_json(&merge(statuses));
    } else {
        let gateways: Vec<_> = statuses.iter().flat_map(|status| &status.gateways).collect();
        show_gateways(&gateways, gateways.len() <= GATEWAYS_LISTED || !args.servers.is_empty());
        outln!("{}", draw::report(&one_row_each(&statuses)));
        show_sharing(&statuses);
        if args.servers.is_empty() && args.pick.gateways()?.state().is_some() {
            show_unwrapped(&statuses);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn show_gateways(gateways: &[&GatewayInfo], lists_each: bool) {
    if !lists_each {
        let line = format!("{} gateways; `rollcall status SERVER` lists those of one server", gateways.len());
        outln!("{}", style(spell(&line)).dim());
    }
    for gateway in gateways {
        if lists_each || gateway.reload_error.is_some() || !gateway.troubles.is_empty() {
            let serves =
                if gateway.configs.is_empty() { &gateway.servers } else { &gateway.configs }.join(", ");
            let client = gateway.client.as_ref().map(|client| format!(" for {client}")).unwrap_or_default();
            let line = format!("gateway {} on {}{client}: {serves}", gateway.id, gateway.front);
            outln!("{}", style(clean(&line)).dim());
        }
        if let Some(error) = &gateway.reload_error {
            outln!("{} the edited config is not in force: {}", style("!").yellow(), clean(error));
        }
        for trouble in &gateway.troubles {
            outln!("{} {}", style("!").yellow(), clean(trouble));
        }
    }
}

/// A row does not show whether its windows are at one hub or at several.
fn show_sharing(statuses: &[Status]) {
    let hubs: Vec<_> =
        statuses.iter().flat_map(|status| &status.servers).filter_map(|it| it.hub_pid).collect();
    let processes = match BTreeSet::from_iter(&hubs).len() {
        1 => "1 process".to_owned(),
        count => format!("{count} processes"),
    };
    if hubs.len() > 1 {
        outln!("{}", style(format!("{} wrappers share {processes}", hubs.len())).dim());
    }
}

/// The servers that the user's clients start by themselves, of which no gateway knows anything.
fn show_unwrapped(statuses: &[Status]) {
    let host = Host::current();
    let configured = config::search(&host, &Roster::default(), |_, _| false).loader.preview();
    // One that a gateway serves straight from the client's file is in the report.
    let is_served = |server: &ServerConfig| {
        let gateways = statuses.iter().flat_map(|status| &status.gateways);
        gateways
            .filter(|gateway| !gateway.configs.is_empty())
            .any(|gateway| gateway.servers.contains(&server.name))
    };
    let mut by_client = BTreeMap::<_, Vec<_>>::new();
    // A file that cannot be read stands in the roster too, with no keys.
    for server in configured.servers.iter().filter(|server| !server.origin.keys.is_empty()) {
        if server.enabled && !server.written.is_wrapped && !is_served(server) {
            by_client.entry(server.origin.agent.unwrap_or_default()).or_default().push(&*server.name);
        }
    }
    for (client, names) in by_client {
        let line = format!("not wrapped: {}; `rollcall install {client}` does that", names.join(", "));
        outln!("{}", style(spell(&clean(&line))).dim());
    }
}

/// Every agent runs its own copy of a server. Copies that stand alike share a row, under the names of
/// the clients that use them.
fn one_row_each(statuses: &[Status]) -> Report {
    if let [only] = statuses {
        return Report { servers: only.servers.clone() };
    }
    let mut rows: Vec<(&ServerReport, Vec<&str>)> = Vec::new();
    for status in statuses {
        let user =
            status.gateways.first().map_or("", |gateway| gateway.client.as_ref().unwrap_or(&gateway.front));
        for copy in &status.servers {
            match rows.iter_mut().find(|(row, _)| stand_alike(row, copy)) {
                Some((row, users)) => {
                    users.push(user);
                    if is_idle(row) {
                        *row = copy;
                    }
                }
                None => rows.push((copy, vec![user])),
            }
        }
    }
    let row = |(server, users): (&ServerReport, Vec<&str>)| ServerReport {
        client: Some(listed(users)),
        ..server.clone()
    };
    Report { servers: rows.into_iter().map(row).collect() }
}

fn stand_alike(one: &ServerReport, other: &ServerReport) -> bool {
    let message = |server: &ServerReport| server.failure.as_ref().map(|failure| failure.message.clone());
    // A window that has yet to call a server is no worse off than one that has.
    let state = |server: &ServerReport| if is_idle(server) { Ok(State::Ready) } else { server.state.parse() };
    (&one.name, state(one), one.tools, &one.warnings)
        == (&other.name, state(other), other.tools, &other.warnings)
        && message(one) == message(other)
}

fn is_idle(server: &ServerReport) -> bool {
    server.state.parse() == Ok(State::Idle)
}

/// `claude-code ×2, codex`.
fn listed(mut users: Vec<&str>) -> String {
    users.sort_unstable();
    let names = users.chunk_by(|one, other| one == other).map(|same| match same.len() {
        1 => same[0].to_owned(),
        count => format!("{} ×{count}", same[0]),
    });
    names.collect::<Vec<_>>().join(", ")
}
