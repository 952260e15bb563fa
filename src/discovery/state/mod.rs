//! All that a server's driver and its callers both touch. Its owner keeps it under one lock.

mod calls;
mod change;
mod connection;
mod status;

use std::{collections::VecDeque, sync::Arc, time::Instant};

use self::connection::ConnectionSlot;
pub use self::{
    calls::{CallNumber, Calls},
    status::{Status, Unavailable},
};
use super::{
    Agreement, Declared, List, Listing, Offer,
    policy::Policy,
    readiness::{Action, Input, Readiness, Trouble},
};
use crate::{
    config::ServerConfig,
    report::State,
    telemetry::SpanRef,
    upstream::{Connection, output::Output},
    wire::Object,
};

/// A readiness machine, and the connection and the lists that it speaks of.
pub struct ServerState {
    config: Arc<ServerConfig>,
    machine: Readiness,
    /// For the driver to carry out.
    actions: VecDeque<Action>,
    declared: Option<Declared>,
    connection: ConnectionSlot,
    calls: Calls,
    /// Kept while the server is down, so that calls to its tools can be told why.
    offer: Offer,
    /// For each list, whether clients may have the old one without knowing that it is being fetched.
    needs_announcing: [bool; 4],
    /// Lists that have changed, until [`take_change`](Self::take_change).
    news: Vec<List>,
    /// The span of the last attempt or failure.
    span: Option<SpanRef>,
    is_retired: bool,
    has_ended: bool,
}

/// An open connection, and what its two sides have said of themselves.
#[derive(Clone)]
pub struct Link {
    pub connection: Arc<Connection>,
    pub declared: Declared,
    pub agreement: Arc<Agreement>,
}

impl Link {
    /// The parameters that one of rollcall's own requests starts with.
    pub fn params(&self) -> Object {
        self.declared.params(self.agreement.revision)
    }
}

/// How an attempt ended.
pub struct Outcome {
    pub status: Status,
    transport: Option<&'static str>,
    warnings: Vec<String>,
}

impl ServerState {
    pub fn new(config: Arc<ServerConfig>, machine: Readiness) -> Self {
        Self {
            config,
            has_ended: machine.is_final(),
            machine,
            actions: VecDeque::new(),
            declared: None,
            connection: ConnectionSlot::default(),
            calls: Calls::default(),
            offer: Offer::default(),
            needs_announcing: [false; 4],
            news: Vec::new(),
            span: None,
            is_retired: false,
        }
    }

    pub fn config(&self) -> &Arc<ServerConfig> {
        &self.config
    }

    pub fn machine(&self) -> &Readiness {
        &self.machine
    }

    pub fn declared(&self) -> Option<&Declared> {
        self.declared.as_ref()
    }

    pub fn connection(&self) -> Option<&Arc<Connection>> {
        self.connection.get()
    }

    /// None if the machine has left the connection.
    pub fn link(&self) -> Option<Link> {
        Some(Link {
            connection: self.connection.get()?.clone(),
            declared: self.declared.clone()?,
            agreement: self.connection.agreement()?.clone(),
        })
    }

    pub fn offer(&self) -> &Offer {
        &self.offer
    }

