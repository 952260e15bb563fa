//! `rollcall fix`.

use std::{
    io::{self, BufRead},
    path::PathBuf,
    process::ExitCode,
};

use console::{Term, style};

use super::{
    Error, draw, rosters,
    running::state_dir,
    terminal::{can_ask, confirm_or_yes, print_remark, warn},
};
use crate::{
    config::{Host, ServerConfig},
    discovery::Mode,
    gateway::{
        Options,
        fix::{Attempt, Fixer, Line, Mended, Operator},
    },
    os::terminal::read_hidden_line,
    report::{Field, State, command, redact::clean},
    telemetry::logs::{self, LevelFilter},
};

/// Mend servers' entries, trying each edit before it is written
#[derive(clap::Args)]
#[command(after_help = "\
Exit code: 0 every enabled server is then usable, 1 some are not, 2 bad usage or an unreadable config.

Examples:
  rollcall fix                              The configs of all your MCP clients
  rollcall fix .mcp.json --server sqlite    One server of one file
  rollcall fix --dry-run                    Only show the edits")]
pub struct Args {
    /// Config files [default: those of your clients and of this project]
    #[arg(value_name = "CONFIG")]
    configs: Vec<PathBuf>,
    /// Mend only this server; may be repeated
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// Try each edit without asking
    #[arg(long, short)]
    yes: bool,
    /// Show the edits, and neither try nor write them
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let _log = logs::init(logs::Format::Text, LevelFilter::OFF);
    let mut roster = rosters::resolve(&args.configs, can_ask())?;
    rosters::select(&mut roster, &args.servers)?;
    roster.servers.retain(|server| server.enabled);
    warn(&roster.warnings);

    let options = Options { mode: Mode::Once, state: state_dir(), ..Options::default() };
    let fixer = Fixer { options, settings: roster.settings, host: &Host::current() };
    let attempts = fixer.attempt(roster.servers.clone()).await;
    let (mut usable, mut has_untried) = (0, false);
    for (server, first) in roster.servers.iter().zip(&attempts) {
        let mut person = Person { args: &args, name: clean(&server.name), has_untried: &mut has_untried };
        if first.failure.is_some() {
            outln!("{}", draw::server(&first.report));
        }
        let is_usable = match fixer.mend(server, first, &mut person).await {
            Ok(Some(mended)) => announce(server, &mended),
            Ok(None) => first.state.is_usable(),
            Err(why) => {
                person.cannot_edit(&why);
                first.state.is_usable()
            }
        };
        usable += usize::from(is_usable);
    }
    if has_untried && !args.dry_run {
        outln!("No edit was tried, since nobody can be asked here; pass --yes.");
    }
    outln!("{usable} of {} usable", draw::counted(attempts.len(), "server"));
    Ok(if usable == attempts.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Says what was written and what is left to do, and whether the server is usable without that.
fn announce(server: &ServerConfig, mended: &Mended) -> bool {
    let Mended { attempt, file, is_wrapped, to_export } = mended;
    let (name, tools) = (clean(&server.name), draw::counted(attempt.report.tools as usize, "tool"));
    let mark = if attempt.state == State::Ready { style('✓').green() } else { style('!').yellow() };
    let file = clean(&file.to_string_lossy());
    outln!("{mark} {}   {:8} {tools}; written to {file}", style(name).bold(), attempt.report.state);
    let client = server.origin.profile().map(|client| client.name());
    let next = match client {
        _ if !to_export.is_empty() => Some(format!(
            "set {} where {} starts; the secret was not stored, since the file is the project's",
            to_export.join(" and "),
            client.unwrap_or("the client"),
        )),
        _ if *is_wrapped => {
            server.origin.keys.last().map(|key| format!("if it is running: {} restart {key}", command::get()))
        }
        Some(client) => Some(format!("if it is running, reconnect it in {client}")),
        None => None,
    };
    for line in draw::labelled(next.map(|next| ("next", clean(&next)))) {
        outln!("    {line}");
    }
    to_export.is_empty()
}

/// Whoever runs the command, as far as one server is concerned.
struct Person<'a> {
    args: &'a Args,
    name: String,
    has_untried: &'a mut bool,
}

impl Operator for Person<'_> {
    fn answer(&mut self, field: &Field, is_secret: bool) -> Option<String> {
        if self.args.dry_run || !can_ask() {
            return None;
        }
        let what = match field {
            Field::Variable(name) => clean(name),
            Field::Header(name) => format!("The header {}", clean(name)),
            Field::Word(0) => "The command".to_owned(),
            Field::Word(index) => format!("Argument {index}"),
            Field::Url => "The URL".to_owned(),
            Field::Cwd => "The working directory".to_owned(),
        };
        let hidden = if is_secret { "not shown; " } else { "" };
        let prompt = || print_remark(format_args!("{what} for {} ({hidden}Enter skips): ", self.name));
        let answer = if is_secret {
            read_hidden_line(prompt, || Term::stderr().read_secure_line())
        } else {
            prompt();
            io::stdin().lock().lines().next().unwrap_or(Ok(String::new()))
        };
        let answer = answer.inspect_err(|error| errln!("error: {error}")).ok()?;
        Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty())
    }

    fn approves(&mut self, change: &[Line]) -> bool {
        let blank = " ".repeat(console::measure_text_width(&self.name));
        for (index, line) in change.iter().enumerate() {
            let line = match line {
                Line::Removed(text) => style(format!("- {text}")).red(),
                Line::Added(text) => style(format!("+ {text}")).green(),
            };
            outln!("{}   {line}", style(if index == 0 { &self.name } else { &blank }).bold());
        }
        let is_unasked = self.args.dry_run || !self.args.yes && !can_ask();
        *self.has_untried |= is_unasked;
        !is_unasked && (self.args.yes || confirm_or_yes("Try it?"))
    }

    fn did_not_mend(&mut self, attempt: &Attempt) {
        outln!("{}", draw::server(&attempt.report));
    }

    fn cannot_edit(&mut self, why: &str) {
        outln!("{} cannot be edited: {}", style(&self.name).bold(), clean(why));
    }
}
