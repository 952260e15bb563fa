//! What follows a fault: how much it costs, its diagnosis, and its place in the trace.

use std::{sync::Arc, time::Duration};

use super::{Driver, Step};
use crate::{
    discovery::{List, diagnose, readiness::Input},
    report::{Failure, Stage},
    upstream::Fault,
};

/// The fault of a `stage` that has taken `limit`.
pub(super) fn timeout(stage: Stage, limit: Duration) -> Fault {
    Fault::Timeout {
        setting: if stage <= Stage::Handshake { "connectTimeout" } else { "listTimeout" },
        limit,
    }
}

impl Driver {
    /// Decides how much `fault` costs: one list, a relaunch, a new handshake, or the attempt.
    pub(super) fn fault(&mut self, stage: Stage, fault: Fault) {
        let ended = self.connection().and_then(|connection| connection.fault());
        let opening = self.stage();
        let connection_is_sound = ended.is_none() && !fault.spares_open_requests();
        if let Some(list) = List::ALL.into_iter().find(|list| list.stage() == stage)
            && connection_is_sound
            && (list != List::Tools || opening.is_none())
        {
            if let Some(fetch) = self.fetches[list as usize].take() {
                fetch.abort();
            }
            return self.diagnose(stage, fault, move |failure| Input::ListFailed { list, failure });
        }

        let (stage, fault) = (opening.unwrap_or(Stage::Ready), ended.unwrap_or(fault));
        if stage == Stage::Handshake && self.give_up_probing() && matches!(fault, Fault::Exited(_)) {
            return self.server.tell(Input::Relaunch);
        }
        if self.rejoins_after(stage, &fault) {
            return;
        }
        self.end_if_hung(stage, &fault);
        // Calls fail now; the diagnosis may take a moment more.
        if let Some(connection) = self.connection() {
            connection.fail(fault.clone());
        }
        let handshake_mends_it = matches!(fault, Fault::SessionLost(_) | Fault::Version { .. });
        if handshake_mends_it && opening.is_none() && self.policy().persistent {
            self.record(stage, Some(&self.server.explain(&fault)));
            return self.server.tell(Input::Restart);
        }
        self.stop_work();
        let retry_after = diagnose::retry_after(&fault);
        self.diagnose(stage, fault, move |failure| Input::Failed { failure, retry_after });
    }

    /// Finds out why a stage is late, and leaves it running.
    pub(super) fn investigate(&mut self, stage: Stage, limit: Duration) {
        self.diagnose(stage, timeout(stage, limit), Input::Overdue);
    }

    pub(super) fn diagnosed(&mut self, input: Input) {
        match &input {
            Input::ListFailed { failure, .. } => self.record(failure.stage, Some(failure)),
            Input::Overdue(failure) if self.stage() == Some(failure.stage) => {
                self.turn = None;
                self.incident(failure);
            }
            Input::Failed { failure, .. } => match self.attempt.take() {
                Some(attempt) => {
                    let span = attempt.finish(Some(failure));
                    self.state(|state| state.traced(span));
                    self.store(None);
                }
                None => self.incident(failure),
            },
            _ => {}
        }
        self.server.tell(input);
    }

    /// Puts the end of a stage into the trace.
    pub(super) fn record(&mut self, stage: Stage, failure: Option<&Failure>) {
        match (&mut self.attempt, failure) {
            (Some(attempt), _) => attempt.leave(stage, failure),
            (None, Some(failure)) => self.incident(failure),
            (None, None) => {}
        }
    }

    /// Whether a launched process was sent the era probe first. Later launches will not be.
    fn give_up_probing(&mut self) -> bool {
        let has_probed = self.state(|state| {
            let machine = state.machine();
            machine.policy().launched && !machine.is_held() && state.config().options.protocol.is_none()
        });
        has_probed && std::mem::take(&mut self.probe_first)
    }

    /// The stage of the attempt under way.
    fn stage(&self) -> Option<Stage> {
        self.state(|state| state.machine().stage())
    }

    fn diagnose(
        &mut self,
        stage: Stage,
        fault: Fault,
        verdict: impl FnOnce(Arc<Failure>) -> Input + Send + 'static,
    ) {
        let has_exited = matches!(fault, Fault::Exited(_));
        let pid = self.connection().filter(|_| !has_exited).and_then(|connection| connection.pid());
        let server = self.server.clone();
        self.spawn(async move {
            let failure = diagnose::investigate(&fault, &server.scene(&server.config(), stage, pid)).await;
            Step::Diagnosed(verdict(Arc::new(failure)))
        });
    }

    /// Traces a failure that ends no attempt.
    fn incident(&self, failure: &Failure) {
        let span = self.server.context.discovery.incident(self.server.name(), failure);
        self.state(|state| state.traced(span));
    }
}
