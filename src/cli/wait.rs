//! `rollcall wait`.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::IntoEnumIterator;
use tokio::time::{Instant, timeout_at};

use super::{
    Error, draw,
    gateways::{NONE_RUNNING, Pick, target},
    print_json,
};
use crate::{
    config::parse_duration,
    control::gateways::merge,
    gateway::{Goal, Unmet},
    report::{
        Report, State,
        api::{Event, Status},
    },
};

const KINDS: [&str; 7] =
    ["state", "catalog", "reload", "no_progress", "compaction", "steer_accepted", "steer_delivered"];
/// The least time to wait once the gateways are reached, so that even a timeout of zero sees a state that has been reached.
const FIRST_ANSWER: Duration = Duration::from_millis(250);

/// Block until servers reach a state, or an event happens
#[derive(clap::Args)]
#[command(after_help = "\
It returns at once if that is already so, and also waits for a gateway to start. \
Exit code: 0 it is so, 1 the time ran out.

Examples:
  rollcall wait                          Every enabled server is usable
  rollcall wait github --state ready
  rollcall wait --min 2 --timeout 30s
  rollcall wait --event no_progress")]
pub struct Args {
    /// The servers that count [default: all enabled ones]
    #[arg(value_name = "SERVER")]
    servers: Vec<String>,
    /// The state to wait for [default: any usable one]
    #[arg(long, value_parser = states())]
    state: Option<State>,
    /// This many of the servers are enough [default: all]
    #[arg(long, value_name = "N")]
    min: Option<usize>,
    /// Wait for an event of this kind, recent or new
    #[arg(long, value_name = "KIND", value_parser = KINDS, conflicts_with = "min")]
    event: Option<String>,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    timeout: Duration,
    /// Print the report, or the event, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
}

fn states() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::iter().map(<&str>::from)).try_map(|state| state.parse::<State>())
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let goal = Goal { servers: args.servers.clone(), state: args.state, min: args.min };
    let deadline = Instant::now() + args.timeout;
    match &args.event {
        Some(kind) => for_event(&args, &goal, kind, deadline).await,
        None => for_state(&args, goal, deadline).await,
    }
}

async fn for_state(args: &Args, goal: Goal, deadline: Instant) -> Result<ExitCode, Error> {
    let query = goal.servers.iter().map(|name| ("server", name.as_str())).chain([("follow", "true")]);
    let mut following = args.pick.follow(target("/v1/status", query)).await?;
    let deadline = deadline.max(Instant::now() + FIRST_ANSWER);
    let mut latest = BTreeMap::new();
    let is_met = loop {
        let Ok(heard) = timeout_at(deadline, following.next()).await else { break false };
        match heard? {
            (id, Some(line)) => latest.insert(id, serde_json::from_slice::<Status>(&line)?),
            (id, None) => latest.remove(&id),
        };
        let has_heard_all = !latest.is_empty() && latest.len() == following.count();
        if has_heard_all && goal.is_met(&Report { servers: merge(latest.values().cloned()).servers }) {
            break true;
        }
    };
    if latest.is_empty() {
        return Err(Error::new(NONE_RUNNING));
    }
    let mut report = Report { servers: merge(latest.into_values()).servers };
    if args.json {
        print_json(&report);
    }
    if !is_met {
        return Err(Unmet { goal, report }.into());
    }
    if !args.json {
        report.servers.retain(|server| goal.covers(&server.name));
        outln!("{}", draw::report(&report));
    }
    Ok(ExitCode::SUCCESS)
}

async fn for_event(args: &Args, goal: &Goal, kind: &str, deadline: Instant) -> Result<ExitCode, Error> {
    let mut following = args.pick.follow("/v1/events?follow=true".into()).await?;
    let deadline = deadline.max(Instant::now() + FIRST_ANSWER);
    while let Ok(heard) = timeout_at(deadline, following.next()).await {
        let (_, Some(line)) = heard? else { continue };
        let event: Event = serde_json::from_slice(&line)?;
        let is_in_state = goal.state.is_none_or(|state| event.state == Some(state.to_string()));
        if event.kind == kind && is_in_state && goal.covers(event.server.as_deref().unwrap_or_default()) {
            outln!("{}", String::from_utf8_lossy(&line));
            return Ok(ExitCode::SUCCESS);
        }
    }
    Err(Error::new(match following.count() {
        0 => NONE_RUNNING.into(),
        _ => format!("no {kind} event came in {}", humantime::format_duration(args.timeout)),
    }))
}
