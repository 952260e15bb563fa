//! `rollcall hook`.

use std::{
    fmt::Display,
    io::{self, Read},
    process::ExitCode,
    time::Duration,
};

use tokio::time::timeout;

use super::Error;
use crate::{
    agents::AgentProfile, control::sessions::answer_hook, guard::HookEvent, report::redact::clean,
    tasks::blocking,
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
        complain(&error);
    }
    Ok(ExitCode::SUCCESS)
}

async fn answer(args: Args) -> Result<(), Box<dyn std::error::Error>> {
    let agent = AgentProfile::named(&args.client.unwrap_or_default().to_lowercase())
        .filter(|agent| agent.hooks.is_some())
        .ok_or("name the client: claude-code, codex, gemini, vscode or cursor")?;
    if !args.unknown.is_empty() {
        complain(&format_args!("ignoring {}", args.unknown.join(" ")));
    }
    let reading = async { timeout(INPUT_PATIENCE, blocking(read_event)).await?? };
    let event = reading.await.map_err(|error| format!("no event could be read on stdin: {error}"))?;
    Ok(answer_hook(agent, &event, io::stdout(), complain).await?)
}

/// Stops at the end of the event, since not every agent need close the pipe.
fn read_event() -> io::Result<HookEvent> {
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

fn complain(problem: &dyn Display) {
    errln!("rollcall hook: {}", clean(&problem.to_string()));
}
