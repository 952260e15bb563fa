//! `rollcall open`.

use std::{
    fs,
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
};

use super::{
    Error, draw, dry_run, print_json, rosters,
    running::{Running, Timeouts, state_dir},
    signals,
};
use crate::{
    catalog::NoneUsable,
    config::Roster,
    discovery::Mode,
    gateway::Gateway,
    relay::NoSuchServer,
    report::{Report, State, redact::clean},
    state,
    telemetry::logs::{self, LevelFilter},
};

const SOME_NOT_READY: u8 = 1;
const NONE_USABLE: u8 = 3;
const INTERRUPTED: u8 = 130;

/// Try every server once, and say why any of them fails
#[derive(clap::Args)]
#[command(after_help = "\
Exit code: 0 all enabled servers are ready, 1 some are not, 2 bad usage or an unreadable config, 3 none is usable.

Examples:
  rollcall open                              The configs of all your MCP clients
  rollcall open .mcp.json --server github    One server of one file
  rollcall open --trace bug.json             Keep a trace to attach to a bug report")]
pub struct Args {
    /// Config files [default: those of your clients and of this project]
    #[arg(value_name = "CONFIG")]
    configs: Vec<PathBuf>,
    /// Open only this server; may be repeated
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Start nothing, and print the servers as they are written
    #[arg(long)]
    dry_run: bool,
    /// Write the spans to FILE as OTLP JSON
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    timeouts: Timeouts,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let _log = logs::init(logs::Format::Text, LevelFilter::OFF);
    let may_ask = !args.dry_run && io::stdin().is_terminal() && io::stderr().is_terminal();
    let roster = choose(args.timeouts.apply(rosters::resolve(&args.configs, may_ask)?), &args.servers)?;
    roster.warnings.iter().for_each(|warning| eprintln!("warning: {}", clean(warning)));
    if args.dry_run {
        dry_run::print(&roster, args.json);
        return Ok(ExitCode::SUCCESS);
    }

    let interrupted = signals::stop()?;
    let running = Running::start(roster, Mode::Once, false, state_dir());
    let gateway = running.gateway.clone();
    let settled = tokio::select! {
        report = gateway.settled() => Some(report),
        () = show_progress(&gateway) => None,
        () = interrupted => None,
    };
    let code = settled.as_ref().map_or(INTERRUPTED, exit_code);
    match settled.unwrap_or_else(|| gateway.report()) {
        report if args.json => print_json(&report),
        report => outln!("{}", draw::report(&report)),
    }
    running.finish().await;
    if let Some(file) = &args.trace {
        fs::write(file, gateway.telemetry().trace_json())
            .map_err(state::naming(file))
            .map_err(Error::usage)?;
    }
    Ok(code.into())
}

fn choose(mut roster: Roster, names: &[String]) -> Result<Roster, Error> {
    if let Some(unknown) =
        names.iter().find(|name| !roster.servers.iter().any(|server| server.name == **name))
    {
        let known = roster.servers.iter().map(|server| server.name.as_str());
        return Err(Error::usage(NoSuchServer::among(unknown, known)));
    }
    roster.servers.retain(|server| names.is_empty() || names.contains(&server.name));
    Ok(roster)
}

async fn show_progress(gateway: &Gateway) {
    if !io::stderr().is_terminal() {
        return std::future::pending().await;
    }
    let (progress, mut events) = (draw::Progress::new(), gateway.events());
    while events.next().await.is_some() {
        while events.try_next().is_some() {}
        progress.update(&gateway.report());
    }
}

fn exit_code(report: &Report) -> u8 {
    let is_well = |state: &str| matches!(state.parse(), Ok(State::Ready | State::Disabled));
    match NoneUsable::in_report(report.clone()) {
        Err(_) => NONE_USABLE,
        Ok(_) if report.servers.iter().all(|server| is_well(&server.state)) => 0,
        Ok(_) => SOME_NOT_READY,
    }
}
