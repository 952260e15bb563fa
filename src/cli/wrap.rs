//! `rollcall wrap`.

use std::{env, path::PathBuf, process::ExitCode};

use super::{
    Error,
    running::{Logging, Running, Timeouts, state_dir},
};
use crate::{
    config::{Host, Roster, ServerConfig, Start, Wrapped, invocation, parse_header},
    install::{OwnEntry, sharing},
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
    /// The client's file that holds this entry, whose keys then apply [default: looked for]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Share one process with the other wrappers of this command, and start it at the first call
    #[arg(long, conflicts_with = "remote")]
    shared: bool,
    /// Wrap a remote server
    #[arg(long, group = "remote", conflicts_with = "command")]
    url: Option<String>,
    /// Wrap the remote server whose URL is in this variable
    #[arg(long, value_name = "VARIABLE", group = "remote", conflicts_with = "command")]
    url_env: Option<String>,
    /// A header for the remote server, as "Name: value"; may be repeated
    #[arg(long = "header", value_name = "HEADER", requires = "remote", value_parser = parse_header)]
    headers: Vec<(String, String)>,
    /// A header whose value is in a variable, where other users cannot read it; may be repeated
    #[arg(long, value_name = "NAME=VARIABLE", requires = "remote")]
    header_env: Vec<String>,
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
    #[arg(last = true, required_unless_present = "remote")]
    command: Vec<String>,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let _log = args.logging.start();
    let host = Host::current();
    let words: Vec<_> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let wrapped = match args.command.split_first() {
        Some((command, arguments)) => Wrapped::Command(command.clone(), arguments.to_vec()),
        None => {
            let (url, headers) = invocation::remote(&words, |name| host.var(name)).map_err(Error::usage)?;
            Wrapped::Url(url, headers)
        }
    };
    let (server, entry) = OwnEntry::open(&args.name, wrapped, &words, args.config.as_deref(), &host);
    let (protocol, timeouts, is_shared) = (args.protocol, args.timeouts, args.shared);
    let roster = move |mut server: ServerConfig| {
        server.options.protocol = protocol.or(server.options.protocol);
        if is_shared {
            server.options.start = Start::Lazy;
            server.options.sharing =
                sharing::under_wrapper(server.options.sharing, &server.name, &args.command);
        }
        let files = Vec::from_iter(server.origin.place.clone().map(|(file, _)| file));
        timeouts.apply(Roster { servers: vec![server], files, ..Roster::default() })
    };
    let first = roster(server);
    let unchanged = first.clone();
    let reread = move || {
        entry.as_ref().map_or_else(|| Ok(unchanged.clone()), |entry| entry.reread(&host).map(&roster))
    };
    Running::wrap(first, args.state_dir.map(StateDir::at).or_else(state_dir), reread).await?;
    Ok(ExitCode::SUCCESS)
}
