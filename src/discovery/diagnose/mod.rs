//! Turns an observed fault into a failure: its cause, the evidence, and the next thing to do.
//!
//! A cause follows from facts: error numbers, exit statuses, a file's first bytes, TLS errors,
//! statuses and headers. What a server says in words sharpens the hint, and decides only where
//! nothing else can, as with a prompt.

mod answer;
mod command;
mod dial;
mod exit;
mod launch;
mod message;
mod origin;
mod said;
mod silence;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::said::Said;
use crate::{
    config::{Launch, Remote, ServerConfig, Target},
    report::{Cause, Evidence, Failure, Stage},
    upstream::{Fault, dial::Dialer, output::Output},
};

/// How long [`investigate`] may ask a server's origin. It takes milliseconds unless something hangs.
const REMOTE_PATIENCE: Duration = Duration::from_millis(1500);
/// A look at this machine takes milliseconds, unless the machine is overloaded or a mount hangs.
const LOCAL_PATIENCE: Duration = Duration::from_secs(5);

/// The circumstances of a fault.
#[derive(Clone, Copy, Debug)]
pub struct Scene<'a> {
    /// The server's entry.
    pub config: &'a ServerConfig,
    /// The stage under way.
    pub stage: Stage,
    /// What its process wrote.
    pub output: &'a Output,
    /// Its process, if that is still alive.
    pub pid: Option<u32>,
    /// For asking the server's own origin.
    pub dialer: &'a Dialer,
}

/// The failure that the facts at hand show.
pub fn explain(fault: &Fault, scene: &Scene) -> Failure {
    let said = Said::by(scene.output);
    complete(classify(fault, scene, &said), scene, said)
}

/// [`explain`], after a brief look at the command's file, the process, or the URL's own origin.
pub async fn investigate(fault: &Fault, scene: &Scene<'_>) -> Failure {
    let said = Said::by(scene.output);
    let failure = classify(fault, scene, &said);
    let patience = if scene.remote().is_some() { REMOTE_PATIENCE } else { LOCAL_PATIENCE };
    let found = tokio::time::timeout(patience, look(fault, &failure, scene, &said)).await;
    complete(found.ok().flatten().unwrap_or(failure), scene, said)
}

/// Resolves once a process that is still starting has shown that it will not answer.
pub async fn watch(scene: &Scene<'_>) -> Failure {
    loop {
        let write = scene.output.next_write();
        let said = Said::by(scene.output);
        if said.lines().any(|line| line.contains("{jsonrpc:")) {
            return complete(scene.failure(Cause::NotMcp, "a shell reads the requests"), scene, said);
        }
        write.await;
    }
}

/// Why a server that has opened is of no use, if that shows. It does no I/O.
pub fn doubt(scene: &Scene, offers_nothing: bool) -> Option<Failure> {
    let failure = || scene.failure(Cause::NothingOffered, "the server offers no tools");
    offers_nothing.then(|| complete(failure(), scene, Said::by(scene.output)))
}

/// The failure of a server that answers a call with the error `text`, if that refuses its login.
pub fn refusal(text: &str, scene: &Scene) -> Option<Failure> {
    let failure = || scene.failure(Cause::AuthRejected, "calls are refused for the server's login");
    mentions(text, &["unauthorized"]).then(|| complete(failure(), scene, Said::by(scene.output)))
}

/// How long the server asked to be left alone.
pub fn retry_after(fault: &Fault) -> Option<Duration> {
    match fault {
        Fault::Status(answer) => answer::retry_after(&answer.headers),
        _ => None,
    }
}

fn classify(fault: &Fault, scene: &Scene, said: &Said) -> Failure {
    match fault {
        Fault::Launch(error) => launch::from_error(error, scene),
        Fault::Exited(status) => exit::from_status(*status, scene, said),
        Fault::Timeout { setting, limit } => silence::timeout(setting, *limit, scene, said),
        Fault::Unresponsive { limit } => silence::unresponsive(*limit, scene),
        Fault::Dial(error) => dial::from_error(error, scene),
        Fault::Closed(how) => dial::closed(how, scene),
        Fault::NotHttp(why) => {
            scene.failure(Cause::NotMcp, format!("the port answers in another protocol than HTTP: {why}"))
        }
        Fault::Status(answer) => answer::status(answer, scene),
        Fault::SessionLost(answer) => answer::session_lost(answer, scene),
        Fault::NotMcp(answer) => answer::not_mcp(answer, scene),
        Fault::Redirect(answer) => answer::redirect(answer, scene),
        Fault::Login(why) => answer::login(why, scene),
        Fault::HeaderFraming => scene
            .failure(Cause::WrongFraming, "the process frames its messages with Content-Length headers")
            .with_hint(said::LINES_NOT_HEADERS),
        Fault::Rpc { method, code, message, data } => {
            message::rpc(method, *code, message, data.as_deref(), scene)
        }
        Fault::Invalid { reason, excerpt } => message::invalid(reason, excerpt, scene),
        Fault::Version { offered } => message::version(offered, scene),
        Fault::TooLarge { limit } => message::too_large(*limit, scene),
        Fault::CursorRepeats { cursor } => message::cursor_repeats(cursor, scene),
        Fault::Limit { setting, limit } => message::limit(setting, *limit, scene),
    }
}

