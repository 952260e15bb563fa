//! A process that ended. Shells and launchers pass their child's fate on in their exit code.

use std::{env, ffi::OsStr, process::ExitStatus};

use super::{Said, Scene, command, launch, mentions, recast};
use crate::{
    config::Launch,
    os::{process, system},
    report::{Cause, Evidence, Failure},
};

pub(super) fn from_status(status: ExitStatus, scene: &Scene, said: &Said) -> Failure {
    if let Some(signal) = system::signal_of(status) {
        return killed(format!("the process was killed by {signal}"), signal, None, scene, said);
    }
    let code = status.code().unwrap_or_default();
    let exited = format!("the process exited with code {code}");
    if let Some(signal) = system::signal_behind(code) {
        let message = format!("{exited}, which stands for {signal}");
        return killed(message, signal.into(), Some(code), scene, said);
    }
    let failure = scene
        .failure(Cause::ProcessExited, exited)
        .with_evidence(Evidence { exit_code: Some(code), ..Evidence::default() });
    if scene.is_opening()
        && let Some(other) = from_a_shell(code, &failure, said).or_else(|| said.misfit(&failure))
    {
        return other;
    }
    match scene.launch().and_then(|launch| advice(code, launch, scene, said)) {
        Some(hint) => failure.with_hint(hint),
        None => failure,
    }
}

/// Looks for what a wrapper, or the `env` of a `#!` line, did not find.
pub(super) fn inspect(failure: Failure, launch: &Launch, said: &Said) -> Option<Failure> {
    if failure.evidence.exit_code != Some(127) {
        return None;
    }
    let file = process::resolve(launch).ok()?;
    launch::without_interpreter(&failure, &file, launch).or_else(|| {
        let missing = missing_command(said).filter(|_| failure.cause == Cause::CommandNotFound)?;
        Some(failure.with_hint(command::advice(missing, launch)))
    })
}

fn killed(message: String, signal: String, exit_code: Option<i32>, scene: &Scene, said: &Said) -> Failure {
    let hint = said.known_trouble().unwrap_or(match signal.as_str() {
        "SIGKILL" => "check the memory that it may use: the system kills with SIGKILL when that runs out",
        "SIGTERM" | "SIGINT" | "SIGHUP" => "find what told it to stop",
        _ => "it crashed: install it again, with its native modules, or report this to its authors",
    });
    scene.failure(Cause::ProcessKilled, message).with_hint(hint).with_evidence(Evidence {
        signal: Some(signal),
        exit_code,
        ..Evidence::default()
    })
}

/// POSIX reserves 126 and 127 for a command that could not be run, but any program may use them:
/// the shell's complaint must be there too.
fn from_a_shell(code: i32, failure: &Failure, said: &Said) -> Option<Failure> {
    let complains = |phrases: &[&str]| said.stderr.lines.iter().any(|line| mentions(line, phrases));
    let (cause, what) = match code {
        126 | 127 if complains(&["bad interpreter", "required file not found"]) => {
            (Cause::InterpreterNotFound, "the interpreter of a script that it runs was not found".into())
        }
        126 if complains(&["exec format error", "cannot execute binary file", "bad cpu type"]) => {
            (Cause::ExecFormat, "a program that it runs is not built for this machine".into())
        }
        126 if complains(&["permission denied", "is a directory"]) => {
            (Cause::CommandNotExecutable, "a command that it runs is not executable".into())
        }
        127 => (Cause::CommandNotFound, format!("it found no command named {}", missing_command(said)?)),
        1 | 9009 if complains(&["is not recognized as an internal or external command"]) => {
            (Cause::CommandNotFound, "a command that it runs was not found".into())
        }
        _ => return None,
    };
    Some(recast(failure, cause, format!("{}: {what}", failure.message)))
}

/// The command in a shell's `NAME: not found`, in the spellings of dash, bash, zsh and env.
fn missing_command(said: &Said) -> Option<&str> {
    let lines = said.stderr.lines.iter().rev().filter(|line| !mentions(line, &["shared librar"]));
    let mut names = lines.filter_map(|line| {
        let before = [": not found", ": command not found", ": No such file or directory"]
            .iter()
            .find_map(|complaint| line.strip_suffix(complaint))
            .and_then(|before| before.rsplit(": ").next());
        before.or_else(|| Some(line.split_once("command not found: ")?.1))
    });
    names.next().map(|name| name.trim_matches(['\'', '"', '‘', '’']))
}

fn advice(code: i32, launch: &Launch, scene: &Scene, said: &Said) -> Option<String> {
    if let Some(trouble) = said.known_trouble() {
        return Some(trouble.into());
    }
    if let Some(name) = said.wanted_variable() {
        if env::var_os(name).is_some() && !launch.env.contains_key(OsStr::new(name)) {
            return Some(format!(
                "{name} is set in your shell, but this file's client does not pass it on; add it to this server's \"env\""
            ));
        }
        let is_set = launch.own_env.iter().any(|own| own == name);
        let verb = if is_set { "correct the value of" } else { "set" };
        return Some(format!("{verb} {name} in this server's \"env\""));
    }
    if !scene.is_opening() {
        return None;
    }
    if is_container_without_input(launch) {
        return Some("add \"-i\" after \"run\" in \"args\": without it the container gets no input".into());
    }
    if said.lines().any(|line| mentions(line, &["usage:", "unknown option", "unrecognized argument"])) {
        return Some("correct \"args\" as the process's usage text says".into());
    }
    if code == 0 {
        return Some(
            "it ended without serving: see whether \"args\" lacks a subcommand or flag such as stdio".into(),
        );
    }
    let is_silent = said.lines().next().is_none();
    is_silent.then(|| "it wrote nothing; run the command in a terminal to see more".into())
}

fn is_container_without_input(launch: &Launch) -> bool {
    let is_interactive = |arg: &String| {
        arg.starts_with("--interactive") || arg.len() <= 4 && arg.starts_with('-') && arg.contains('i')
    };
    ["docker", "podman"].iter().any(|engine| launch.command.trim_end_matches(".exe").ends_with(engine))
        && launch.args.first().is_some_and(|verb| verb == "run")
        && !launch.args.iter().any(is_interactive)
}
