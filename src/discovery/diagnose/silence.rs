//! A server that did not answer in time, and what its process is doing instead.

use std::time::Duration;

use super::{Scene, misfit, recast};
use crate::{
    os::{process, system},
    report::{Cause, Evidence, Failure, Stage},
    upstream::output::ProcessOutput,
};

pub(super) fn timeout(setting: &str, limit: Duration, scene: &Scene) -> Failure {
    let (awaited, hint) = match (scene.stage, scene.remote()) {
        (Stage::Connect, Some(_)) => {
            ("connection", "check the host and port, and any firewall or VPN on the way")
        }
        (Stage::Connect, None) => ("process", "check that the disk or share that holds the command answers"),
        _ => ("answer", "look in the server's log for what holds it up"),
    };
    let failure = silent(Cause::Timeout, &format!("no {awaited} came"), limit, scene)
        .with_hint(format!("{hint}; if it is only slow, raise \"{setting}\""));
    if !scene.is_opening() {
        return failure;
    }
    let output = scene.output.of_process();
    let prompt = || Some(misfit::asks(&failure, misfit::open_prompt(&output)?));
    misfit::sign_in(&failure, &output)
        .or_else(|| misfit::find(&failure, &output))
        .or_else(prompt)
        .unwrap_or(failure)
}

pub(super) fn unresponsive(limit: Duration, scene: &Scene) -> Failure {
    silent(Cause::Unresponsive, "a heartbeat was not answered", limit, scene)
}

fn silent(cause: Cause, what: &str, limit: Duration, scene: &Scene) -> Failure {
    let limit = humantime::format_duration(limit).to_string();
    scene
        .failure(cause, format!("{what} within {limit}"))
        .with_evidence(Evidence { limit: Some(limit), ..Evidence::default() })
}

/// Asks the system whether the process is stopped, listens on a port, or has read its input.
pub(super) fn inspect(failure: &Failure, pid: u32, output: &ProcessOutput) -> Option<Failure> {
    if failure.cause != Cause::Timeout {
        return None;
    }
    let noting = |fact: &str| recast(failure, Cause::Timeout, format!("{}; {fact}", failure.message));
    if process::is_stopped(pid) {
        return Some(if system::has_terminal() {
            recast(failure, Cause::WaitingForInput, "the process was stopped for reading from the terminal")
        } else {
            noting("the process is stopped").with_hint(format!("let it go on with `kill -CONT {pid}`"))
        });
    }
    if failure.stage > Stage::Handshake {
        return None;
    }

    let has_read = system::has_read_its_input(pid);
    let announced = misfit::serving_port(output);
    let port = match system::listening_ports(pid) {
        Some(ports) if announced.is_some_and(|port| ports.contains(&port)) => announced,
        // A server that reads its input may have a port for something else.
        Some(ports) => ports.first().copied().filter(|_| has_read != Some(true)),
        None => announced,
    };
    if let Some(port) = port {
        return Some(listens(failure, port));
    }
    Some(if has_read? {
        noting("the process has read the request").with_hint(
            "make sure that it is an MCP server, flushes its output, and reads a message a line with no \
             headers; if it is only slow, raise \"connectTimeout\"",
        )
    } else {
        noting("the process has not read the request yet").with_hint(
            "run the command in a terminal to see what it waits for; if it is only slow, as a first \
             download is, raise \"connectTimeout\"",
        )
    })
}

pub(super) fn listens(failure: &Failure, port: u16) -> Failure {
    recast(
        failure,
        Cause::WrongTransport,
        format!("the process listens on port {port}, and does not answer on stdio"),
    )
}
