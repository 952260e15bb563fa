//! The steps from connect to ready: each is started, and its outcome is taken in.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use futures_util::FutureExt;

use super::{Driver, Step, heartbeat::Heartbeat, hub, subscription_sync::SubscriptionSync, twins};
use crate::{
    config::Target,
    discovery::{
        Agreement, List, Mode, diagnose,
        handshake::Handshake,
        listing::{Fetch, Fetched},
        pacer::Turn,
        policy::Policy,
        readiness::Input,
        state::Outcome,
    },
    report::{Stage, State},
    upstream::Connection,
};

/// How long lists wait for the subscriptions that would tell of their change.
const SUBSCRIBE_FIRST: Duration = Duration::from_millis(200);

impl Driver {
    pub(super) fn policy(&self) -> Policy {
        self.state(|state| *state.machine().policy())
    }

    /// Connects: at once to a URL, and to a process when the machine has room for it to start.
    pub(super) fn wait_for_turn(&mut self) {
        if !self.policy().launched {
            return self.connect();
        }
        let server = self.server.clone();
        let may_adopt =
            server.config().origin.client.is_some() && self.state(|state| state.machine().attempts()) == 1;
        self.spawn(async move {
            if may_adopt && let Some(outcome) = twins::outcome_of_a_twin(server.clone()).await {
                return Step::Adopted(Box::new(outcome));
            }
            Step::Admitted(server.context.pacer.clone().turn().await)
        });
    }

    pub(super) fn adopted(&mut self, outcome: Outcome) {
        let failure = outcome.status.failure.clone().filter(|_| outcome.status.state == State::Failed);
        self.server.update(|state| state.adopt(outcome));
        if let Some(failure) = failure {
            self.diagnosed(Input::Failed { failure, retry_after: None });
        }
    }

    pub(super) fn admitted(&mut self, turn: Turn) {
        self.turn = Some(turn);
        self.server.tell(Input::Launching);
        self.connect();
    }

    fn connect(&mut self) {
        let server = self.server.clone();
        self.spawn(async move {
            match hub::connect(&server).await {
                Ok(connection) => Step::Connected(connection),
                Err(fault) => Step::Faulted(Stage::Connect, fault),
            }
        });
    }

    pub(super) fn connected(&mut self, connection: Arc<Connection>) {
        self.connection = Some((connection.clone(), Instant::now()));
        if let Some((turn, pid)) = self.turn.as_ref().zip(connection.pid()) {
            turn.launched(pid);
        }
        self.enter(Stage::Handshake);
        self.server.interests.mark_unsynced();
        self.server.explanation.forget();
        self.server.refused_calls.store(0, Ordering::Relaxed);
        self.server.update(|state| state.connected(connection.clone()));
        if let Some(seat) = connection.seat() {
            self.watch_seat(seat.clone());
        }
        self.spawn(async move { Step::Faulted(Stage::Ready, connection.closed().await) });
    }

    pub(super) fn handshake(&mut self) {
        let sides = self.state(|state| state.connection().cloned().zip(state.declared().cloned()));
        let Some((connection, declared)) = sides else { return };
        let config = self.server.config();
        let early_verdict = connection.pid().map(|pid| {
            let (server, config, is_final) = (self.server.clone(), config.clone(), !self.policy().persistent);
            async move {
                let failure =
                    Arc::new(diagnose::watch(&server.scene(&config, Stage::Handshake, Some(pid))).await);
                // A process that is left running may still answer, as after a sign-in.
                Step::Diagnosed(if is_final {
                    Input::Failed { failure, retry_after: None }
                } else {
                    Input::Overdue(failure)
                })
            }
        });
        self.early_verdict = early_verdict.map(|verdict| self.spawn(verdict));
        let follows_the_client = self.policy().launched || self.server.context.mode == Mode::Wrap;
        let handshake = Handshake {
            connection,
            probe_first: self.probe_first && !(declared.prefers_handshake && follows_the_client),
            declared,
            pinned: config.options.protocol,
            prefers_sse: matches!(&config.target, Ok(Target::Remote(remote)) if remote.prefers_sse),
        };
        self.spawn(async move {
            match handshake.run().await {
                Ok(agreement) => Step::Agreed(agreement),
                Err(fault) => Step::Faulted(Stage::Handshake, fault),
            }
        });
    }

    pub(super) fn agreed(&mut self, agreement: Arc<Agreement>) {
        if let Some(verdict) = self.early_verdict.take() {
            verdict.abort();
        }
        self.record(Stage::Handshake, None);
        let server = self.server.clone();
        let has_lost_state = server.update(|state| state.agreed(agreement));
        if has_lost_state && let Some(observer) = server.context.observer() {
            observer.lost_state(&server);
        }
        if self.policy().persistent
            && let Some(link) = self.state(|state| state.link())
        {
            self.spawn(SubscriptionSync { server, link }.run().map(|()| Step::Done));
        }
    }

    pub(super) fn fetch(&mut self, list: List) {
        let Some(link) = self.state(|state| state.link()) else { return };
        let (server, is_opening) = (self.server.clone(), self.attempt.is_some());
        if is_opening {
            self.enter(list.stage());
        }
        let subscribes_first = is_opening && self.policy().persistent;
        self.fetches[list as usize] = Some(self.spawn(async move {
            if let Some(seat) = link.connection.seat() {
                seat.admitted().await;
            }
            if subscribes_first {
                server.interests.synced(SUBSCRIBE_FIRST).await;
            }
            let settings = server.context.settings();
            match (Fetch { list, link: &link, limits: &settings.limits }).run().await {
                Ok(fetched) => Step::Listed(list, fetched),
                Err(fault) => Step::Faulted(list.stage(), fault),
            }
        }));
    }

    pub(super) fn listed(&mut self, list: List, Fetched { listing, ttl, cut_short }: Fetched) {
        let config = self.server.config();
        let failure =
            cut_short.map(|fault| diagnose::explain(&fault, &self.server.scene(&config, list.stage(), None)));
        self.record(list.stage(), failure.as_ref());
        let differs = self.server.update(|state| {
            let differs = state.replace_listing(list, listing);
            self.server.judge_offer(state);
            state.handle(match failure {
                Some(failure) => Input::ListFailed { list, failure: Arc::new(failure) },
                None => Input::Listed { list, ttl },
            });
            differs
        });
        if differs && self.attempt.is_none() {
            self.store(Some(self.server.status().offer));
        }
    }

    pub(super) fn opened(&mut self) {
        (self.turn, self.hub_losses) = (None, 0);
        let status = self.server.status();
        if let Some(attempt) = self.attempt.take() {
            let span = attempt.finish(status.failure.as_deref());
            self.state(|state| state.traced(span));
        }
        // A wrapper's server also counts as open while its tools are overdue.
        if !self.server.awaits_first(Stage::ToolsList) {
            self.store(Some(status.offer));
        }
        if self.policy().persistent
            && let Some(link) = self.state(|state| state.link())
        {
            let heartbeat = Heartbeat { server: self.server.clone(), link };
            self.spawn(heartbeat.run().map(|fault| Step::Faulted(Stage::Ready, fault)));
        }
    }
}
