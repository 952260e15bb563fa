//! The commands, and everything that is drawn for people.

#[macro_use]
mod terminal;

mod call;
mod calls;
mod completions;
mod draw;
mod dry_run;
mod error;
mod events;
mod explain;
mod fix;
mod gateways;
mod help;
mod hook;
mod hub;
mod install;
mod lock;
mod login;
mod logs;
mod open;
mod refresh;
mod restart;
mod rosters;
mod running;
mod serve;
mod sessions;
mod status;
mod steer;
mod tools;
mod trace;
mod ui;
mod wait;
mod wrap;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::{error::Error, terminal::print_json};
use crate::{config::Host, install::typed_as, os::process, report};

/// An MCP gateway where no server is ever missing without a reason.
#[derive(Parser)]
#[command(name = "rollcall", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

impl Cli {
    /// With every command built, for help and completions. To start sooner, parsing builds only the one named.
    fn whole() -> clap::Command {
        Self::command().mut_subcommands(|mut command| {
            command.build();
            command
        })
    }
}

const EXAMPLES: &str = "\
Examples:
  rollcall open                   Try the servers of your MCP clients, and say why any fail
  rollcall serve .mcp.json        Serve all of a file's servers as one, on stdio
  rollcall install claude-code    Put rollcall between a client and its servers
  rollcall status                 See what the running gateways know";

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    #[command(visible_alias = "doctor")]
    Open(open::Args),
    Fix(fix::Args),
    Tools(tools::Args),
    Lock(lock::Args),
    Serve(serve::Args),
    Wrap(wrap::Args),
    Call(call::Args),
    Status(status::Args),
    Calls(calls::Args),
    Events(events::Args),
    Wait(wait::Args),
    Refresh(refresh::Args),
    Restart(restart::Args),
    Logs(logs::Args),
    Sessions(sessions::Args),
    Steer(steer::Args),
    Hook(hook::Args),
    Trace(trace::Args),
    Ui(ui::Args),
    Explain(explain::Args),
    Login(login::Args),
    Install(install::Args),
    Uninstall(install::UninstallArgs),
    Completions(completions::Args),
    #[command(hide = true)]
    Hub,
}

impl Command {
    async fn run(self) -> Result<ExitCode, Error> {
        match self {
            Self::Open(args) => open::run(args).await,
            Self::Fix(args) => fix::run(args).await,
            Self::Tools(args) => tools::run(args).await,
            Self::Lock(args) => lock::run(args).await,
            Self::Serve(args) => serve::run(args).await,
            Self::Wrap(args) => wrap::run(args).await,
            Self::Call(args) => call::run(args).await,
            Self::Calls(args) => calls::run(args).await,
            Self::Status(args) => status::run(args).await,
            Self::Events(args) => events::run(args).await,
            Self::Wait(args) => wait::run(args).await,
            Self::Refresh(args) => refresh::run(args).await,
            Self::Restart(args) => restart::run(args).await,
            Self::Logs(args) => logs::run(args).await,
            Self::Sessions(args) => sessions::run(args).await,
            Self::Steer(args) => steer::run(args).await,
            Self::Hook(args) => hook::run(args).await,
            Self::Trace(args) => trace::run(args).await,
            Self::Ui(args) => ui::run(args).await,
            Self::Explain(args) => explain::run(&args),
            Self::Login(args) => login::run(args).await,
            Self::Install(args) => install::run(&args),
            Self::Uninstall(args) => install::uninstall(&args),
            Self::Completions(args) => completions::run(&args),
            Self::Hub => hub::run().await,
        }
    }
}

/// Runs the command line, and gives the exit code.
pub fn main() -> ExitCode {
    let outcome = match process::run_as_init() {
        Some(outcome) => outcome.map_err(Error::from),
        None => run(parse()),
    };
    outcome.unwrap_or_else(Error::report)
}

fn parse() -> Command {
    let with_help = |_| Cli::from_arg_matches(&help::grouped(Cli::whole()).get_matches());
    Cli::try_parse().or_else(with_help).unwrap_or_else(|error| error.exit()).command
}

fn run(command: Command) -> Result<ExitCode, Error> {
    if let Some(typed) = typed_as(&Host::current()) {
        report::command::set(typed);
    }
    // Until glibc has freed a block of this size, it returns the heap's top to the system whenever 128 KiB
    // are free, and each message of 100 KB then pays for its page faults.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(512 * 1024)));
    // A relay spends its time in the kernel; a second thread would only add the cost of waking it.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command.run());
    // A read from a terminal, or a look-up of a name, cannot be interrupted.
    runtime.shutdown_background();
    outcome
}
