//! Turns an observed fault into a failure: its cause, the evidence, and the next thing to do.
//!
//! A cause follows from facts: error numbers, exit statuses, a file's first bytes, TLS errors, statuses and
//! headers. For a launched server, `setup` then reasons from its entry and its output to a finding.

mod answer;
mod dial;
mod exit;
mod launch;
mod message;
mod misfit;
mod ntstatus;
mod origin;
mod setup;
mod silence;
#[cfg(test)]
mod tests;
mod useless;
mod watch;

use std::time::Duration;

use self::setup::Launched;
pub use self::{
    useless::{doubt, refusal},
    watch::watch,
};
use crate::{
    config::{Launch, Remote, ServerConfig, Target},
    report::{
        Cause, Evidence, Failure, Finding, Stage,
        redact::{clean, names_a_secret, shorten},
    },
    tasks::blocking,
    upstream::{Fault, dial::Dialer, output::Output},
};

/// How long [`investigate`] may ask a server's origin. It takes milliseconds unless something hangs.
const REMOTE_PATIENCE: Duration = Duration::from_millis(1500);
/// A look at this machine takes milliseconds, unless the machine is overloaded or a mount hangs.
const LOCAL_PATIENCE: Duration = Duration::from_secs(10);

/// The most characters in a message or a hint.
const LONGEST_LINE: usize = 300;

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

/// The failure that the facts at hand show. It does no I/O.
pub fn explain(fault: &Fault, scene: &Scene) -> Failure {
    complete(scene.quote(classify(fault, scene)), scene)
}

/// [`explain`], after a brief look at the machine and the process, or at the URL's own origin.
pub async fn investigate(fault: &Fault, scene: &Scene<'_>) -> Failure {
    let failure = classify(fault, scene);
    if failure.cause == Cause::AuthRejected
        && let Some(failure) = useless::with_placeholder(scene, &failure)
    {
        return complete(failure, scene);
    }
    let found = match scene.remote() {
        Some(remote) if scene.is_opening() => {
            tokio::time::timeout(REMOTE_PATIENCE, origin::ask(fault, &failure, remote, scene))
                .await
                .ok()
                .flatten()
        }
        Some(_) => None,
        None => {
            let (fault, failure, pid) = (fault.clone(), failure.clone(), scene.pid);
            scene
                .look(move |launched| {
                    launched.judge(inspect(&fault, &failure, launched, pid).unwrap_or(failure))
                })
                .await
        }
    };
    complete(found.unwrap_or_else(|| scene.quote(failure)), scene)
}

/// How long the server asked to be left alone.
pub fn retry_after(fault: &Fault) -> Option<Duration> {
    match fault {
        Fault::Status(answer) => answer::retry_after(&answer.headers),
        _ => None,
    }
}

