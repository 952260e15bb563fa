//! `rollcall open`.

use std::{
    fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};

use super::{
    Error,
    draw::{self, Detail},
    dry_run, print_json, rosters,
    running::{Running, Timeouts},
    terminal::{can_ask, warn},
};
use crate::{
    catalog::NoneUsable,
    config::lock,
    gateway::Gateway,
    os::signals::Stop,
    report::{
        Report, State,
        redact::{clean, shorten},
    },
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
  rollcall open github                       One server of theirs
  rollcall open .mcp.json --server github    One server of one file
  rollcall open --trace bug.json             Keep a trace to attach to a bug report")]
pub struct Args {
    /// Config files, or names of servers [default: the files of your clients and of this project]
    #[arg(value_name = "CONFIG|SERVER")]
    configs: Vec<PathBuf>,
    /// Open only this server; may be repeated
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Show all that each failed server wrote, stack frames and usage text included
    #[arg(long, short)]
    verbose: bool,
    /// Start nothing, and print the servers as they are written
    #[arg(long)]
    dry_run: bool,
    /// Write the spans to FILE as OTLP JSON
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    timeouts: Timeouts,
}

pub async fn run(mut args: Args) -> Result<ExitCode, Error> {
    let names = args.configs.extract_if(.., |config| is_a_name(config));
    args.servers.extend(names.map(|name| name.to_string_lossy().into_owned()));
    let _log = logs::init(logs::Format::Text, LevelFilter::OFF);
    let roster = if args.dry_run {
        rosters::preview(&args.configs)?
    } else {
        rosters::resolve(&args.configs, can_ask())?
    };
    let mut roster = args.timeouts.apply(roster);
    rosters::select(&mut roster, &args.servers)?;
    warn(&roster.warnings);
    if args.dry_run {
        dry_run::print(&roster, args.json);
        return Ok(ExitCode::SUCCESS);
    }

    let mut stop = Stop::new()?;
    let files = roster.files.clone();
    let running = Running::once(roster);
    let gateway = running.gateway.clone();
    let settled = tokio::select! {
        report = gateway.settled() => Some(report),
        () = show_progress(&gateway) => None,
        () = stop.next() => None,
    };
    let code = settled.as_ref().map_or(INTERRUPTED, exit_code);
    let report = settled.unwrap_or_else(|| gateway.report());
    if args.json {
        print_json(&report);
    } else {
        outln!("{}", draw::report_in(&report, if args.verbose { Detail::Verbose } else { Detail::Brief }));
    }
    running.finish().await;
    if let Some(file) = &args.trace {
        fs::write(file, gateway.telemetry().trace_json())
            .map_err(state::naming(file))
            .map_err(Error::usage)?;
    }
    lock::check(&files).map_err(Error::usage)?;
    Ok(code.into())
}

/// Whether `word` is no file, and does not look like one.
fn is_a_name(word: &Path) -> bool {
    word.components().count() == 1 && word.extension().is_none() && word != "-" && !word.is_file()
}

/// Keeps a line on the terminal that says which servers are still starting. Dropping the future clears it.
async fn show_progress(gateway: &Gateway) {
    if !io::stderr().is_terminal() {
        return std::future::pending().await;
    }
    let look = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>3.dim} {wide_msg}");
    let line = ProgressBar::new_spinner().with_style(look.expect("the template is valid"));
    line.enable_steady_tick(Duration::from_millis(100));
    let mut events = gateway.events();
    while events.next().await.is_some() {
        while events.try_next().is_some() {}
        line.set_message(progress(&gateway.report()));
    }
}

fn progress(report: &Report) -> String {
    let mut waiting = Vec::new();
    for server in report.servers.iter().filter(|server| server.state.parse() == Ok(State::Starting)) {
        let stage = server.stage.as_ref().map(|stage| format!(" ({stage})")).unwrap_or_default();
        waiting.push(shorten(clean(&server.name), 24) + &stage);
    }
    let total = report.servers.len();
    format!("{} of {total} done; waiting for {}", total - waiting.len(), waiting.join(", "))
}

fn exit_code(report: &Report) -> u8 {
    let is_well = |state: &str| matches!(state.parse(), Ok(State::Ready | State::Disabled));
    match NoneUsable::in_report(report.clone()) {
        Err(_) => NONE_USABLE,
        Ok(_) if report.servers.iter().all(|server| is_well(&server.state)) => 0,
        Ok(_) => SOME_NOT_READY,
    }
}
