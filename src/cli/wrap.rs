//! `rollcall wrap`.

use std::{path::PathBuf, process::ExitCode};

use super::{
    Error,
    running::{Logging, Running, Timeouts, state_dir},
};
use crate::{
    catalog::Scope,
    config::{Roster, ServerConfig, parse_header},
    state::StateDir,
    wire::Revision,
};

/// Serve one server on stdio under its own names, from within a client's existing entry
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rollcall wrap --name files -- npx -y @modelcontextprotocol/server-filesystem .
  rollcall wrap --name docs --url https://example.com/mcp")]
pub struct Args {
    /// The server's name in reports
    #[arg(long)]
    name: String,
    /// Wrap a remote server
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// A header for the remote server, as "Name: value"; may be repeated
    #[arg(long = "header", value_name = "HEADER", requires = "url", value_parser = parse_header)]
    headers: Vec<(String, String)>,
    /// Speak this revision to the server, and do not probe
    #[arg(long, value_name = "REVISION")]
    protocol: Option<Revision>,
    /// rollcall's state folder, for a client that strips XDG_STATE_HOME
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    timeouts: Timeouts,
    #[command(flatten)]
    logging: Logging,
    /// The server's command and its arguments
    #[arg(last = true, required_unless_present = "url")]
    command: Vec<String>,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let _log = args.logging.start();
    let mut server = match (&args.url, args.command.split_first()) {
        (Some(url), _) => ServerConfig::url(&args.name, url, args.headers),
        (None, Some((command, arguments))) => ServerConfig::command(&args.name, command, arguments),
        (None, None) => unreachable!("clap requires one of the two"),
    };
    server.options.protocol = args.protocol;
    let roster = args.timeouts.apply(Roster { servers: vec![server], ..Roster::default() });
    let running = Running::for_stdio(roster, args.state_dir.map(StateDir::at).or_else(state_dir));
    let served = running.serve_stdio(Scope::One(args.name.into())).await;
    running.finish().await;
    served.map(|()| ExitCode::SUCCESS)
}
