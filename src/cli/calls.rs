//! `rollcall calls`.

use std::{
    process::ExitCode,
    time::{Duration, SystemTime},
};

use console::{Alignment, measure_text_width, pad_str, style};
use jiff::tz::TimeZone;

use super::{
    Error,
    draw::{counted, duration},
    gateways::remote,
    print_json,
    terminal::warn,
};
use crate::{
    config::parse_duration,
    control::{calls, gateways::Gateways},
    history::{self, Filter, ListedCall, Listing, Summary, Usage},
    report::redact::shorten,
    state::StateDir,
};

const USUAL_LIMIT: usize = 50;
const WIDEST_CELL: usize = 40;
const MOST_UNUSED: usize = 12;

/// Show what agents called, also after they have quit
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rollcall calls --failed --since 1d    What went wrong since yesterday
  rollcall calls --summary              What each server and tool costs, and which are never used")]
pub struct Args {
    /// Only the calls to this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only the calls of this session; the start of its id will do
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only the calls that ended in an error
    #[arg(long)]
    failed: bool,
    /// Only the calls that are at most this old, such as 2h or 7d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    /// How many of the latest calls to show [default: 50, and all with --json]
    #[arg(long, short = 'n', value_name = "COUNT", conflicts_with = "summary")]
    limit: Option<usize>,
    /// Add up the calls, errors, latency and tokens of each server and tool
    #[arg(long)]
    summary: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Those of the gateway at this URL, with an operator's token in ROLLCALL_TOKEN
    #[arg(long, value_name = "URL")]
    gateway: Option<String>,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let gateways = match &args.gateway {
        Some(url) => remote(url)?,
        None => Gateways::Local { state: StateDir::of_user()?, only: None },
    };
    let since = args.since.map_or(0, |age| history::millis(SystemTime::now() - age));
    let filter = Filter { server: args.server, session: args.session, only_errors: args.failed, since };
    if args.summary {
        let summary = calls::summary(&gateways, filter).await?;
        show(&summary, args.json, draw_summary);
        warn(&summary.warnings);
    } else {
        let limit = args.limit.unwrap_or(if args.json { usize::MAX } else { USUAL_LIMIT });
        let listing = calls::latest(&gateways, filter, limit).await?;
        show(&listing, args.json, draw_listing);
        warn(&listing.warnings);
    }
    Ok(ExitCode::SUCCESS)
}

fn show<T: serde::Serialize>(value: &T, as_json: bool, draw: fn(&T) -> String) {
    if as_json { print_json(value) } else { outln!("{}", draw(value)) }
}

const NOTHING: &str =
    "no such calls; those through `rollcall serve` and `rollcall wrap` are kept for 30 days";

fn draw_listing(Listing { calls, earlier, .. }: &Listing) -> String {
    if calls.is_empty() && *earlier == 0 {
        return NOTHING.into();
    }
    let zone = TimeZone::system();
    let row = |call: &ListedCall| {
        let outcome = style(<&str>::from(call.outcome));
        [
            style(call.time.to_zoned_datetime(zone.clone()).strftime("%b %e %T")).dim().to_string(),
            call.server.clone().unwrap_or("-".into()),
            call.tool.clone(),
            if call.outcome.is_error() { outcome.red() } else { outcome }.to_string(),
            whose(call),
            time_cell(Some(call.duration_ms)),
            format!("{}B", rounded(call.result_bytes)),
        ]
    };
    let mut lines = Vec::from_iter(
        (*earlier > 0).then(|| format!("{} before these; --limit shows more", counted(*earlier, "call"))),
    );
    for (line, call) in table(&Vec::from_iter(calls.iter().map(row)), 5).into_iter().zip(calls) {
        lines.push(line);
        for (label, text) in
            [("error", &call.error), ("arguments", &call.arguments), ("result", &call.result)]
        {
            lines.extend(
                text.clone().map(|text| format!("    {} {}", style(label).dim(), shorten(text, 200))),
            );
        }
    }
    lines.join("\n")
}

/// The call's session, whose name begins with its user's; or the user alone. Of a long id, the start is enough.
fn whose(call: &ListedCall) -> String {
    let user = call.user.as_deref();
    let (name, prefix) =
        (call.session.as_deref().or(user).unwrap_or("-"), user.map_or(0, |it| it.chars().count() + 1));
    let is_long = name.chars().count() > prefix + 24;
    if is_long { name.chars().take(prefix + 13).collect() } else { name.into() }
}

fn draw_summary(Summary { servers, .. }: &Summary) -> String {
    if servers.is_empty() {
        return NOTHING.into();
    }
    let row = |name: String, usage: &Usage| {
        let [calls, errors] = [usage.calls, usage.errors].map(|count| count.to_string());
        let [median, p95] = [usage.median_ms, usage.p95_ms].map(time_cell);
        [name, calls, errors, median, p95, rounded(usage.result_tokens), rounded(usage.definition_tokens)]
    };
    let heading = ["", "calls", "errors", "median", "p95", "result tokens", "definition tokens"];
    let mut rows = vec![heading.map(|word| style(word).dim().to_string())];
    for server in servers {
        let name = if server.total.name.is_empty() { "(no server)" } else { &server.total.name };
        rows.push(row(style(name).bold().to_string(), &server.total));
        rows.extend(server.tools.iter().map(|tool| row(format!("  {}", tool.name), tool)));
    }
    let mut drawn = table(&rows, 1).into_iter();
    let mut lines = Vec::from_iter(drawn.next());
    for server in servers {
        lines.extend(drawn.by_ref().take(1 + server.tools.len()));
        if !server.unused.is_empty() {
            let (named, rest) = server.unused.split_at(server.unused.len().min(MOST_UNUSED));
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            let label = style(format!("never used ({} tokens):", rounded(server.unused_tokens))).yellow();
            lines.push(format!("  {label} {}{more}", named.join(", ")));
        }
    }
    lines.join("\n")
}

/// Lines of equal columns, of which the first `texts` are set left and the others, numbers, right.
fn table<const N: usize>(rows: &[[String; N]], texts: usize) -> Vec<String> {
    let widest = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).min(WIDEST_CELL));
    let cell = |(column, text): (usize, &String)| {
        pad_str(text, widths[column], if column < texts { Alignment::Left } else { Alignment::Right }, None)
            .into_owned()
    };
    rows.iter().map(|row| Vec::from_iter(row.iter().enumerate().map(cell)).join("  ")).collect()
}

/// A time as one word, like the table's other numbers.
fn time_cell(ms: Option<f64>) -> String {
    ms.map_or("-".into(), |ms| duration(ms).replace(' ', ""))
}

fn rounded(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}
