//! Where a server stands, as a value and as a report.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{List, Offer, Server};
use crate::report::{Failure, ServerReport, State, redact::clean};

/// JSON that is mostly English takes about a token for every four bytes.
const BYTES_PER_TOKEN: usize = 4;

/// A server at one moment.
#[derive(Clone, Debug)]
pub struct Status {
    pub state: State,
    /// Why it is failed or degraded.
    pub failure: Option<Arc<Failure>>,
    /// What it offers or, if it has failed, what it last did.
    pub offer: Offer,
}

impl Server {
    /// The server at this moment.
    pub fn status(&self) -> Status {
        let shared = self.shared.lock();
        let mut offer = shared.offer.clone();
        offer.agreement = shared.agreement.clone().or(offer.agreement);
        Status { state: shared.machine.state(), failure: shared.machine.failure().cloned(), offer }
    }

    /// The server's state at this moment.
    pub fn state(&self) -> State {
        self.shared.lock().machine.state()
    }

    /// How long the server lets `list` be kept.
    pub fn time_to_live(&self, list: List, now: Instant) -> Duration {
        let shared = self.shared.lock();
        let is_offered = shared
            .offer
            .agreement
            .as_ref()
            .is_none_or(|agreement| agreement.capabilities.has(list.capability()));
        match shared.machine.expires(list) {
            _ if shared.machine.state() == State::Disabled => Duration::MAX,
            Some(expires) => expires.saturating_duration_since(now),
            None if is_offered => Duration::ZERO,
            None => Duration::MAX,
        }
    }

    /// The server's line in a report.
    pub fn report(&self) -> ServerReport {
        let shared = self.shared.lock();
        let (machine, offer) = (&shared.machine, &shared.offer);
        let served = |amount: usize| {
            if machine.state() == State::Failed { 0 } else { amount.try_into().unwrap_or(u32::MAX) }
        };

        let of_connection = shared
            .connection
            .as_ref()
            .map_or_else(|| shared.warnings.clone(), |connection| connection.warnings());
        let of_output = self
            .output()
            .filter(|_| machine.state() != State::Failed)
            .map(|output| output.warnings())
            .unwrap_or_default();
        let of_lists = List::ALL.into_iter().flat_map(|list| offer[list].warnings.iter().cloned());
        ServerReport {
            name: clean(self.name()),
            state: machine.state().to_string(),
            tools: served(offer[List::Tools].entries.len()),
            resources: served(offer[List::Resources].entries.len()),
            prompts: served(offer[List::Prompts].entries.len()),
            warnings: self
                .config
                .warnings
                .iter()
                .map(|warning| clean(warning))
                .chain(of_output)
                .chain(of_connection)
                .chain(of_lists)
                .collect(),
            failure: machine.failure().map(|failure| failure.as_ref().into()),
            stage: machine.stage().map(|stage| stage.to_string()),
            protocol: offer.agreement.as_ref().map(|agreement| agreement.revision.to_string()),
            transport: shared.transport.map(String::from),
            elapsed_ms: machine.took().map(millis),
            retry_in_ms: machine
                .next_attempt()
                .map(|next| millis(next.saturating_duration_since(Instant::now()))),
            attempts: machine.attempts(),
            tokens: served(offer[List::Tools].bytes / BYTES_PER_TOKEN),
            pid: shared.connection.as_ref().and_then(|connection| connection.pid()),
            required: self.config.options.required,
            client: self.config.origin.client.clone(),
        }
    }
}

fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}
