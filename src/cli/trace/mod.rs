//! `rollcall trace`.

mod draw;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use jiff::tz::TimeZone;

use super::{
    Error,
    gateways::{Pick, ask},
    terminal::warn,
};
use crate::{
    control::Client,
    history::Kept,
    report::{ServerReport, api::FailureReport},
    state,
    telemetry::{
        last_run,
        otlp_json::{self, TracesData},
        waterfall::{self, Filter},
    },
};

/// The width of a waterfall that goes to a file or a pipe.
const COLUMNS: usize = 100;

/// Draw what happened as a waterfall, with each failure's stage and reason in place
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rollcall trace                             The running gateways, or else the last run
  rollcall trace --failed --server github    Why github was missing
  rollcall trace bug.json                    A file from `open --trace`, or from a collector")]
pub struct Args {
    /// An OTLP JSON file [default: the running gateways, or else the last `open` or gateway that ended]
    #[arg(conflicts_with = "gateway")]
    file: Option<PathBuf>,
    /// Only what concerns this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only this session's calls; the first 8 characters of its id are enough
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only failures
    #[arg(long)]
    failed: bool,
    /// How many of the calls that went well to draw: the latest
    #[arg(long, value_name = "N", default_value_t = 10)]
    calls: usize,
    /// Print the spans as OTLP JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let mut traces = match &args.file {
        Some(file) => read(file)?,
        None => latest(&args.pick).await?,
    };
    Filter { server: args.server.clone(), session: args.session, failed: args.failed }.apply(&mut traces);
    if args.json {
        outln!("{}", otlp_json::line(&traces).trim_end());
        return Ok(ExitCode::SUCCESS);
    }
    let waterfall = waterfall::lay_out(&traces, args.calls);
    let columns = console::Term::stdout().size_checked().map_or(COLUMNS, |(_, columns)| columns.into());
    let drawn = draw::waterfall(&waterfall, columns, &TimeZone::system());
    if drawn.is_empty() {
        errln!("no spans match");
        if let (Some(server), None) = (&args.server, &args.file) {
            show_last_failure(&args.pick, server)?;
        }
    } else {
        outln!("{drawn}");
    }
    Ok(ExitCode::SUCCESS)
}

/// The history remembers a failure for longer than the recorder keeps its spans.
fn show_last_failure(pick: &Pick, server: &str) -> Result<(), Error> {
    let Some(state) = pick.gateways()?.state() else { return Ok(()) };
    if let Some(Kept { time, server: name, value }) = Kept::<FailureReport>::of(state, server)? {
        let failed =
            ServerReport { name, state: "failed".into(), failure: Some(value), ..ServerReport::default() };
        outln!("Its last failure was at {}:\n{}", local_time(time), super::draw::server(&failed));
    }
    Ok(())
}

/// A time of the history, as people read it.
pub fn local_time(millis: u64) -> String {
    let time = jiff::Timestamp::from_millisecond(millis as i64).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}

async fn latest(pick: &Pick) -> Result<TracesData, Error> {
    let none_running = match pick.running().await {
        Ok(gateways) => return gather(gateways).await,
        Err(error) => error,
    };
    let Some(state) = pick.gateways()?.state() else { return Err(none_running) };
    // With gateways running, it was the picked one that is missing.
    let last = if Client::all(state).await?.is_empty() { last_run(state)? } else { None };
    let last = last.ok_or(none_running)?;
    errln!("{}", console::style("no gateway is running, so this is the last run").for_stderr().dim());
    Ok(last)
}

async fn gather(gateways: Vec<Client>) -> Result<TracesData, Error> {
    let answers = ask(gateways, async |gateway| gateway.get::<TracesData>("/v1/trace").await).await;
    let spans = answers.at_least_one()?.into_iter().flat_map(|(_, traces)| traces.resource_spans);
    Ok(TracesData { resource_spans: spans.collect() })
}

fn read(file: &Path) -> Result<TracesData, Error> {
    let json = fs::read(file).map_err(state::naming(file)).map_err(Error::usage)?;
    let (mut traces, name) = (TracesData::default(), file.display());
    let fault = otlp_json::read_into(&mut traces, &json).err();
    match (fault, traces.resource_spans.is_empty()) {
        (None, true) => return Err(Error::usage(format!("{name} holds no spans"))),
        (Some(fault), true) => return Err(Error::usage(format!("{name} is not OTLP JSON: {fault}"))),
        // A collector may be in the middle of a line.
        (Some(fault), false) => warn([format!("the rest of {name} cannot be read: {fault}")]),
        (None, false) => {}
    }
    Ok(traces)
}
