//! `rollcall sessions`.

use std::process::ExitCode;

use console::style;

use super::{
    Error,
    draw::{counted, labelled, span},
    gateways::{Pick, ask, target},
    print_json,
    terminal::warn,
};
use crate::{
    control::{self, Client},
    report::{
        api::{SessionCall, SessionList, SessionReport, SessionStreak, Steer},
        redact::{clean, excerpt},
    },
};

/// Show the agents' sessions: their runs, recent calls, loops, compactions and waiting steers
#[derive(clap::Args)]
pub struct Args {
    /// Only this one [default: all, the most recently active first]
    session: Option<String>,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let list = gather(&args.pick, args.session.as_deref()).await?;
    if args.json {
        print_json(&list);
    } else if list.sessions.is_empty() {
        outln!("no sessions; one begins with an agent's first hook or tool call through a running gateway");
    } else {
        outln!("{}", list.sessions.iter().map(draw).collect::<Vec<_>>().join("\n\n"));
    }
    if !args.json && list.unguarded_calls > 0 {
        let calls = counted(list.unguarded_calls as usize, "call");
        outln!("\n{calls} belonged to no session; add ?session=NAME to the gateway's URL to name one");
    }
    warn(&list.warnings);
    Ok(ExitCode::SUCCESS)
}

/// The sessions of all gateways, and those that only the state folder holds.
pub(super) async fn gather(pick: &Pick, only: Option<&str>) -> Result<SessionList, Error> {
    let lists = by_gateway(pick, only).await?.into_iter().map(|(_, list)| list).collect();
    Ok(control::sessions::list(pick.gateways()?, lists, only)?)
}

/// Each gateway that answers, with its sessions. Those that do not are named on stderr.
pub(super) async fn by_gateway(pick: &Pick, only: Option<&str>) -> Result<Vec<(Client, SessionList)>, Error> {
    let target = target("/v1/sessions", only.map(|id| ("session", id)));
    let answers = ask(pick.any().await?, async |gateway| gateway.get(&target).await).await;
    // Only on this machine is there a state folder to fall back on.
    if pick.gateways()?.state().is_some() { Ok(answers.any()) } else { answers.at_least_one() }
}

fn draw(session: &SessionReport) -> String {
    let mark = match (&session.run, session.streaks.is_empty()) {
        (None, _) => style("○").dim(),
        (Some(_), true) => style("●").green(),
        (Some(_), false) => style("!").yellow(),
    };
    let mut text = format!("{mark} {}   {}", style(clean(&session.id)).bold(), clean(&summary(session)));
    let streak = |SessionStreak { server, tool, count, seconds, varied_arguments }: &SessionStreak| {
        let calls = if *varied_arguments { "calls with the same error" } else { "identical calls" };
        format!("{tool} on {server}: {count} {calls} in {}", span(*seconds))
    };
    let call = |SessionCall { server, tool, arguments, outcome, times, age_seconds, .. }: &SessionCall| {
        let times = if *times > 1 { format!(", {times} times") } else { String::new() };
        format!("{tool} {} on {server}: {outcome}{times}, {} ago", excerpt(arguments, 60), span(*age_seconds))
    };
    let loops = session.streaks.iter().map(|it| ("loop", streak(it)));
    let calls = session.recent.iter().map(|it| ("calls", call(it)));
    let steers = session.steers.iter().map(|it| ("steers", draw_steer(it)));
    for line in labelled(loops.chain(calls).chain(steers).map(|(label, row)| (label, clean(&row)))) {
        text += &format!("\n    {line}");
    }
    text
}

fn summary(session: &SessionReport) -> String {
    if !session.is_known() {
        return "known to no running gateway".into();
    }
    let parts = [
        Some(session.client.clone()).filter(|client| !client.is_empty()),
        session.principal.as_ref().map(|principal| format!("of {principal}")),
        Some(session.run.clone().unwrap_or_else(|| "not running".into())),
        Some(counted(session.calls as usize, "call")),
        (session.compactions > 0).then(|| counted(session.compactions as usize, "compaction")),
        Some(match session.in_flight {
            0 => format!("active {} ago", span(session.idle_seconds)),
            calls => format!("{calls} in flight"),
        }),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub(super) fn draw_steer(steer: &Steer) -> String {
    format!("{}{}: {}", steer.id, if steer.late { " (late)" } else { "" }, excerpt(&steer.text, 80))
}
