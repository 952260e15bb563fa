//! A verdict on a process that is still starting, as soon as it has shown that it will not answer.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    Scene, complete, mentions, misfit,
    setup::{CommandLine, Launcher},
    silence,
};
use crate::{
    config::Launch,
    os::{load, system},
    report::{
        Cause, Failure, Finding,
        lines::{self, Role},
    },
    tasks::blocking,
    upstream::output::ProcessOutput,
};

/// Output is read at most this often, so that a flood of it costs little.
const BETWEEN_READS: Duration = Duration::from_millis(250);
/// How long a process must idle after the evidence. `initialize` has been sent by then.
const IDLE_FOR: Duration = Duration::from_millis(1500);
/// The processor time that an idle event loop may take in that while.
const IDLE_WORK: Duration = Duration::from_millis(60);

/// Resolves once the process has shown that it will not answer, and else never.
pub async fn watch(scene: &Scene<'_>) -> Failure {
    let (Some(launch), Some(pid)) = (scene.launch(), scene.pid) else { return std::future::pending().await };
    loop {
        let next_write = scene.output.next_write();
        let output = scene.output.of_process();
        if suspect(scene, launch, &output).is_some() {
            // A process that is at work may yet answer.
            if !misfit::is_a_shell(&output) && !idles(pid).await {
                continue;
            }
            if let Some(failure) = confirm(scene, launch, pid).await {
                return failure;
            }
        }
        next_write.await;
        sleep(BETWEEN_READS).await;
    }
}

/// The failure that the output suggests.
fn suspect(scene: &Scene, launch: &Launch, output: &ProcessOutput) -> Option<Failure> {
    let silent = scene.failure(Cause::Timeout, "no answer comes");
    let is_suspicious =
        misfit::serving_port(output).is_some() || ends_in_an_error(output) || runs_nothing(launch);
    misfit::find(&silent, output)
        .or_else(|| misfit::sign_in(&silent, output))
        .or(is_suspicious.then_some(silent))
}

async fn confirm(scene: &Scene<'_>, launch: &Launch, pid: u32) -> Option<Failure> {
    let output = scene.output.of_process();
    let suspected = suspect(scene, launch, &output)?;
    let failure = scene.look(move |launched| {
        let has_read = system::has_read_its_input(pid);
        let port = misfit::serving_port(launched.output).filter(|port| {
            match command_line(launched.launch).launcher {
                // A container's ports and input cannot be seen from here.
                Launcher::Docker => true,
                _ => {
                    has_read != Some(true)
                        && system::listening_ports(pid).is_none_or(|ports| ports.contains(port))
                }
            }
        });
        let failure =
            launched.judge(port.map_or_else(|| suspected.clone(), |port| silence::listens(&suspected, port)));
        let has_given_up = has_read == Some(true) && failure.finding.is_some_and(is_lasting);
        (failure.cause != Cause::Timeout || has_given_up || runs_nothing(launched.launch)).then_some(failure)
    });
    Some(complete(failure.await??, scene))
}

/// Whether the process and its children rest for a while. It returns after that while.
async fn idles(pid: u32) -> bool {
    let usage = || async move { blocking(move || load::usage_of(&[pid]).remove(&pid)).await.ok().flatten() };
    let before = usage().await;
    sleep(IDLE_FOR).await;
    let spans = before.zip(usage().await);
    spans.is_some_and(|(before, after)| {
        after.cpu.saturating_sub(before.cpu) <= IDLE_WORK && after.wants_a_core != Some(true)
    })
}

/// Whether the last thing that the process said is an error, with no word of trying again.
fn ends_in_an_error(output: &ProcessOutput) -> bool {
    let last = lines::read(&output.stderr.lines).into_iter().rfind(|line| line.role > Role::Usage);
    last.is_some_and(|line| line.role == Role::Error)
        && !output.lines().any(|line| mentions(line, &["retry", "retries", "attempt", " again", "reconnect"]))
}

/// Whether a server that has met this while it answered a request will not get past it by waiting.
fn is_lasting(finding: Finding) -> bool {
    use Finding::*;
    matches!(
        finding,
        NetworkUnreachable
            | BackendUnreachable
            | CertificateUntrusted
            | CredentialMissing
            | CredentialRejected
            | Placeholder
    )
}

/// An interpreter with no script waits for the end of its input.
fn runs_nothing(launch: &Launch) -> bool {
    matches!(
        command_line(launch),
        CommandLine { launcher: Launcher::Node | Launcher::Python, target: None, .. }
    )
}

fn command_line(launch: &Launch) -> CommandLine {
    CommandLine::parse(&[std::slice::from_ref(&launch.command), &launch.args].concat())
}
