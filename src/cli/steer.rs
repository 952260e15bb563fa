//! `rollcall steer`.

use std::{io, process::ExitCode};

use super::{
    Error,
    gateways::Pick,
    print_json,
    sessions::{self, draw_steer},
    terminal::warn,
};
use crate::{
    control::sessions::{cancel_steer, send_steer},
    report::{
        api::{SessionList, SteerList, SteerRefused, SteerRequest},
        redact::clean,
    },
};

/// Send a running agent a correction, which comes with its next tool result or hook
///
/// A steer that is accepted is never lost: it waits, through restarts too, until it is delivered or
/// cancelled. Exits with 1, and the reason, if it is refused.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  rollcall sessions                         Find the session
  rollcall steer SESSION "Use staging."     Steer it
  rollcall steer --list                     See what still waits
  rollcall steer --cancel 3                 Take steer 3 back"#)]
pub struct Args {
    /// The session, as `rollcall sessions` names it
    #[arg(required_unless_present_any = ["list", "cancel"])]
    session: Option<String>,
    /// What to tell it
    #[arg(required_unless_present_any = ["list", "cancel", "forward"], allow_hyphen_values = true)]
    text: Option<String>,
    /// Refuse unless this is still the session's open run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Move a waiting steer to SESSION
    #[arg(long, value_name = "STEER", conflicts_with = "text")]
    forward: Option<u32>,
    /// List the steers that wait
    #[arg(long, conflicts_with_all = ["text", "run", "forward", "cancel"])]
    list: bool,
    /// Cancel a steer that waits
    #[arg(long, value_name = "STEER", conflicts_with_all = ["session", "run", "forward"])]
    cancel: Option<u32>,
    /// Print the answer, or the refusal, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    match args.cancel {
        Some(id) => cancel(id, &args).await?,
        None if args.list => list(&args).await?,
        None => send(&args).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The error for a refusal, which `--json` also prints.
fn refused(refusal: SteerRefused, args: &Args) -> Error {
    if args.json {
        print_json(&refusal);
    }
    Error::new(refusal.message)
}

fn unsure(error: io::Error) -> Error {
    Error::new(format!("{error}; `rollcall steer --list` shows whether the steer waits"))
}

async fn send(args: &Args) -> Result<(), Error> {
    let session = args.session.clone().unwrap_or_default();
    let running = sessions::by_gateway(&args.pick, Some(&session)).await?;
    let named = running.iter().flat_map(|(_, list)| &list.sessions).filter(|it| it.id == session);
    let request = SteerRequest {
        // A user's sessions carry the user's name. If the owner has given one such a name too, it is the owner's.
        principal: named.map(|it| it.principal.clone()).min().flatten(),
        session,
        text: args.text.clone().unwrap_or_default(),
        run: args.run.clone(),
        forward: args.forward,
    };
    let answer = send_steer(args.pick.gateways()?, &running, &request).await.map_err(unsure)?;
    let receipt = answer.map_err(|refusal| refused(refusal, args))?;
    match &receipt.steer {
        Some(steer) if !args.json => {
            outln!("steer {} accepted for session {}, in {}", steer.id, clean(&steer.session), steer.run);
        }
        _ => print_json(&receipt),
    }
    warn(&receipt.warnings);
    Ok(())
}

async fn cancel(id: u32, args: &Args) -> Result<(), Error> {
    let cancelled = cancel_steer(args.pick.gateways()?, id).await.map_err(unsure)?;
    let steer = cancelled.map_err(|refusal| refused(refusal, args))?;
    if args.json {
        print_json(&steer);
    } else if steer.session.is_empty() {
        outln!("steer {id}, which could not be read, is cancelled");
    } else {
        outln!("steer {id} for session {} is cancelled", clean(&steer.session));
    }
    Ok(())
}

async fn list(args: &Args) -> Result<(), Error> {
    let SessionList { sessions, warnings, .. } =
        sessions::gather(&args.pick, args.session.as_deref()).await?;
    let mut steers: Vec<_> = sessions.into_iter().flat_map(|session| session.steers).collect();
    steers.sort_by_key(|steer| steer.id);
    warn(&warnings);
    if args.json {
        print_json(&SteerList { steers, warnings });
    } else if steers.is_empty() {
        outln!("no steer is waiting");
    } else {
        for steer in &steers {
            outln!("{}   steer {}", clean(&steer.session), draw_steer(steer));
        }
    }
    Ok(())
}
