//! `rollcall tools`.

mod draw;

use std::{path::PathBuf, process::ExitCode};

use globset::Glob;
use serde_json::value::RawValue;

use super::{
    Error,
    error::all_known,
    gateways::{Pick, ask, target},
    rosters,
    running::{Running, Timeouts},
    terminal::{can_ask, warn},
};
use crate::{
    catalog::Inventory,
    config::{Roster, lock},
    control::Client,
    discovery::Context,
    os::signals::Stop,
    telemetry::logs::{self, LevelFilter},
};

/// How many tools `--search` shows.
const HITS: usize = 10;

/// List every tool with its cost, and say why any is not offered
#[derive(clap::Args)]
#[command(after_help = "\
Exit code: 0 every server's tools are known, 1 a server is down or nothing matches, 2 bad usage or an unreadable \
config or lock file.

Examples:
  rollcall tools                                 The running gateways' tools, or else those of your clients
  rollcall tools .mcp.json --tool 'crm__get*'    Some tools of one file; a single one comes with its parameters
  rollcall tools --search 'open an issue'        The tools that best match these words
  rollcall tools --user ci                       What that user gets, and by which access rule")]
pub struct Args {
    /// Config files [default: the running gateways, or else the files of your clients]
    #[arg(value_name = "CONFIG", conflicts_with = "gateway")]
    configs: Vec<PathBuf>,
    /// Only this server's tools; may be repeated
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// Only the tools whose names match, with or without their prefix
    #[arg(long, value_name = "GLOB")]
    tool: Option<Glob>,
    /// Only the tools that best match these words, the best first
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// Show what this user gets, and by which access rule
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// A group that the user's token gives them; may be repeated
    #[arg(long = "group", value_name = "NAME", requires = "user")]
    groups: Vec<String>,
    /// Print the tools and their definitions as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
    #[command(flatten)]
    timeouts: Timeouts,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let _log = logs::init(logs::Format::Text, LevelFilter::OFF);
    let gateways = if args.configs.is_empty() { args.pick.any().await? } else { Vec::new() };
    let inventory = match gateways.is_empty() {
        true => of_files(&args, args.timeouts.apply(rosters::resolve(&args.configs, can_ask())?)).await?,
        false => of_gateways(&args, gateways).await?,
    };
    if args.json {
        outln!("{}", String::from_utf8_lossy(&inventory.to_json(true)));
    } else {
        outln!("{}", draw::inventory(&inventory, args.tool.is_some()));
    }
    let is_whole = inventory.missing.is_empty();
    let found_none = inventory.tools.is_empty() && (args.tool.is_some() || args.search.is_some());
    Ok(if is_whole && !found_none { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn of_files(args: &Args, mut roster: Roster) -> Result<Inventory, Error> {
    all_known(&args.servers, roster.servers.iter().map(|server| server.name.as_str()))?;
    roster.servers.retain(|server| args.servers.is_empty() || args.servers.contains(&server.name));
    warn(&roster.warnings);
    lock::check(&roster.files).map_err(Error::usage)?;
    let mut stop = Stop::new()?;
    let running = Running::once(roster);
    let list = async {
        let report = running.gateway.settled().await;
        let warnings = report
            .servers
            .iter()
            .flat_map(|server| server.warnings.iter().map(|warning| format!("{}: {warning}", server.name)));
        warn(warnings);
        let relay = running.gateway.relay();
        narrowed(args, relay.inventory_for(args.user.as_deref(), &args.groups), Some(&relay.context)).await
    };
    let inventory = tokio::select! {
        inventory = list => inventory,
        () = stop.next() => Err(Error::new("interrupted")),
    };
    running.finish().await;
    inventory
}

async fn of_gateways(args: &Args, gateways: Vec<Client>) -> Result<Inventory, Error> {
    if !args.servers.is_empty() {
        args.pick.serving(&args.servers).await?;
    }
    let user = args.user.iter().map(|name| ("user", name.as_str()));
    let groups = args.groups.iter().map(|name| ("group", name.as_str()));
    let path = target("/v1/tools", user.chain(groups).chain([("definitions", "true")]));
    let get = async |gateway: &Client| gateway.get::<Box<RawValue>>(&path).await;
    let mut all = Inventory::default();
    for (_, answer) in ask(gateways, get).await.at_least_one()? {
        all.merge(Inventory::from_json(answer.get().to_owned().into())?);
    }
    narrowed(args, all, None).await
}

async fn narrowed(
    args: &Args,
    mut inventory: Inventory,
    context: Option<&Context>,
) -> Result<Inventory, Error> {
    if !args.servers.is_empty() {
        inventory.keep_servers(&args.servers);
    }
    if let Some(glob) = &args.tool {
        warn(
            inventory.keep_matching(glob).map_err(Error::usage)?.map(|near| format!("did you mean {near}?")),
        );
    }
    if let Some(words) = &args.search {
        warn(inventory.keep_best(words, HITS, context).await?);
    }
    Ok(inventory)
}
