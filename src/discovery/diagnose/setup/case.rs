//! All that is known of one failed launch, for the rules to reason from.

use std::{
    cell::OnceCell,
    ops::Range,
    path::{Path, PathBuf},
};

use super::{
    command_line::{CommandLine, Launcher, program_name},
    facts::{self, Fact, Kind},
    machine::{self, Machine},
};
use crate::{
    config::{Launch, ServerConfig},
    report::{
        Cause, Edit, Failure, Field, Stage,
        lines::{self, Line, Role},
    },
    upstream::output::ProcessOutput,
};

/// How far back in the log of a server that has opened the reason for a failure is sought.
const RECENT_LINES: usize = 6;

/// A launched server's entry, how its attempt ended, and what it wrote.
pub struct Case<'a> {
    pub config: &'a ServerConfig,
    pub launch: &'a Launch,
    pub machine: Machine<'a>,
    pub failure: &'a Failure,
    /// The command and its arguments, with their variables filled in.
    pub words: Vec<String>,
    pub command_line: CommandLine,
    pub lines: Vec<Line>,
    /// The line that best says why it failed.
    pub deciding: Option<usize>,
    /// All that it wrote, frames and usage text included.
    pub text: String,
    facts: Vec<Fact>,
    /// Empty from the start in a case that may do no I/O.
    readme: OnceCell<String>,
}

/// A value that the entry gives the server.
pub struct Value<'a> {
    pub field: Field,
    pub text: &'a str,
    /// The flag or variable that it is the value of.
    pub name: Option<&'a str>,
    /// It shares its word with its name, as in `--mode=fast`.
    pub is_joined: bool,
}

impl<'a> Case<'a> {
    /// A case that is cheap to make and does no I/O. [`in_depth`](Self::in_depth) adds the rest.
    pub fn new(
        config: &'a ServerConfig,
        launch: &'a Launch,
        failure: &'a Failure,
        output: &ProcessOutput,
    ) -> Self {
        let words = [std::slice::from_ref(&launch.command), &launch.args].concat();
        let is_answer = matches!(failure.cause, Cause::RpcError | Cause::AuthRejected);
        let streams = [&output.stdout.lines, &output.stderr.lines];
        let mut lines: Vec<Line> = streams.iter().flat_map(|stream| lines::read(stream)).collect();
        let mut text: Vec<&str> = streams.into_iter().flatten().map(String::as_str).collect();
        // After the handshake, only an error that was logged last can be about the refused request.
        if is_answer && failure.stage > Stage::Handshake {
            lines.drain(..lines.len().saturating_sub(RECENT_LINES));
            lines.retain(|line| line.role == Role::Error);
            text.clear();
        }
        // What a server logged long before it ended, or before another process killed it, is not the reason.
        let has_ended =
            matches!(failure.cause, Cause::ProcessExited | Cause::ProcessKilled | Cause::ConnectionClosed);
        if matches!(failure.evidence.signal.as_deref(), Some("SIGKILL" | "SIGTERM" | "SIGINT" | "SIGHUP")) {
            lines.clear();
        } else if has_ended && failure.stage > Stage::Handshake {
            let mut statements = (0..lines.len()).rev().filter(|&at| lines[at].role > Role::Usage);
            let recent = statements.nth(RECENT_LINES).map_or(0, |at| at + 1);
            lines.drain(..recent);
        }
        for said in [&failure.message].into_iter().chain(&failure.evidence.body).filter(|_| is_answer) {
            lines.push(Line { text: said.clone(), role: Role::Error });
            text.push(said);
        }
        Self {
            config,
            launch,
            machine: Machine(launch),
            failure,
            command_line: CommandLine::parse(&words),
            words,
            deciding: lines::deciding(&lines),
            lines,
            text: text.join("\n"),
            facts: Vec::new(),
            readme: String::new().into(),
        }
    }

    /// Reads the facts, and lets the rules read the server's README.
    pub fn in_depth(self) -> Self {
        let facts = if self.lines.is_empty() { Vec::new() } else { facts::read(&self.lines) };
        Self { facts, readme: OnceCell::new(), ..self }
    }

    /// The README that was installed with the server, or nothing. It names the flags and variables that an
    /// error leaves out.
    pub fn readme(&self) -> &str {
        let in_folder = |folder: &Path| {
            ["README.md", "readme.md"].iter().find_map(|name| machine::read(&folder.join(name)))
        };
        let find = || match self.launcher() {
            Launcher::Npx => in_folder(&self.machine.npm_package(self.package()?)?),
            Launcher::Uvx => self.machine.uv_metadata(self.package()?),
            _ => self.script()?.ancestors().skip(1).take(2).find_map(in_folder),
        };
        self.readme.get_or_init(|| find().unwrap_or_default())
    }

    /// The package that the entry asks its launcher for, with its version.
    pub fn package(&self) -> Option<&str> {
        let options: &[&str] = match self.launcher() {
            Launcher::Npx => &["--package", "-p"],
            Launcher::Uvx => &["--from"],
            Launcher::Pipx => &["--spec"],
            _ => return None,
        };
        self.option_value(options).map(|package| package.text).or(self.target())
    }

    pub fn fact(&self, kind: Kind) -> Option<&Fact> {
        self.facts.iter().find(|fact| fact.kind == kind)
    }

