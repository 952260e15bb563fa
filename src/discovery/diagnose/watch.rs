//! A verdict on a process that is still starting, as soon as it has shown that it will not answer.

use std::time::Duration;

use tokio::time::sleep;

use super::{Scene, complete, mentions, misfit, setup::Launched, silence};
use crate::{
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
    let silent = scene.failure(Cause::Timeout, "no answer comes");
    loop {
        let next_write = scene.output.next_write();
        let output = scene.output.of_process();
        let launched = Launched { config: scene.config, launch, output: &output };
        // A server that was asked for HTTP may begin to listen without a word.
        let may_listen = launched.asks_for_http(&silent);
        if may_listen || suspect(&silent, launched).is_some() {
            // A process that is at work may yet answer.
            if !misfit::is_a_shell(&output) && !idles(pid).await {
                continue;
            }
            let silent = silent.clone();
            if let Some(failure) = scene.look(move |launched| confirm(&silent, launched, pid)).await.flatten()
            {
                return complete(failure, scene);
            }
        }
        if !may_listen {
            next_write.await;
        }
        sleep(BETWEEN_READS).await;
    }
}

/// The failure that the output suggests, which is `silent` itself if it takes a closer look to say more.
fn suspect(silent: &Failure, launched: Launched) -> Option<Failure> {
    let output = launched.output;
    let is_suspicious =
        misfit::serving_port(output).is_some() || ends_in_an_error(output) || launched.runs_nothing();
    misfit::find(silent, output)
        .or_else(|| misfit::sign_in(silent, output))
        .or_else(|| is_suspicious.then(|| silent.clone()))
}

/// The verdict on a process that idles, if it is beyond doubt. It blocks.
fn confirm(silent: &Failure, launched: Launched, pid: u32) -> Option<Failure> {
    let has_read = system::has_read_its_input(pid);
    let announced = misfit::serving_port(launched.output);
    let port = match system::listening_ports(pid) {
        _ if launched.is_container() => announced,
        _ if has_read == Some(true) => None,
        Some(ports) if announced.is_none() && launched.asks_for_http(silent) => ports.first().copied(),
        Some(ports) => announced.filter(|port| ports.contains(port)),
        None => announced,
    };
    let suspected = suspect(silent, launched);
    let failure = match port {
        Some(port) if suspected.as_ref().is_none_or(|suspected| suspected.cause == Cause::Timeout) => {
            silence::listens(silent, port)
        }
        _ => suspected?,
    };
    let failure = launched.judge(failure);
    let has_given_up = has_read == Some(true)
        && ends_in_an_error(launched.output)
        && failure.finding.is_some_and(is_lasting);
    (failure.cause != Cause::Timeout || has_given_up || launched.runs_nothing()).then_some(failure)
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
