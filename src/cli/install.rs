//! `rollcall install` and `uninstall`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use console::style;

use super::{Error, dry_run, terminal::confirm};
use crate::{
    agents::{AGENTS, AgentProfile, clients::CODEX},
    config::Host,
    install::{Change, Direction, Job, LastingCopy, Plan},
    report::redact::clean,
};

/// Wrap clients' servers where they stand, and register their hooks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  rollcall install                        offer it for each client that is set up here
  rollcall install claude-code codex      show the change, ask, then make it
  rollcall install --shared               one process for each server, not one for each window
  rollcall install codex --dry-run        only show it
  rollcall install cursor --project       this project's .cursor/mcp.json too")]
pub struct Args {
    #[command(flatten)]
    common: UninstallArgs,
    /// Let windows share one process for each server, which starts at its first call
    #[arg(long)]
    shared: bool,
    /// Wrap remote servers too; their logins then live in rollcall
    #[arg(long)]
    remote: bool,
    /// Register no hooks
    #[arg(long)]
    no_hooks: bool,
}

/// Undo `install`, keeping the edits made since
#[derive(clap::Args)]
pub struct UninstallArgs {
    /// Whose files to change [default: each client that is set up here]
    #[arg(value_name = "CLIENT", value_parser = client_parser())]
    clients: Vec<&'static AgentProfile>,
    /// Also change the project's file, which others may share
    #[arg(long)]
    project: bool,
    /// Show the change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first; without a terminal, a client that is named is not asked about
    #[arg(long, short)]
    yes: bool,
}

fn client_parser() -> impl TypedValueParser<Value = &'static AgentProfile> {
    let names = AGENTS.iter().map(|agent| PossibleValue::new(agent.id()).aliases(agent.aliases));
    PossibleValuesParser::new(names).try_map(|name| AgentProfile::named(&name).ok_or("no such client"))
}

pub fn run(args: &Args) -> Result<ExitCode, Error> {
    carry_out(
        &args.common,
        Direction::Install { remote: args.remote, hooks: !args.no_hooks, shared: args.shared },
    )
}

pub fn uninstall(args: &UninstallArgs) -> Result<ExitCode, Error> {
    carry_out(args, Direction::Uninstall)
}

fn carry_out(args: &UninstallArgs, direction: Direction) -> Result<ExitCode, Error> {
    let host = &Host::current();
    let jobs = AGENTS.iter().map(|&agent| Job { agent, direction, project: args.project, host });
    let is_wanted =
        |job: &Job| args.clients.contains(&job.agent) || args.clients.is_empty() && job.finds_client();
    let planned =
        jobs.filter(is_wanted).map(|job| Ok((job, job.plans()?))).collect::<Result<Vec<_>, Error>>()?;
    if planned.is_empty() {
        return Err(Error::new("no client is set up for this user; name one to install its hooks"));
    }
    let mut copy = match direction {
        Direction::Install { .. } => LastingCopy::due(host)?,
        Direction::Uninstall => None,
    };
    let mut code = ExitCode::SUCCESS;
    for (job, plans) in planned {
        let name = job.agent.name();
        copy.iter().for_each(show_copy);
        plans.iter().for_each(show);
        if copy.is_none() && !plans.iter().any(Plan::changes_file) {
            outln!("Nothing to change for {name}.");
        } else if args.dry_run {
            outln!("Nothing was written.");
        } else if !is_confirmed(args, name) {
            code = ExitCode::FAILURE;
        } else {
            // First, so that no file ever names a program that is not there.
            copy.take().as_ref().map_or(Ok(()), LastingCopy::make)?;
            plans.into_iter().try_for_each(|plan| job.carry_out(plan))?;
            outln!("Done. Restart {name} for this to take effect.");
            if matches!(direction, Direction::Install { hooks: true, .. }) && *job.agent == CODEX {
                outln!("Codex runs new hooks only after you have trusted them in /hooks.");
            }
        }
    }
    Ok(code)
}

fn is_confirmed(args: &UninstallArgs, client: &str) -> bool {
    let (is_confirmed, advice) = match io::stdin().is_terminal() {
        _ if args.yes => return true,
        true => (confirm(&format!("Make these changes for {client}?")), "."),
        false => (!args.clients.is_empty(), "; name the client, or pass --yes."),
    };
    if !is_confirmed {
        outln!("Nothing was written{advice}");
    }
    is_confirmed
}

fn show_copy(copy: &LastingCopy) {
    let what = match copy.exists {
        true => "this copy of rollcall differs from the one that you ran, and is replaced with it",
        false => "rollcall is copied here, so that clients depend on no package's cache or folder",
    };
    outln!("{}\n  {what}", style(clean(&copy.path.to_string_lossy())).bold());
}

/// Shows entries and no diff of the text, whose context lines would hold the file's secrets.
fn show(plan: &Plan) {
    if !plan.changes.is_empty() {
        outln!("{}", style(clean(&plan.path().to_string_lossy())).bold());
    }
    let gone = |line: &str| style(format!("    - {}", clean(line))).red();
    let new = |line: &str| style(format!("    + {}", clean(line))).green();
    for change in &plan.changes {
        match change {
            Change::Entry { name, before, after } => {
                let [before, after] = [before, after].map(|it| dry_run::summary(&it.clone().masked()));
                outln!("  {}\n{}\n{}", clean(name), gone(&before), new(&after));
            }
            Change::KeptApart { name, state } => {
                let why =
                    format!("{name} keeps a process for each window (per-session), since it holds {state}");
                outln!("    {}", style(clean(&why)).yellow());
            }
            Change::HooksAdded(hooked) => {
                outln!("  hooks for {}\n{}", hooked.events.join(", "), new(&hooked.command));
            }
            Change::HooksRemoved(hooked) => {
                outln!("  hooks for {}\n{}", clean(&hooked.events.join(", ")), gone(&hooked.command));
            }
            Change::Left { what, why } => {
                outln!("  {}", style(clean(&format!("{what} stays as it is: {why}"))).dim());
            }
        }
    }
}
