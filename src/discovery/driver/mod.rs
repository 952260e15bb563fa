//! The task that carries out a readiness machine's actions and tells it what came of them.
//!
//! This file has the loop; `opening` has the steps from connect to ready, and `faults` what follows
//! when one fails.

mod faults;
mod opening;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt, StreamExt,
    future::{AbortHandle, Abortable, BoxFuture},
    stream::FuturesUnordered,
};
use tokio::time::sleep_until;

use super::{
    Agreement, Declared, List, Offer, Server, cache,
    listing::Fetched,
    readiness::{Action, Input},
};
use crate::{
    report::{Stage, State},
    tasks::if_any,
    telemetry::{Attempt, Transport},
    upstream::{Connection, Fault},
    wire::{Message, Method, Object},
};

/// How long a healthy process has to exit by itself once its stdin is closed.
const EXIT_GRACE: Duration = Duration::from_secs(1);

/// What a piece of work came to.
enum Step {
    Connected(Arc<Connection>),
    Agreed(Agreement),
    Listed(List, Fetched),
    Faulted(Stage, Fault),
    Diagnosed(Input),
    Done,
}

pub(super) struct Driver {
    server: Arc<Server>,
    /// The connection, and since when it stands.
    connection: Option<(Arc<Connection>, Instant)>,
    /// All work on the current connection, which ends with it.
    steps: FuturesUnordered<Abortable<BoxFuture<'static, Step>>>,
    fetches: [Option<AbortHandle>; 4],
    /// The span of the attempt under way.
    attempt: Option<Attempt>,
    /// Old processes on their way out. A new one waits for them, since they may hold a port or a lock.
    closing: FuturesUnordered<BoxFuture<'static, ()>>,
    wants_to_connect: bool,
    probe_first: bool,
    /// Writes to the cache, which outlast the connection.
    storing: FuturesUnordered<BoxFuture<'static, ()>>,
}

/// What work on the current connection needs.
struct Link {
    server: Arc<Server>,
    connection: Arc<Connection>,
    declared: Declared,
}

impl Driver {
    pub fn new(server: Arc<Server>, predecessor: Option<Arc<Server>>) -> Self {
        let closing = FuturesUnordered::new();
        if let Some(old) = predecessor.filter(|old| old.calls() == 0) {
            closing.push(async move { old.ended().await }.boxed());
        }
        Self {
            server,
            connection: None,
            steps: FuturesUnordered::new(),
            fetches: Default::default(),
            attempt: None,
            closing,
            wants_to_connect: false,
            probe_first: true,
            storing: FuturesUnordered::new(),
        }
    }

    pub async fn run(mut self) {
        let server = self.server.clone();
        loop {
            while let Some(action) = self.next_action() {
                self.act(action);
            }
            if self.closing.is_empty() && std::mem::take(&mut self.wants_to_connect) {
                self.connect();
            }
            let (is_final, deadline) = {
                let machine = &server.shared.lock().machine;
                (machine.is_final(), machine.next_deadline())
            };
            if is_final && self.closing.is_empty() {
                break;
            }
            let connection = self.connection().cloned();
            tokio::select! {
                // Actions come first, so that no step reports on a connection that the machine has left.
                biased;
                () = server.work.notified() => {}
                Some(step) = self.steps.next() => self.take(step.unwrap_or(Step::Done)),
                Some(()) = self.closing.next() => {}
                Some(()) = self.storing.next() => {}
                () = if_any(deadline.map(|deadline| sleep_until(deadline.into()))) => server.tell(Input::Tick),
                // Last, so that a flood of these starves nothing.
                Some(message) = if_any(connection.as_deref().map(Connection::unsolicited)) => self.hear(message),
            }
            tokio::task::consume_budget().await;
        }
        while self.storing.next().await.is_some() {}
    }

    fn next_action(&self) -> Option<Action> {
        self.server.shared.lock().actions.pop_front()
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Connect => {
                self.enter(Stage::Connect);
                self.wants_to_connect = true;
            }
            Action::Handshake => self.handshake(),
            Action::List(list) => self.fetch(list),
            Action::Expire { stage, limit } => self.fault(stage, faults::timeout(stage, limit)),
            Action::Investigate { limit } => self.investigate(limit),
            Action::Opened => self.opened(),
            Action::Close => self.close(),
            Action::BackOff => self.enter(Stage::Backoff),
            Action::Announce => self.server.announce_stale(),
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Connected(connection) => self.connected(connection),
            Step::Agreed(agreement) => self.agreed(Arc::new(agreement)),
            Step::Listed(list, fetched) => self.listed(list, fetched),
            Step::Faulted(stage, fault) => self.fault(stage, fault),
            Step::Diagnosed(input) => self.diagnosed(input),
            Step::Done => {}
        }
    }

    fn spawn(&mut self, work: impl Future<Output = Step> + Send + 'static) -> AbortHandle {
        let (handle, registration) = AbortHandle::new_pair();
        self.steps.push(Abortable::new(work.boxed(), registration));
        handle
    }

    fn store(&mut self, offer: Option<Offer>) {
        self.storing.push(cache::keep(self.server.clone(), offer).boxed());
    }

    fn stop_work(&mut self) {
        self.steps.clear();
        self.wants_to_connect = false;
    }

    /// Begins a stage in the trace, and the attempt if this is its first.
    fn enter(&mut self, stage: Stage) {
        let begin = || self.server.context.discovery.attempt(self.server.name());
        self.attempt.get_or_insert_with(begin).enter(stage);
    }

    fn connection(&self) -> Option<&Arc<Connection>> {
        self.connection.as_ref().map(|(connection, _)| connection)
    }

    /// None if the machine has left the connection meanwhile.
    fn link(&self) -> Option<Link> {
        let shared = self.server.shared.lock();
        let (connection, declared) = (shared.connection.clone()?, shared.declared.clone()?);
        Some(Link { server: self.server.clone(), connection, declared })
    }

    fn close(&mut self) {
        self.stop_work();
        let Some((connection, since)) = self.connection.take() else { return };
        let (server, status) = (&self.server, self.server.status());
        server.shared.lock().warnings = connection.warnings();
        let is_launched = connection.pid().is_some();
        let mut grace = Duration::ZERO;
        if let Some(revision) = connection.revision() {
            server.context.telemetry.upstream_session_ended(
                server.name(),
                if is_launched { Transport::Stdio } else { Transport::Http },
                revision.as_str(),
                since.elapsed(),
                status.failure.map(|failure| failure.cause),
            );
            if status.state != State::Failed || !is_launched {
                grace = EXIT_GRACE;
            }
        }
        self.closing.push(async move { connection.close(grace).await }.boxed());
    }

    /// Handles a message that belongs to no request.
    fn hear(&self, message: Message) {
        let Some(connection) = self.connection() else { return };
        match &message {
            Message::Request(request) if request.method == Method::Ping => {
                connection.respond(&request.id, &Ok(Object::default()));
            }
            Message::Notification(notice) if List::changed_by(&notice.method).next().is_some() => {
                self.server.go_stale(&List::changed_by(&notice.method).collect::<Vec<_>>());
            }
            _ => {
                if let Some(observer) = self.server.context.observer() {
                    observer.spoke(&self.server, connection, message);
                }
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let mut shared = self.server.shared.lock();
        // After an abort or a panic, calls must not wait for a connection that nobody will make.
        shared.handle(Input::Stop);
        shared.connection = None;
        shared.ended = true;
        drop(shared);
        self.server.changed.notify_waiters();
    }
}
