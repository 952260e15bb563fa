//! `rollcall call`.

use std::{io, path::PathBuf, process::ExitCode};

use bytes::Bytes;
use serde_json::value::RawValue;

use super::{
    Error, rosters,
    running::{Running, Timeouts},
    terminal::warn,
};
use crate::{
    catalog::has_prefix_of,
    config::{Roster, lock},
    os::signals::Stop,
    report::redact::printable,
    telemetry::logs::{self, LevelFilter},
    wire::{Object, error::INVALID_PARAMS},
};

/// Make one tool call
#[derive(clap::Args)]
#[command(after_help = "\
Exit code: 0 the call succeeded, 1 it did not, 2 bad usage or an unreadable config.

Example:
  rollcall call .mcp.json files__read_text_file '{\"path\": \"README.md\"}'")]
pub struct Args {
    /// The config file
    config: PathBuf,
    /// The tool, as SERVER__NAME
    tool: String,
    /// Its arguments as a JSON object, or - to read them from stdin
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    timeouts: Timeouts,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let _log = logs::init(logs::Format::Text, LevelFilter::OFF);
    let arguments = if args.arguments == "-" { io::read_to_string(io::stdin())? } else { args.arguments };
    let not_an_object =
        |error: &dyn std::fmt::Display| Error::usage(format!("the arguments are not a JSON object: {error}"));
    Object::parse(&arguments.clone().into()).map_err(|error| not_an_object(&error))?;
    let arguments = RawValue::from_string(arguments).map_err(|error| not_an_object(&error))?;
    let mut roster = args.timeouts.apply(rosters::resolve(&[args.config], false)?);
    let has_owner = keep_owners(&mut roster, &args.tool);
    warn(&roster.warnings);
    lock::check(&roster.files).map_err(Error::usage)?;

    let mut stop = Stop::new()?;
    let running = Running::once(roster);
    let call = async {
        if !has_owner {
            running.gateway.settled().await;
        }
        running.gateway.call_tool(&args.tool, &arguments).await
    };
    let code = tokio::select! {
        outcome = call => match outcome {
            Ok(result) => Ok(show(result.get(), args.json)),
            Err(error) => {
                if args.json {
                    outln!("{{\"error\":{}}}", error.json);
                }
                Err(if error.code == INVALID_PARAMS { Error::new(error.message) } else { error.into() })
            }
        },
        () = stop.next() => Err(Error::new("the call was interrupted, and may have run")),
    };
    running.finish().await;
    code
}

/// Leaves out the servers that cannot own the tool, and says whether it did. A name with no server's prefix could be
/// anyone's, be misspelt, or be one of the gateway's own tools, which speak of all servers.
fn keep_owners(roster: &mut Roster, tool: &str) -> bool {
    let may_own = |server: &_| has_prefix_of(tool, server, roster.settings.max_name_length);
    let has_owner =
        roster.servers.iter().any(|server| may_own(server) && server.options.prefix.as_deref() != Some(""));
    if has_owner {
        roster.servers.retain(may_own);
    }
    has_owner
}

/// Prints text blocks as text, and anything else as JSON.
fn show(result: &str, as_json: bool) -> ExitCode {
    let parsed = Object::parse(&Bytes::copy_from_slice(result.as_bytes())).unwrap_or_default();
    match parsed.array("content") {
        _ if as_json => outln!("{result}"),
        Some(blocks) if !blocks.is_empty() => {
            for block in &blocks {
                let text = Object::parse(block).ok().and_then(|block| block.str("text").map(String::from));
                print_text(&text.unwrap_or_else(|| String::from_utf8_lossy(block).into()));
            }
        }
        _ => print_text(result),
    }
    if parsed.read("isError") == Some(true) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// A result is the user's own data, so its secrets and tabs stay. Only what a terminal would obey goes.
fn print_text(text: &str) {
    outln!("{}", text.split('\t').map(printable).collect::<Vec<_>>().join("\t"));
}