    pub fn calls(&mut self) -> &mut Calls {
        &mut self.calls
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Feeds the machine. What callers must not see late is done here; the rest is the driver's.
    pub fn handle(&mut self, input: Input) {
        // Only an adopted outcome is open with no connection.
        let is_adopted = self.machine.takes_calls() && self.connection().is_none();
        let input = match input {
            Input::Demand | Input::Refresh if is_adopted => Input::Restart,
            other => other,
        };
        for action in self.machine.handle(input, Instant::now()) {
            match action {
                // While a server opens, clients are served what it offered before.
                Action::List(list) => self.needs_announcing[list as usize] = self.machine.stage().is_some(),
                Action::Opened => self.offer.agreement = self.connection.agreement().cloned(),
                Action::Close | Action::Drain => self.connection.empty(),
                _ => {}
            }
            self.actions.push_back(action);
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Notes what the client can do. A server that was told otherwise in its handshake gets a new one.
    pub fn declare(&mut self, declared: Declared) {
        let differs = self.declared.as_ref().is_some_and(|told| told.capabilities != declared.capabilities);
        self.declared = Some(declared);
        self.handle(Input::Declared);
        match self.connection().and_then(|connection| connection.revision()) {
            _ if !differs => {}
            // Each request carries the capabilities, but the lists may depend on them.
            Some(revision) if revision.is_stateless() => self.recheck_lists(),
            _ => self.handle(Input::Renegotiate),
        }
    }

    /// Serves the `stored` lists until the server's own come. With none, even a lazy server is started.
    pub fn recall(&mut self, stored: Option<Offer>) {
        if let Some(stored) = stored
            && self.connection.agreement().is_none()
            && self.machine.state() != State::Failed
        {
            self.offer = stored;
            self.offer.screen(&self.config);
            self.news.extend(List::ALL);
        }
        self.handle(Input::Released);
        if self.offer.agreement.is_none() {
            self.handle(Input::Start);
        }
    }

    pub fn connected(&mut self, connection: Arc<Connection>) {
        self.connection.fill(connection);
        self.handle(Input::Connected);
    }

    /// Takes in the handshake, and says whether clients have lost state since the one before.
    pub fn agreed(&mut self, agreement: Arc<Agreement>) -> bool {
        let offered = lists_of(&agreement);
        for list in List::ALL {
            if !offered.contains(&list) && !self.offer[list].entries.is_empty() {
                self.offer.replace(list, Listing::new(list, &[], false), &self.config);
                self.news.push(list);
            }
        }
        let has_lost_state = self.connection.agree(agreement);
        self.handle(Input::Agreed(offered));
        has_lost_state
    }

    /// Offers a list that has been fetched, and says whether it differs from the last.
    pub fn replace_listing(&mut self, list: List, listing: Listing) -> bool {
        let earlier = self.offer[list].clone();
        let differs = !self.offer.replace(list, listing, &self.config).is_empty();
        if differs && self.needs_announcing[list as usize] {
            self.news.push(list);
        }
        !Arc::ptr_eq(&earlier, &self.offer[list])
    }

    /// Has clients told if the fetch of `list` that is under way finds a difference.
    pub fn announce_when_listed(&mut self, list: List) {
        self.needs_announcing[list as usize] = true;
    }

    /// Fetches all lists again. Clients hear only of those that turn out to differ.
    pub fn recheck_lists(&mut self) {
        for list in List::ALL {
            self.handle(Input::Stale(list));
            self.handle(Input::Relist(list));
            self.announce_when_listed(list);
        }
    }

    /// Puts in force an entry that differs in its options or its place alone.
    pub fn reconfigure(&mut self, config: Arc<ServerConfig>, policy: Policy) {
        let old = std::mem::replace(&mut self.config, config);
        self.handle(Input::Reconfigured(policy));
        if old.options.prefix != self.config.options.prefix {
            self.news.extend([List::Tools, List::Prompts]);
        }
        if !self.offer.screen(&self.config).is_empty() {
            self.news.push(List::Tools);
        }
    }

    /// What has come of the attempt, for a server with an equal entry.
    pub fn outcome(&self, output: Option<&Output>) -> Outcome {
        Outcome {
            status: self.status(),
            transport: self.connection.transport(),
            warnings: self.warnings(output),
        }
    }

    /// Ends the attempt as another server's ended, with no connection. A call opens one after all.
    pub fn adopt(&mut self, Outcome { status, transport, warnings }: Outcome) {
        self.connection.remember(transport, warnings);
        let Some(agreement) = status.offer.agreement.clone().filter(|_| status.state != State::Failed) else {
            return;
        };
        self.handle(Input::Released);
        self.handle(Input::Connected);
        self.connection.agree(agreement.clone());
        self.handle(Input::Agreed(lists_of(&agreement)));
        self.handle(Input::Troubled(Trouble::Useless, status.failure));
        for list in lists_of(&agreement) {
            let definitions: Vec<_> = status.offer[list].definitions().cloned().collect();
            self.replace_listing(list, Listing::new(list, &definitions, false));
            self.handle(Input::Listed { list, ttl: None });
        }
    }

    /// Whether a call could be sent now.
    pub fn takes_calls(&self) -> bool {
        let is_usable =
            |open: &Arc<Connection>| open.fault().is_none() && open.seat().is_none_or(|it| it.is_admitted());
        self.machine.takes_calls() && self.connection().is_some_and(is_usable)
    }

    /// Counts a call in, if the server takes calls.
    pub fn begin_call(&mut self) -> Option<(CallNumber, Arc<Connection>, Arc<Agreement>)> {
        let connection = self.connection().filter(|_| self.takes_calls())?.clone();
        let agreement = self.connection.agreement()?.clone();
        if self.connection.mark_used() {
            // A lazy server that was opened for its lists alone is now wanted.
            self.handle(Input::Demand);
        }
        Some((self.calls.begin(), connection, agreement))
    }

    /// Notes the span that tells of the last attempt or failure.
    pub fn traced(&mut self, span: SpanRef) {
        self.span = Some(span);
    }

    /// Takes the place of a server that a reload has replaced.
    pub fn succeed(&mut self, predecessor: &Self) {
        self.connection.succeed(&predecessor.connection);
    }

    /// Notes that another server has taken this one's place.
    pub fn retire(&mut self) {
        self.is_retired = true;
    }

    /// Notes that the driver, and with it the process, is gone.
    pub fn end(&mut self) {
        self.handle(Input::Stop);
        self.has_ended = true;
    }
}

/// The lists to fetch. A server that declares none may have forgotten to, so it is asked for tools.
pub fn lists_of(agreement: &Agreement) -> Vec<List> {
    let declared: Vec<_> =
        List::ALL.into_iter().filter(|list| agreement.capabilities.has(list.capability())).collect();
    if declared.is_empty() { vec![List::Tools] } else { declared }
}
