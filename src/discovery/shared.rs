//! The state that a server's driver and its callers both touch, and who is told when it changes.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use super::{
    Agreement, Audience, Declared, List, Offer, Server,
    readiness::{Action, Input, Readiness},
};
use crate::{
    report::{Failure, Stage, State, api::Event},
    telemetry::{EventKind, SpanRef},
    upstream::Connection,
};

pub(super) struct Shared {
    pub machine: Readiness,
    /// For the driver to carry out.
    pub actions: VecDeque<Action>,
    /// Lists that clients are to hear of when the current [`Server::update`] ends.
    pub news: Vec<List>,
    pub declared: Option<Declared>,
    pub connection: Option<Arc<Connection>>,
    /// The connection's own. The offer takes it over once all lists are in.
    pub agreement: Option<Arc<Agreement>>,
    /// Kept while the server is down, so that calls to its tools can be told why.
    pub offer: Offer,
    /// The span of the failure.
    pub span: Option<SpanRef>,
    /// Those of the last process or session, which outlive it.
    pub warnings: Vec<String>,
    pub transport: Option<&'static str>,
    pub calls: usize,
    pub last_call: Instant,
    /// Whether a call has used the current connection.
    pub used: bool,
    /// A connection has ended that may have held state for a client, and nobody has been told.
    pub state_lost: bool,
    /// Lists that a client was served without waiting for their fetch.
    pub served_early: [bool; 4],
    pub is_retired: bool,
    pub ended: bool,
}

/// The part of a status whose change is an event.
#[derive(PartialEq)]
struct Standing {
    state: State,
    stage: Option<Stage>,
    failure: Option<*const Failure>,
}

impl Shared {
    pub fn new(machine: Readiness) -> Self {
        Self {
            ended: machine.is_final(),
            machine,
            actions: VecDeque::new(),
            news: Vec::new(),
            declared: None,
            connection: None,
            agreement: None,
            offer: Offer::default(),
            span: None,
            warnings: Vec::new(),
            transport: None,
            calls: 0,
            last_call: Instant::now(),
            used: false,
            state_lost: false,
            served_early: [false; 4],
            is_retired: false,
        }
    }

    /// Feeds the machine. What callers must not see late is done here; the rest is the driver's.
    pub fn handle(&mut self, input: Input) {
        let actions = self.machine.handle(input, Instant::now());
        if actions.contains(&Action::Opened) {
            self.offer.agreement = self.agreement.clone();
        }
        if actions.contains(&Action::Close) {
            self.state_lost = self.has_state_to_lose();
            self.connection = None;
            self.used = false;
        }
        self.actions.extend(actions);
    }

    pub fn has_state_to_lose(&self) -> bool {
        let holds_state = self.connection.as_ref().is_some_and(|connection| connection.holds_state());
        self.state_lost || (self.used && holds_state)
    }

    /// What the server has said of itself, if it has lists to serve and no failure to tell of.
    fn served_as(&self) -> Option<Arc<Agreement>> {
        let last = self.offer.agreement.as_ref().filter(|_| self.machine.failure().is_none())?;
        Some(self.agreement.as_ref().unwrap_or(last).clone())
    }

    fn standing(&self) -> Standing {
        let machine = &self.machine;
        Standing {
            state: machine.state(),
            stage: machine.stage(),
            failure: machine.failure().map(Arc::as_ptr),
        }
    }
}

impl Server {
    pub(super) fn tell(&self, input: Input) {
        self.update(|shared| shared.handle(input));
    }

    /// Makes a change, and tells all whom it concerns.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Shared) -> T) -> T {
        let mut shared = self.shared.lock();
        let (before, offer_before, served_before) =
            (shared.standing(), shared.offer.clone(), shared.served_as());
        let value = change(&mut shared);
        let (after, mut news) = (shared.standing(), std::mem::take(&mut shared.news));
        let failed_or_recovered = (before.state == State::Failed) != (after.state == State::Failed);
        if failed_or_recovered {
            news = List::ALL.to_vec();
        }
        news.retain(|&list| !shared.offer[list].entries.is_empty() || !offer_before[list].entries.is_empty());
        let offer_changed = !shared.offer.shares_lists_with(&offer_before);
        // A server that starts, rests or comes back with what it offered the last time makes no catalog outdated.
        let looks_the_same = !offer_changed && served_before.is_some() && served_before == shared.served_as();
        let is_past = shared.is_retired || shared.machine.is_stopped();
        drop(shared);

        if (before != after || offer_changed) && !is_past {
            if failed_or_recovered {
                self.context.telemetry.emit(Event::state_of(&self.report()));
            } else if before != after {
                self.emit_state();
            }
            if offer_changed || !news.is_empty() {
                self.emit_catalog();
            }
            if looks_the_same {
                self.context.changed.notify_waiters();
            } else {
                self.publish(&news);
            }
        }
        self.work.notify_one();
        self.changed.notify_waiters();
        value
    }

    /// Tells the observer, and those who wait on any server, that this one has changed.
    pub(super) fn publish(&self, news: &[List]) {
        if let Some(observer) = self.context.observer() {
            observer.changed(self, news);
        }
        self.context.changed.notify_waiters();
    }

    pub(super) fn emit_state(&self) {
        self.emit(|| Event::state_of(&self.report()));
    }

    fn emit_catalog(&self) {
        self.emit(|| {
            let report = self.report();
            Event { server: Some(report.name), tools: Some(report.tools), ..Event::of(EventKind::Catalog) }
        });
    }

    /// A client's own copy of a server has events only when it fails and recovers.
    fn emit(&self, event: impl FnOnce() -> Event) {
        if !matches!(self.audience, Audience::Copy { .. }) {
            self.context.telemetry.emit(event());
        }
    }
}
