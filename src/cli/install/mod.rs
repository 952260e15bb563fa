//! `rollcall install` and `uninstall`: putting rollcall into a client's own files, and taking it out.

mod client;
mod fields;
mod hooks;
mod json;
mod memory;
mod plan;
mod toml;
mod wrapping;

use std::{io::IsTerminal, process::ExitCode};

use console::style;

use self::{
    client::Client,
    plan::{Change, Direction, Plan},
};
use super::{Error, dry_run, terminal::confirm};
use crate::{config::Host, report::redact::clean};

/// Wrap a client's servers where they stand, and register its hooks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  rollcall install claude-code            show the change, ask, then make it
  rollcall install codex --dry-run        only show it
  rollcall install cursor --project       this project's .cursor/mcp.json too")]
pub struct Args {
    #[command(flatten)]
    common: UninstallArgs,
    /// Wrap remote servers too; their logins then live in rollcall, and their headers in its arguments
    #[arg(long)]
    remote: bool,
    /// Register no hooks
    #[arg(long)]
    no_hooks: bool,
}

/// Undo `install`, keeping the edits made since
#[derive(clap::Args)]
pub struct UninstallArgs {
    /// Whose files to change
    client: Client,
    /// Also change the project's file, which others may share
    #[arg(long)]
    project: bool,
    /// Show the change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first; without a terminal nothing is asked anyway
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: &Args) -> Result<ExitCode, Error> {
    carry_out(&args.common, Direction::Install { remote: args.remote, hooks: !args.no_hooks })
}

pub fn uninstall(args: &UninstallArgs) -> Result<ExitCode, Error> {
    carry_out(args, Direction::Uninstall)
}

fn carry_out(args: &UninstallArgs, direction: Direction) -> Result<ExitCode, Error> {
    let host = Host::current();
    let make_plans = || plan::for_client(args.client, direction, args.project, &host);
    let mut plans = make_plans()?;
    for plan in &plans {
        show(plan);
    }
    let name = args.client.dialect().name;
    if !plans.iter().any(Plan::changes_file) {
        outln!("Nothing to change for {name}.");
        return Ok(ExitCode::SUCCESS);
    }
    if args.dry_run {
        outln!("Nothing was written.");
        return Ok(ExitCode::SUCCESS);
    }
    if !args.yes && std::io::stdin().is_terminal() {
        if !confirm("Make these changes?") {
            outln!("Nothing was written.");
            return Ok(ExitCode::FAILURE);
        }
        // A running client may have saved its file while the question stood.
        plans = make_plans()?;
    }
    for plan in plans.iter().filter(|plan| plan.changes_file()) {
        plan.write(direction)?;
    }
    outln!("Done. Restart {name} for this to take effect.");
    if matches!(direction, Direction::Install { hooks: true, .. }) && args.client == Client::Codex {
        outln!("Codex runs new hooks only after you have trusted them in /hooks.");
    }
    Ok(ExitCode::SUCCESS)
}

/// Shows entries and no diff of the text, whose context lines would hold the file's secrets.
fn show(plan: &Plan) {
    if !plan.changes.is_empty() {
        outln!("{}", style(clean(&plan.path.to_string_lossy())).bold());
    }
    let gone = |line: &str| style(format!("    - {}", clean(line))).red();
    let new = |line: &str| style(format!("    + {}", clean(line))).green();
    for change in &plan.changes {
        match change {
            Change::Entry { name, before, after } => {
                let [before, after] = [before, after].map(|it| dry_run::summary(&it.clone().masked()));
                outln!("  {}\n{}\n{}", clean(name), gone(&before), new(&after));
            }
            Change::HooksAdded { events, command } => outln!("  hooks for {events}\n{}", new(command)),
            Change::HooksRemoved { events, command } => {
                outln!("  hooks for {}\n{}", clean(events), gone(command))
            }
            Change::Left { what, why } => {
                outln!("  {}", style(clean(&format!("{what} stays as it is: {why}"))).dim())
            }
        }
    }
}