/// A better failure than `failure`, if looking around finds one.
async fn look(fault: &Fault, failure: &Failure, scene: &Scene<'_>, said: &Said) -> Option<Failure> {
    let launch = match scene.config.target.as_ref().ok()? {
        Target::Remote(remote) if scene.is_opening() => {
            return origin::ask(fault, failure, remote, scene).await;
        }
        Target::Remote(_) => return None,
        Target::Process(launch) => launch.clone(),
    };
    let (fault, failure, said, pid) = (fault.clone(), failure.clone(), said.clone(), scene.pid);
    let look = move || match fault {
        Fault::Launch(error) => launch::inspect(&error, failure, &launch),
        Fault::Exited(_) => exit::inspect(failure, &launch, &said),
        Fault::Timeout { .. } => silence::inspect(failure, pid?, &said),
        _ => None,
    };
    crate::tasks::blocking(look).await.ok()?
}

/// Adds what every failure of this server carries: its output or address, its name and its place.
fn complete(failure: Failure, scene: &Scene, said: Said) -> Failure {
    let failure = blame_unset_variables(failure, scene, &said);
    let mut evidence =
        Evidence { stderr: said.stderr.lines, stdout: said.stdout.lines, ..*failure.evidence.clone() };
    if let Some(Remote { url, .. }) = scene.remote() {
        evidence.url.get_or_insert_with(|| url.to_string());
        evidence.proxy = scene.dialer.proxy_for(url);
    }
    let name = shell_words::quote(&scene.config.name);
    let mut hint = failure.hint.replace(" SERVER`", &format!(" {name}`"));
    if scene.config.origin.place.is_some() {
        hint += &format!(" ({})", scene.config.origin);
    }
    failure.with_hint(hint).with_evidence(evidence)
}

/// An unset variable is the likeliest reason for a failed start that shows no other.
fn blame_unset_variables(failure: Failure, scene: &Scene, said: &Said) -> Failure {
    let unset = &scene.config.unset_variables;
    let is_open_to_doubt = matches!(
        failure.cause,
        Cause::ProcessExited
            | Cause::RpcError
            | Cause::Timeout
            | Cause::ConnectionClosed
            | Cause::AuthRejected
    );
    if unset.is_empty() || !scene.is_opening() || !is_open_to_doubt || said.known_trouble().is_some() {
        return failure;
    }
    let (names, are) = (unset.join(", "), if unset.len() == 1 { "is" } else { "are" });
    recast(&failure, Cause::VariableUnset, format!("{names} {are} not set, and {}", failure.message))
        .with_hint(format!(
            "set {names} where the client is started, or write the value in this server's entry"
        ))
}

/// `failure`'s stage and evidence under another cause.
fn recast(failure: &Failure, cause: Cause, message: impl AsRef<str>) -> Failure {
    Failure { evidence: failure.evidence.clone(), ..Failure::new(failure.stage, cause, message) }
}

/// Whether `text` has one of `phrases`, which are in lowercase, in any case.
fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

impl Scene<'_> {
    fn failure(&self, cause: Cause, message: impl AsRef<str>) -> Failure {
        Failure::new(self.stage, cause, message)
    }

    /// The server has not yet shown that it speaks MCP.
    fn is_opening(&self) -> bool {
        self.stage <= Stage::Handshake
    }

    fn launch(&self) -> Option<&Launch> {
        match &self.config.target {
            Ok(Target::Process(launch)) => Some(launch),
            _ => None,
        }
    }

    fn remote(&self) -> Option<&Remote> {
        match &self.config.target {
            Ok(Target::Remote(remote)) => Some(remote),
            _ => None,
        }
    }
}