    /// Whether the output states a fact of one of these kinds.
    pub fn states(&self, kinds: &[Kind]) -> bool {
        self.facts.iter().any(|fact| kinds.contains(&fact.kind))
    }

    /// Whether uv makes the server's environment, and so takes `--with`.
    pub fn is_uv(&self) -> bool {
        matches!(self.launcher(), Launcher::Uvx | Launcher::UvRun)
    }

    /// Whether `value` is the package, image, script or module.
    pub fn is_target(&self, value: &Value) -> bool {
        self.command_line.target.is_some_and(|at| value.field == Field::Word(at))
    }

    pub fn launcher(&self) -> Launcher {
        self.command_line.launcher
    }

    pub fn program(&self) -> &str {
        program_name(&self.launch.command)
    }

    /// The package, image, script or module.
    pub fn target(&self) -> Option<&str> {
        Some(&self.words[self.command_line.target?])
    }

    /// The words in `range`, with their places.
    pub fn words_in(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = (usize, &str)> + Clone {
        range.map(|at| (at, self.words[at].as_str()))
    }

    /// Every word after the command.
    pub fn args(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> + Clone {
        self.words_in(1..self.words.len())
    }

    /// Every word that begins with a dash, without a value that is joined to it.
    pub fn flags(&self) -> impl Iterator<Item = (usize, &str)> {
        let flags = self.args().filter(|(_, word)| word.starts_with('-'));
        flags.map(|(at, word)| (at, word.split('=').next().unwrap_or(word)))
    }

    /// Where one of the launcher's own `options` stands.
    pub fn option(&self, options: &[&str]) -> Option<usize> {
        let own = self.command_line.options();
        self.flags().find(|(at, flag)| own.contains(at) && options.contains(flag)).map(|(at, _)| at)
    }

    /// The value of one of the launcher's own `options`.
    pub fn option_value(&self, options: &[&str]) -> Option<Value<'_>> {
        let is_the_launchers =
            |field: &Field| matches!(field, Field::Word(at) if self.command_line.options().contains(at));
        self.values().find(|value| {
            is_the_launchers(&value.field) && value.name.is_some_and(|name| options.contains(&name))
        })
    }

    /// Every argument that is no flag, and every variable that the entry itself sets.
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        let in_args = self.args().filter_map(|(at, word)| {
            let before = self.words[at - 1].as_str();
            let follows_flag =
                before.starts_with('-') && !before.contains('=') && Some(at) != self.command_line.target;
            let (name, text) = match word.split_once('=') {
                Some((name, text)) if word.starts_with('-') || matches!(before, "-e" | "--env") => {
                    (Some(name), text)
                }
                _ if word.starts_with('-') => return None,
                _ => (follows_flag.then_some(before), word),
            };
            Some(Value { field: Field::Word(at), text, name, is_joined: text != word })
        });
        in_args.chain(self.launch.own_env.iter().filter_map(|name| {
            let (field, text) = (Field::Variable(name.clone()), self.machine.variable(name)?);
            Some(Value { field, text, name: Some(name), is_joined: false })
        }))
    }

    /// The last line with a complaint or a warning in which `text` stands whole.
    pub fn complaint_about(&self, text: &str) -> Option<usize> {
        let is_part = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
        let has_it = |line: &str| {
            let mut places = line.match_indices(text).map(|(at, _)| at);
            places.any(|at| !line[..at].ends_with(is_part) && !line[at + text.len()..].starts_with(is_part))
        };
        self.lines
            .iter()
            .rposition(|line| !text.is_empty() && line.role >= Role::Warning && has_it(&line.text))
    }

    /// The folder that relative paths among the server's arguments start from.
    pub fn folder(&self) -> PathBuf {
        let chosen = self.option_value(&["--directory"]).map(|folder| folder.text);
        chosen.into_iter().fold(self.machine.folder(), |folder, chosen| folder.join(chosen))
    }

    /// The script that the launcher is to run, which may not exist.
    pub fn script(&self) -> Option<PathBuf> {
        let target = self.target()?;
        let is_script = match self.launcher() {
            Launcher::Node | Launcher::Python | Launcher::Shell => {
                self.option(&["-m", "-c", "-lc", "-e", "-p", "--eval"]).is_none()
            }
            Launcher::UvRun | Launcher::OtherJavaScript => {
                Path::new(target).extension().is_some() && !target.contains(':')
            }
            _ => false,
        };
        is_script.then(|| self.folder().join(target))
    }
}

impl Value<'_> {
    /// The edit that replaces `from` in the value, and not in a name in the same word that has the same letters.
    pub fn replacing(&self, from: &str, to: &str) -> Edit {
        let is_ambiguous = self.is_joined && self.name.is_some_and(|name| name.contains(from));
        let before = self.text.split_once(from).filter(|_| is_ambiguous);
        let lead = String::from_iter(before.map(|(before, _)| before.chars().last().unwrap_or('=')));
        Edit::Replace(self.field.clone(), format!("{lead}{from}"), format!("{lead}{to}"))
    }

    /// Where it stands, in a hint's words.
    pub fn place(&self) -> String {
        match (&self.field, self.name) {
            (Field::Variable(name), _) => format!("{name} in \"env\""),
            (_, Some(flag)) => format!("the value of {flag} in \"args\""),
            (_, None) => format!("the argument {} in \"args\"", self.text),
        }
    }
}
