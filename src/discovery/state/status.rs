//! Where a server stands: as a value, as a report, and as the reason that a call is refused.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::ServerState;
use crate::{
    config::ServerConfig,
    discovery::{List, Offer},
    report::{BYTES_PER_TOKEN, Cause, Failure, ServerReport, Stage, State, redact::clean},
    telemetry::SpanRef,
    upstream::output::Output,
};

/// A server at one moment.
#[derive(Clone, Debug)]
pub struct Status {
    /// Its entry.
    pub config: Arc<ServerConfig>,
    pub state: State,
    /// Why it is failed or degraded.
    pub failure: Option<Arc<Failure>>,
    /// The span of its last attempt or failure.
    pub span: Option<SpanRef>,
    /// It has failed after being up, and is expected back in a moment.
    pub is_restarting: bool,
    /// What it offers or, if it has failed, what it last did.
    pub offer: Offer,
    /// The offer comes from an earlier run, and the server has not yet shaken hands in this one.
    pub is_stored: bool,
    /// Stored lists are being looked for, which takes a moment and has a limit of its own.
    pub is_recalling: bool,
}

impl Status {
    /// Whether it has failed, and is not merely restarting.
    pub fn is_down(&self) -> bool {
        self.state == State::Failed && !self.is_restarting
    }
}

/// Why a server cannot take a call.
#[derive(Clone, Debug)]
pub struct Unavailable {
    pub failure: Arc<Failure>,
    /// The time to the next attempt, if one is due.
    pub retry_in: Option<Duration>,
    /// The discovery span that says why.
    pub span: Option<SpanRef>,
}

impl<F: Into<Arc<Failure>>> From<F> for Unavailable {
    fn from(failure: F) -> Self {
        Self { failure: failure.into(), retry_in: None, span: None }
    }
}

impl ServerState {
    pub fn status(&self) -> Status {
        let (machine, own) = (&self.machine, self.connection.agreement());
        let mut offer = self.offer.clone();
        offer.agreement = own.cloned().or(offer.agreement);
        Status {
            config: self.config.clone(),
            state: machine.state(),
            failure: machine.failure().cloned(),
            span: self.span,
            is_restarting: machine.is_restarting(),
            is_recalling: machine.is_recalling(),
            is_stored: own.is_none() && offer.agreement.is_some(),
            offer,
        }
    }

    /// Whether there is something to say of the server: its lists, be they stored, or its failure.
    pub fn is_settled(&self) -> bool {
        match self.machine.state() {
            State::Failed | State::Disabled => true,
            _ if self.declared.is_none() => self.machine.is_final(),
            State::Starting => self.offer.agreement.is_some(),
            _ => true,
        }
    }

    /// The server's line in a report. `output` is what its process wrote.
    pub fn report(&self, output: Option<&Output>) -> ServerReport {
        let Self { config, machine, offer, connection, .. } = self;
        let served =
            |amount: usize| if machine.is_down() { 0 } else { amount.try_into().unwrap_or(u32::MAX) };
        ServerReport {
            name: clean(&config.name),
            state: machine.state().to_string(),
            tools: served(offer[List::Tools].entries.len()),
            resources: served(offer[List::Resources].entries.len()),
            prompts: served(offer[List::Prompts].entries.len()),
            warnings: config
                .warnings
                .iter()
                .map(|warning| clean(warning))
                .chain(self.warnings(output))
                .chain(offer.warnings(config))
                .collect(),
            failure: machine.failure().map(|failure| failure.as_ref().into()),
            stage: machine.stage().map(|stage| stage.to_string()),
            protocol: offer.agreement.as_ref().map(|agreement| agreement.revision.to_string()),
            transport: connection.transport().map(String::from),
            elapsed_ms: machine.took().map(millis),
            retry_in_ms: self.retry_in().map(millis),
            attempts: machine.attempts(),
            tokens: served(offer[List::Tools].bytes / BYTES_PER_TOKEN),
            pid: connection.get().and_then(|connection| connection.pid()),
            hub_pid: connection.get().and_then(|connection| Some(connection.seat()?.hub)),
            last_failure: None,
            required: config.options.required,
            client: config.origin.client.clone(),
        }
    }

    /// Why no call can be sent. A call that waited for the last attempt is given that attempt's own failure.
    pub fn unavailable(&self, saw_the_attempt: bool) -> Unavailable {
        let retry_in = self.retry_in();
        let failure = match self.machine.failure() {
            Some(failure) if self.machine.is_backing_off() && !saw_the_attempt => {
                Arc::new(backing_off(failure, retry_in))
            }
            Some(failure) => failure.clone(),
            None if self.machine.state() == State::Disabled => Arc::new(
                Failure::new(Stage::Config, Cause::ConfigInvalid, "the server is switched off")
                    .with_hint(format!("enable it in the config ({})", self.config.origin)),
            ),
            None => Arc::new(
                Failure::new(
                    Stage::Ready,
                    Cause::ConnectionClosed,
                    "the server was stopped, by a reload or a shutdown",
                )
                .with_hint("list the tools again, then repeat the call"),
            ),
        };
        Unavailable { failure, retry_in, span: self.span }
    }

    /// The oddities of the process and its connection.
    pub(super) fn warnings(&self, output: Option<&Output>) -> Vec<String> {
        // A failure has the output in its evidence.
        let of_output = output.filter(|_| self.machine.state() != State::Failed).map(Output::warnings);
        [of_output.unwrap_or_default(), self.connection.warnings()].concat()
    }

    fn retry_in(&self) -> Option<Duration> {
        self.machine.next_attempt().map(|next| next.saturating_duration_since(Instant::now()))
    }
}

fn backing_off(began: &Failure, retry_in: Option<Duration>) -> Failure {
    let message = format!(
        "the next attempt is in {:.1} s; the last failed at {began}",
        retry_in.unwrap_or_default().as_secs_f64()
    );
    Failure { stage: Stage::Backoff, cause: Cause::BackingOff, message, ..began.clone() }
}

fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}
