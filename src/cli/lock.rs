//! `rollcall lock`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use console::style;

use super::{
    Error, draw,
    error::all_known,
    gateways::tell,
    running::{Timeouts, state_dir},
    terminal::warn,
};
use crate::{
    catalog::{Scope, pinning},
    config::{self, Roster},
    discovery::Mode,
    gateway::{Gateway, Options},
    os::signals::Stop,
    report::{
        api::Status,
        redact::{clean, printable},
    },
    telemetry::logs::{self, LevelFilter},
};

/// Pin the servers' tools and instructions as they are now
#[derive(clap::Args)]
#[command(after_help = "\
It writes rollcall.lock beside the config. From then on a tool that is new or changed is held until the next lock.

Exit code: 0 all is pinned, 1 a server is down, lacks one of its requiredTools, or with --check differs, 2 bad usage \
or an unreadable config or lock file.

Examples:
  rollcall lock .mcp.json                 Pin every server of the file
  rollcall lock .mcp.json --check         Show what has changed since, and write nothing
  rollcall lock .mcp.json --server crm    Accept the changes of one server")]
pub struct Args {
    /// Config files [default: those that ./rollcall.lock names, or else .mcp.json]
    #[arg(value_name = "CONFIG")]
    configs: Vec<PathBuf>,
    /// Pin only this server, and leave the others as they are; may be repeated
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// Write nothing, and print the difference
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    timeouts: Timeouts,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let _log = logs::init(logs::Format::Text, LevelFilter::OFF);
    let configs = if args.configs.is_empty() { pinning::default_configs() } else { args.configs.clone() };
    let rosters = configs.iter().map(|config| config::load(std::slice::from_ref(config)));
    let rosters = rosters.collect::<Result<Vec<_>, _>>()?;
    all_known(&args.servers, rosters.iter().flat_map(|it| &it.servers).map(|server| server.name.as_str()))?;
    config::lock::check(&configs).map_err(Error::usage)?;
    let mut is_well = true;
    for (config, roster) in configs.iter().zip(rosters) {
        warn(&roster.warnings);
        is_well &= lock(&args, config, args.timeouts.apply(roster)).await?;
    }
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn lock(args: &Args, config: &Path, mut roster: Roster) -> Result<bool, Error> {
    let entries = pinning::prepare(&mut roster, &args.servers);
    let mut stop = Stop::new()?;
    let options = Options { mode: Mode::Once, single_client: true, state: state_dir(), ..Options::default() };
    let gateway = Gateway::start(roster, options);
    let relay = gateway.relay();
    relay.only_client.declare(pinning::widest_client(&gateway.settings()), &relay.servers());
    let update = tokio::select! {
        _ = gateway.settled() => {
            pinning::Update::new(config, &entries, &relay.catalog(&Scope::All)).map_err(Error::usage)
        }
        () = stop.next() => Err(Error::new("interrupted; nothing was written")),
    };
    gateway.shutdown(Duration::ZERO).await;
    let update = update?;

    for line in update.difference().lines().filter(|_| args.check || update.has_earlier_file()).map(printable)
    {
        match line.as_bytes() {
            [b'+', ..] => outln!("{}", style(line).green()),
            [b'-', ..] => outln!("{}", style(line).red()),
            _ => outln!("{line}"),
        }
    }
    for problem in &update.problems {
        outln!("{} {}", style("✗").red(), clean(problem));
    }
    let (file, tools) = (config::lock::beside(config), draw::counted(update.tools, "tool"));
    let outcome = match (update.is_news(), args.check) {
        (false, _) if update.problems.is_empty() => format!("is up to date: {tools}"),
        (false, _) => "is unchanged".into(),
        (true, true) => "is out of date; without --check this accepts the difference".into(),
        (true, false) => {
            update.write()?;
            tell_gateways(&file).await?;
            format!("is written: {tools}")
        }
    };
    outln!("{}", clean(&format!("{} {outcome}", file.display())));
    Ok(update.problems.is_empty() && !(args.check && update.is_news()))
}

/// Has each gateway that the lock file binds read it. A wrapper watches only one that existed at its start.
async fn tell_gateways(file: &Path) -> Result<(), Error> {
    let file = fs::canonicalize(file)?;
    let is_bound =
        |config: &String| fs::canonicalize(config::lock::beside(config.as_ref())).is_ok_and(|it| it == file);
    let concerns = |status: &Status| status.gateways.iter().flat_map(|info| &info.configs).any(is_bound);
    let Some(state) = state_dir() else { return Ok(()) };
    Ok(tell(&state, concerns, "/v1/reload", &()).await?)
}