fn classify(fault: &Fault, scene: &Scene) -> Failure {
    match fault {
        Fault::Launch(error) => launch::from_error(error, scene),
        Fault::Exited(status) => exit::from_status(*status, scene),
        Fault::Timeout { setting, limit } => silence::timeout(setting, *limit, scene),
        Fault::Unresponsive { limit } => silence::unresponsive(*limit, scene),
        Fault::Dial(error) => dial::from_error(error, scene),
        Fault::Closed(how) => dial::closed(how, scene),
        Fault::Hub(how) => scene
            .failure(Cause::ConnectionClosed, how)
            .with_hint("the server is started again; repeat the call if that is safe"),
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
            .with_hint(misfit::LINES_NOT_HEADERS),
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

/// A better cause than `failure`'s, if the command's file or the process shows one.
fn inspect(fault: &Fault, failure: &Failure, launched: Launched, pid: Option<u32>) -> Option<Failure> {
    match fault {
        Fault::Launch(error) => launch::inspect(error, failure, launched.launch),
        Fault::Exited(_) => launch::inspect_exit(failure, launched.launch),
        Fault::Timeout { .. } => silence::inspect(failure, pid?, launched.output),
        _ => None,
    }
}

/// Adds what every failure of this server carries: its output or address, its name and its place.
fn complete(failure: Failure, scene: &Scene) -> Failure {
    let failure = blame_absent_variables(failure, scene);
    let output = scene.output.of_process();
    let (stderr, stdout) = (output.stderr.lines.clone(), output.stdout.lines.clone());
    let mut evidence = Evidence { stderr, stdout, ..*failure.evidence.clone() };
    if let Some(Remote { url, .. }) = scene.remote() {
        evidence.url.get_or_insert_with(|| url.to_string());
        evidence.proxy = scene.dialer.proxy_for(url);
    }
    let hint = addressed(&failure.hint, scene.config);
    Failure { message: fitted(failure.message.clone(), LONGEST_LINE), ..failure }
        .with_hint(hint)
        .with_evidence(evidence)
}

/// `failure` for an equal entry in another client's file.
pub fn readdressed(failure: &Failure, from: &ServerConfig, to: &ServerConfig) -> Failure {
    let hint = failure.hint.strip_suffix(&place(from)).unwrap_or(&failure.hint);
    let hint = hint.replace(&format!(" {}`", shell_words::quote(&from.name)), " SERVER`");
    failure.clone().with_hint(addressed(&hint, to))
}

/// `hint` with the server's name in its commands, and the entry's file and line.
fn addressed(hint: &str, config: &ServerConfig) -> String {
    let hint = hint.replace(" SERVER`", &format!(" {}`", shell_words::quote(&config.name)));
    let place = place(config);
    fitted(hint, LONGEST_LINE - place.chars().count()) + &place
}

fn place(ServerConfig { origin, .. }: &ServerConfig) -> String {
    let shown = |_| format!(" ({})", fitted(clean(&origin.to_string()), LONGEST_LINE / 2));
    origin.place.as_ref().map(shown).unwrap_or_default()
}

/// `text` in at most `chars` characters. Long words, which are paths, lose their middle before the end is cut.
fn fitted(text: String, chars: usize) -> String {
    const ENDS: (usize, usize) = (12, 48);
    if text.chars().count() <= chars {
        return text;
    }
    let abridged = |word: &str| match word.chars().count().checked_sub(ENDS.0 + ENDS.1) {
        Some(excess @ 2..) => {
            word.chars().take(ENDS.0).chain(['…']).chain(word.chars().skip(ENDS.0 + excess)).collect()
        }
        _ => word.to_owned(),
    };
    shorten(text.split(' ').map(abridged).collect::<Vec<_>>().join(" "), chars - 1)
}

/// A variable that the entry names and that is not set is the likeliest reason for a failed start that shows
/// no other. Next comes a credential that was withheld.
fn blame_absent_variables(failure: Failure, scene: &Scene) -> Failure {
    use Cause::*;
    use Finding::*;
    let ServerConfig { unset_variables: unset, withheld, .. } = scene.config;
    let wants_a_value = matches!(
        failure.finding,
        Some(
            CredentialMissing
                | CredentialRejected
                | LoginRequired
                | VariableMissing
                | VariableInvalid
                | ArgumentUnexpanded
        )
    );
    let is_open_to_doubt =
        matches!(failure.cause, ProcessExited | RpcError | Timeout | ConnectionClosed | AuthRejected);
    if unset.is_empty()
        || !scene.is_opening()
        || !is_open_to_doubt
        || failure.finding.is_some() && !wants_a_value
    {
        let wants_a_login =
            matches!(failure.finding, Some(CredentialMissing | LoginRequired)) && failure.remedies.is_empty();
        if withheld.is_empty() || !wants_a_login {
            return failure;
        }
        let hint = format!(
            "if it reads one of {}, name that in its \"env\": they are withheld, since only other entries name them",
            withheld.join(", ")
        );
        return failure.with_hint(hint);
    }
    let (names, are) = (unset.join(", "), if unset.len() == 1 { "is" } else { "are" });
    let subject = if failure.message.starts_with("exited") { "the process " } else { "" };
    let message = format!("{names} {are} not set, and {subject}{}", failure.message);
    let finding =
        if unset.iter().any(|name| names_a_secret(name)) { CredentialMissing } else { VariableMissing };
    Failure { cause: VariableUnset, message, why: None, ..failure }.with_finding(finding).with_hint(format!(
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

    /// `failure`, with the line in which a launched server says why.
    fn quote(&self, failure: Failure) -> Failure {
        let Some(launch) = self.launch() else { return failure };
        Launched { config: self.config, launch, output: &self.output.of_process() }.quote(failure)
    }

    /// Runs `look`, which may block, on another thread. None if the server is not launched, no thread can be
    /// started or the time runs out; the failure then rests on the output alone.
    async fn look<T: Send + 'static>(&self, look: impl FnOnce(Launched) -> T + Send + 'static) -> Option<T> {
        let (config, launch, output) =
            (self.config.clone(), self.launch()?.clone(), self.output.of_process());
        let look = blocking(move || look(Launched { config: &config, launch: &launch, output: &output }));
        tokio::time::timeout(LOCAL_PATIENCE, look).await.ok()?.ok()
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
