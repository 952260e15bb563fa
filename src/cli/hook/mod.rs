//! `rollcall hook`.

mod agent;

use std::{
    fmt::Display,
    io::{self, Read, Write},
    process::ExitCode,
    time::Duration,
};

use clap::ValueEnum;
use futures_util::future::join_all;
use serde_json::json;
use tokio::{task::spawn_blocking, time::timeout};

pub use self::agent::Agent;
use self::agent::Input;
use super::Error;
use crate::{
    control,
    guard::Briefing,
    os::lineage,
    report::{api, redact::clean},
    state::StateDir,
};

/// An agent writes the event at once.
const INPUT_PATIENCE: Duration = Duration::from_secs(3);

/// Report an agent's hook to the gateways, and print what they have for its model
///
/// `rollcall install` registers this. It reads one event as JSON on stdin, and always exits with 0.
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  echo '{"hook_event_name": "SessionStart", "session_id": "s"}' | rollcall hook claude-code"#)]
pub struct Args {
    /// claude-code, codex or gemini; vscode or cursor, for the hook before a compaction
    // Not left to clap, whose usage errors exit with 2: to an agent that means "block".
    #[arg(allow_hyphen_values = true)]
    client: Option<String>,
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    unknown: Vec<String>,
}

/// Never fails, so that the agent does not.
pub async fn run(args: Args) -> Result<ExitCode, Error> {
    if let Err(error) = answer(args).await {
        complain(error);
    }
    Ok(ExitCode::SUCCESS)
}

async fn answer(args: Args) -> Result<(), Box<dyn std::error::Error>> {
    let agent = Agent::from_str(args.client.as_deref().unwrap_or_default(), true)
        .map_err(|_| "name the client: claude-code, codex, gemini, vscode or cursor")?;
    if !args.unknown.is_empty() {
        complain(format_args!("ignoring {}", args.unknown.join(" ")));
    }
    let reading = async { timeout(INPUT_PATIENCE, spawn_blocking(read_input)).await?? };
    let input = reading.await.map_err(|error| format!("no event could be read on stdin: {error}"))?;
    let Some(moment) = input.moment(agent) else { return Ok(()) };
    let (session, subagent) = input.session().ok_or("the event has no session_id")?;
    let report = api::HookReport {
        client: <&str>::from(agent).into(),
        session: session.into(),
        moment: <&str>::from(moment).into(),
        agents: lineage::agents_above(),
        subagent,
        tool_use_id: input.tool_use_id.clone(),
        run: rand::random(),
    };
    let state = StateDir::of_user()?;
    let (gateways, replies): (Vec<_>, Vec<_>) = tell_gateways(&state, &report).await?.into_iter().unzip();

    let briefing = Briefing::new(&state, &report, moment, &replies);
    for error in &briefing.errors {
        complain(error);
    }
    if let Some(context) = briefing.text() {
        let output = json!({"hookEventName": input.hook_event_name, "additionalContext": context});
        writeln!(io::stdout(), "{}", json!({"hookSpecificOutput": output}))?;
    }
    let delivered = briefing.confirm();

    let (Some(gateway), Some(api::HookReply { compaction, .. })) = (gateways.first(), replies.first()) else {
        return Ok(());
    };
    if compaction.is_some() || !delivered.is_empty() {
        let receipt = api::HookReceipt { session: report.session, compaction: *compaction, delivered };
        gateway.post_briefly::<()>("/v1/hook/receipt", &receipt).await?;
    }
    Ok(())
}

/// Stops at the end of the event, since not every agent need close the pipe.
fn read_input() -> io::Result<Input> {
    let (mut text, mut chunk) = (Vec::new(), vec![0; 1 << 16]);
    loop {
        let count = io::stdin().read(&mut chunk)?;
        text.extend_from_slice(&chunk[..count]);
        if count == 0 || chunk[..count].trim_ascii_end().ends_with(b"}") {
            match serde_json::from_slice(&text) {
                Err(error) if error.is_eof() && count > 0 => {}
                parsed => return Ok(parsed?),
            }
        }
    }
}

/// The replies of the session's gateways. The first, one that it has called if there is any, speaks for all.
async fn tell_gateways(
    state: &StateDir,
    report: &api::HookReport,
) -> io::Result<Vec<(control::Client, api::HookReply)>> {
    let awake = control::Client::all(state).await?.into_iter().filter(|gateway| !gateway.is_suspended());
    let tell = async |gateway: control::Client| {
        let reply: api::HookReply = gateway.post_briefly("/v1/hook", report).await.map_err(complain).ok()?;
        reply.joined.then_some((gateway, reply))
    };
    let mut joined: Vec<_> = join_all(awake.map(tell)).await.into_iter().flatten().collect();
    joined.sort_by_key(|(_, reply)| reply.calls == 0);
    Ok(joined)
}

fn complain(problem: impl Display) {
    errln!("rollcall hook: {}", clean(&problem.to_string()));
}
