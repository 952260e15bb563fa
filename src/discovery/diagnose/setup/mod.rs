//! Finds what is wrong with how a launched server is set up.
//!
//! `command_line` reads the entry; `facts`, `usage` and `wanted` read the output; `machine` and `respelling`
//! look at files; and `rules` reasons from all of that to a verdict.

mod case;
mod cmd;
mod command_line;
mod facts;
mod machine;
mod respelling;
mod rules;
mod usage;
mod verdict;
mod wanted;

use std::path::Path;

use self::{
    case::Case,
    command_line::{CommandLine, Launcher},
    verdict::Verdict,
};
pub(super) use self::{cmd::ThroughCmd, machine::Machine};
use crate::{
    config::{Launch, ServerConfig},
    report::{
        Cause, Edit, Failure, Stage,
        lines::{self, Role},
        redact::{clean, shorten},
    },
    upstream::output::ProcessOutput,
};

/// How much of a line of output is quoted after rollcall's own words for the trouble.
const ASIDE_CHARS: usize = 120;

/// A launched server that has failed.
#[derive(Clone, Copy)]
pub(super) struct Launched<'a> {
    pub config: &'a ServerConfig,
    pub launch: &'a Launch,
    pub output: &'a ProcessOutput,
}

impl Launched<'_> {
    /// `failure` with the deciding line in its message. It does no I/O.
    pub fn quote(self, failure: Failure) -> Failure {
        let message = message(&self.case(&failure), None);
        Failure { message, ..failure }
    }

    /// [`quote`](Self::quote), and the verdict of the rules if they reach one. It reads files.
    pub fn judge(self, failure: Failure) -> Failure {
        let is_open_to_judgement = match failure.cause {
            Cause::Timeout | Cause::NotMcp => failure.stage == Stage::Handshake,
            Cause::CommandNotFound | Cause::CwdNotFound | Cause::WrongTransport | Cause::RpcError => true,
            Cause::ProcessExited | Cause::ProcessKilled | Cause::ConnectionClosed => true,
            _ => false,
        };
        if !is_open_to_judgement {
            return self.quote(failure);
        }
        let is_as_written = self.launch.args.len() <= self.config.written.args.len();
        if let Some(cmd) = ThroughCmd::of(self.launch).filter(|_| is_as_written) {
            return cmd.restore(Launched { launch: &cmd.inner, ..self }.judge(failure));
        }
        let case = self.case(&failure).in_depth();
        conclude(&case, rules::judge(&case))
    }

    /// `failure` with a verdict on the variables and placeholders alone, if there is one. It does no I/O.
    pub fn judge_settings(self, failure: &Failure) -> Option<Failure> {
        let case = self.case(failure);
        Some(conclude(&case, Some(rules::judge_settings(&case)?)))
    }

    /// Whether the entry chooses a port or an HTTP transport. It does no I/O.
    pub fn asks_for_http(self, failure: &Failure) -> bool {
        rules::asks_for_http(&self.case(failure))
    }

    /// Whether the entry runs a container, whose ports and input cannot be seen from outside.
    pub fn is_container(self) -> bool {
        self.command_line().launcher == Launcher::Docker
    }

    /// Whether the entry runs an interpreter with no script, which waits for the end of its input.
    pub fn runs_nothing(self) -> bool {
        matches!(
            self.command_line(),
            CommandLine { launcher: Launcher::Node | Launcher::Python, is_bare: true, .. }
        )
    }

    fn command_line(self) -> CommandLine {
        CommandLine::parse(&[std::slice::from_ref(&self.launch.command), &self.launch.args].concat())
    }

    fn case<'a>(&'a self, failure: &'a Failure) -> Case<'a> {
        Case::new(self.config, self.launch, failure, self.output)
    }
}

/// `failure` for an interpreter that was `found` outside the server's `PATH`.
pub(super) fn off_path(failure: Failure, found: &Path) -> Failure {
    with_verdict(failure, rules::off_path(found, None))
}

fn with_verdict(failure: Failure, Verdict { finding, hint, why, leads, remedies, .. }: Verdict) -> Failure {
    let why = why.filter(|_| !leads).as_deref().map(clean);
    Failure { why, remedies, ..failure.with_finding(finding).with_hint(hint) }
}

fn conclude(case: &Case, verdict: Option<Verdict>) -> Failure {
    let failure = Failure { message: message(case, verdict.as_ref()), ..case.failure.clone() };
    let Some(mut verdict) = verdict else { return failure };
    // Some clients split a command with spaces in it, and the edits count words as they were launched.
    if case.launch.args.len() > case.config.written.args.len() {
        for remedy in &mut verdict.remedies {
            remedy.insert(0, Edit::Split(0));
        }
    }
    with_verdict(failure, verdict)
}

/// How the attempt ended, then the trouble in the process's words or in the verdict's.
fn message(case: &Case, verdict: Option<&Verdict>) -> String {
    let Failure { message: ending, cause, stage, .. } = case.failure;
    let least_role = match cause {
        Cause::ProcessExited if *stage <= Stage::Handshake => Some(Role::Usage),
        Cause::Timeout if *stage > Stage::Handshake => None,
        Cause::ProcessExited | Cause::ProcessKilled | Cause::ConnectionClosed | Cause::Timeout => {
            Some(Role::Vague)
        }
        Cause::NothingOffered if verdict.is_some() => Some(Role::Warning),
        Cause::CommandNotExecutable => Some(Role::Complaint),
        _ => None,
    };
    let deciding = case.deciding.filter(|&at| least_role.is_some_and(|least| case.lines[at].role >= least));
    let own = verdict
        .and_then(|verdict| verdict.line)
        .filter(|&at| least_role.is_some() && case.lines[at].role != Role::Vague);
    let line = own.or(deciding);
    let said = line.map(|at| lines::sentence(&case.lines, at));
    let trouble =
        match (verdict.filter(|verdict| verdict.leads).and_then(|verdict| verdict.why.as_deref()), said) {
            (Some(why), Some(said)) if line.is_some_and(|at| case.lines[at].role > Role::Chatter) => {
                format!("{why} ({})", shorten(said, ASIDE_CHARS))
            }
            (Some(why), _) => why.to_owned(),
            (None, Some(said)) => said,
            (None, None) => return ending.clone(),
        };
    let has_ended = matches!(cause, Cause::ProcessExited | Cause::ProcessKilled);
    let ending = ending.strip_prefix("the process ").filter(|_| has_ended).unwrap_or(ending);
    clean(&format!("{ending}: {trouble}"))
}
