//! `rollcall logs`.

use std::{collections::HashSet, process::ExitCode};

use futures_util::{StreamExt, stream};

use super::{
    Error,
    gateways::{Pick, ask, serving, target},
    trace::local_time,
};
use crate::{
    control::Client,
    history::{Kept, Stderr},
    state::StateDir,
};

/// Show what a launched server wrote to stderr, now or when it last ran
#[derive(clap::Args)]
pub struct Args {
    /// The server's name
    server: String,
    /// Go on to print new lines
    #[arg(long, short)]
    follow: bool,
    /// Print each line as a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let serving = match sources(&args).await {
        Ok(serving) => serving,
        Err(not_served) if args.follow || args.pick.gateways()?.state().is_none() => return Err(not_served),
        Err(not_served) => {
            return show_kept(&args, Kept::of(&StateDir::of_user()?, &args.server)?.ok_or(not_served)?);
        }
    };
    let target = target("/v1/logs", [("server", args.server.as_str()), ("follow", &args.follow.to_string())]);
    let streams =
        ask(serving.into_iter().map(|(gateway, _)| gateway), async |it| it.lines(&target).await).await;
    let streams = streams.at_least_one()?;
    let are_several = streams.len() > 1;
    let streams =
        streams.into_iter().map(|(gateway, lines)| lines.map(move |line| (gateway.id.clone(), line)).boxed());
    let mut lines = if args.follow {
        stream::select_all(streams).boxed()
    } else {
        stream::iter(streams).flatten().boxed()
    };
    while let Some((gateway, line)) = lines.next().await {
        let line = String::from_utf8_lossy(&line);
        if args.json {
            outln!("{}", serde_json::json!({"server": args.server, "gateway": gateway, "line": line}));
        } else if are_several {
            outln!("{} {line}", console::style(gateway).dim());
        } else {
            outln!("{line}");
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The gateways that have the server. The wrappers of a shared process all have its lines, so one stands for them.
async fn sources(args: &Args) -> Result<Vec<(Client, Vec<String>)>, Error> {
    let (mut statuses, mut hubs) = (args.pick.statuses().await?, HashSet::new());
    statuses.retain(|(_, status)| {
        let server = status.servers.iter().find(|server| server.name == args.server);
        server.and_then(|server| server.hub_pid).is_none_or(|hub| hubs.insert(hub))
    });
    serving(statuses, std::slice::from_ref(&args.server))
}

fn show_kept(args: &Args, kept: Kept<Stderr>) -> Result<ExitCode, Error> {
    let note = format!("no gateway runs it, so this is what it had written by {}", local_time(kept.time));
    errln!("{}", console::style(note).for_stderr().dim());
    for line in kept.value.lines {
        if args.json {
            outln!("{}", serde_json::json!({"server": args.server, "line": line}));
        } else {
            outln!("{line}");
        }
    }
    Ok(ExitCode::SUCCESS)
}
