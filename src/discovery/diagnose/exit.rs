//! A process that ended. Shells and launchers pass their child's fate on in their exit code.

use std::process::ExitStatus;

use super::{Scene, mentions, misfit, ntstatus, recast};
use crate::{
    os::system,
    report::{
        Cause, Evidence, Failure,
        lines::{self, Role},
    },
    upstream::output::ProcessOutput,
};

pub(super) fn from_status(status: ExitStatus, scene: &Scene) -> Failure {
    if let Some(signal) = system::signal_of(status) {
        return killed(format!("the process was killed by {signal}"), signal, None, scene);
    }
    let code = status.code().unwrap_or_default();
    if let Some(failure) = ntstatus::from_code(code, scene) {
        return failure;
    }
    let exited = format!("the process exited with code {code}");
    if let Some(signal) = system::signal_behind(code) {
        let message = format!("{exited}, which stands for {signal}");
        return killed(message, signal.into(), Some(code), scene);
    }
    let failure = scene
        .failure(Cause::ProcessExited, exited)
        .with_evidence(Evidence { exit_code: Some(code), ..Evidence::default() });
    if !scene.is_opening() {
        return failure;
    }
    let output = scene.output.of_process();
    let complains = lines::read(&output.stderr.lines).iter().any(|line| line.role >= Role::Vague);
    let is_silent = output.lines().next().is_none();
    from_a_shell(code, &failure, &output).or_else(|| misfit::find(&failure, &output)).unwrap_or_else(|| {
        match code {
            0 if !complains => failure.with_hint(
                "it ended without serving: see whether \"args\" lacks a subcommand or flag such as stdio",
            ),
            _ if is_silent => {
                failure.with_hint("it wrote nothing; run the command in a terminal to see more")
            }
            _ => failure,
        }
    })
}

fn killed(message: String, signal: String, exit_code: Option<i32>, scene: &Scene) -> Failure {
    let hint = match signal.as_str() {
        "SIGKILL" => "check the memory that it may use: the system kills with SIGKILL when that runs out",
        "SIGTERM" | "SIGINT" | "SIGHUP" => ntstatus::STOPPED,
        _ => ntstatus::CRASHED,
    };
    scene.failure(Cause::ProcessKilled, message).with_hint(hint).with_evidence(Evidence {
        signal: Some(signal),
        exit_code,
        ..Evidence::default()
    })
}

/// POSIX reserves 126 and 127 for a command that could not be run, but any program may use them:
/// the shell's complaint must be there too.
fn from_a_shell(code: i32, failure: &Failure, output: &ProcessOutput) -> Option<Failure> {
    let complains = |phrases: &[&str]| output.stderr.lines.iter().any(|line| mentions(line, phrases));
    let (cause, what) = match code {
        126 | 127 if complains(&["bad interpreter", "required file not found"]) => {
            (Cause::InterpreterNotFound, "the interpreter of a script that it runs was not found".into())
        }
        126 if complains(&["exec format error", "cannot execute binary file", "bad cpu type"]) => {
            (Cause::ExecFormat, "a program that it runs is not built for this machine".into())
        }
        // Docker uses 126 too, when the user may not open its socket.
        126 if complains(&["socket", ".sock"]) => return None,
        126 if complains(&["permission denied", "is a directory"]) => {
            (Cause::CommandNotExecutable, "a command that it runs is not executable".into())
        }
        127 => (Cause::CommandNotFound, format!("it found no command named {}", missing_command(output)?)),
        // Unlike its complaint, Windows' code for this is the same in every language.
        1 | 9009 if code == 9009 || complains(&["is not recognized as an internal or external command"]) => {
            (Cause::CommandNotFound, "a command that it runs was not found".into())
        }
        _ => return None,
    };
    Some(recast(failure, cause, format!("{}: {what}", failure.message)))
}

/// The command in a shell's `NAME: not found`, in the spellings of dash, bash, zsh and env.
fn missing_command(output: &ProcessOutput) -> Option<&str> {
    let lines = output.stderr.lines.iter().rev().filter(|line| !mentions(line, &["shared librar"]));
    let mut names = lines.filter_map(|line| {
        let before = [": not found", ": command not found", ": No such file or directory"]
            .iter()
            .find_map(|complaint| line.strip_suffix(complaint))
            .and_then(|before| before.rsplit(": ").next());
        before.or_else(|| Some(line.split_once("command not found: ")?.1))
    });
    names.next().map(|name| name.trim_matches(['\'', '"', '‘', '’']))
}
