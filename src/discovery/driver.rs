//! The task that carries out a readiness machine's actions and tells it what came of them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt, StreamExt,
    future::{AbortHandle, Abortable, BoxFuture},
    stream::FuturesUnordered,
};
use tokio::{task::JoinHandle, time::sleep_until};

use super::{
    Agreement, Declared, List, Offer, Server,
    cache::Cache,
    diagnose,
    handshake::Handshake,
    heartbeat,
    interests::Teller,
    listing::{Fetch, Fetched},
    readiness::{Action, Input},
};
use crate::{
    config::Target,
    report::{Failure, Stage, State},
    tasks::if_any,
    telemetry::{Attempt, Transport},
    upstream::{Connection, Fault},
    wire::{Message, Method, Object},
};

/// How long a healthy process has to exit by itself once its stdin is closed.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// How long lists wait for the subscriptions that would tell of their change.
const SUBSCRIBE_FIRST: Duration = Duration::from_millis(200);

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
    storing: Option<JoinHandle<()>>,
}

impl Driver {
    pub fn new(server: Arc<Server>, predecessor: Option<Arc<Server>>) -> Self {
        let gone = predecessor
            .filter(|old| old.shared.lock().calls == 0)
            .map(|old| async move { old.ended().await }.boxed());
        Self {
            server,
            connection: None,
            steps: FuturesUnordered::new(),
            fetches: Default::default(),
            attempt: None,
            closing: gone.into_iter().collect(),
            wants_to_connect: false,
            probe_first: true,
            storing: None,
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
            let connection = self.connection.as_ref().map(|(connection, _)| connection.clone());
            tokio::select! {
                // Actions come first, so that no step reports on a connection that the machine has left.
                biased;
                () = server.work.notified() => {}
                Some(message) = if_any(connection.as_deref().map(Connection::unsolicited)) => self.hear(message),
                Some(step) = self.steps.next() => self.take(step.unwrap_or(Step::Done)),
                Some(()) = self.closing.next() => {}
                () = if_any(deadline.map(|deadline| sleep_until(deadline.into()))) => server.tell(Input::Tick),
            }
            tokio::task::consume_budget().await;
        }
        if let Some(storing) = self.storing.take() {
            drop(storing.await);
        }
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
            Action::Expire { stage, limit } => {
                let setting = if stage <= Stage::Handshake { "connectTimeout" } else { "listTimeout" };
                self.fault(stage, Fault::Timeout { setting, limit });
            }
            Action::Investigate { limit } => {
                self.diagnose(
                    Stage::Handshake,
                    Fault::Timeout { setting: "connectTimeout", limit },
                    |failure, _| Input::Overdue(failure),
                );
            }
            Action::Opened => self.opened(),
            Action::Close => self.close(),
            Action::BackOff => self.enter(Stage::Backoff),
            Action::Announce => self.server.announce_stale(&List::ALL),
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

    fn enter(&mut self, stage: Stage) {
        self.attempt
            .get_or_insert_with(|| self.server.context.discovery.attempt(self.server.name()))
            .enter(stage);
    }

    /// What a step on the current connection needs. None if the machine has left it meanwhile.
    fn parts(&self) -> Option<(Arc<Server>, Arc<Connection>, Declared)> {
        let shared = self.server.shared.lock();
        Some((self.server.clone(), shared.connection.clone()?, shared.declared.clone()?))
    }

    fn connect(&mut self) {
        let server = self.server.clone();
        self.spawn(async move {
            let upstream = server.upstream.as_ref().expect("a server without one has no driver");
            upstream
                .connect()
                .await
                .map_or_else(|fault| Step::Faulted(Stage::Connect, fault), Step::Connected)
        });
    }

    fn connected(&mut self, connection: Arc<Connection>) {
        self.connection = Some((connection.clone(), Instant::now()));
        self.enter(Stage::Handshake);
        self.server.interests.forget_told();
        self.server.update(|shared| {
            (shared.connection, shared.transport) =
                (Some(connection.clone()), Some(connection.transport_name()));
            (shared.handle(Input::Connected), Vec::new())
        });
        self.spawn(async move { Step::Faulted(Stage::Ready, connection.closed().await) });
    }

    fn handshake(&mut self) {
        let Some((server, connection, declared)) = self.parts() else { return };
        let prefers_sse = matches!(&server.config.target, Ok(Target::Remote(remote)) if remote.prefers_sse);
        let handshake = Handshake {
            connection,
            declared,
            pinned: server.config.options.protocol,
            prefers_sse,
            probe_first: self.probe_first,
        };
        self.spawn(
            handshake.run().map(|agreed| {
                agreed.map_or_else(|fault| Step::Faulted(Stage::Handshake, fault), Step::Agreed)
            }),
        );
    }

    fn agreed(&mut self, agreement: Arc<Agreement>) {
        let Some((server, connection, declared)) = self.parts() else { return };
        if let Some(attempt) = &mut self.attempt {
            attempt.leave(Stage::Handshake, None);
        }
        self.server.update(|shared| {
            let lists = agreement.lists();
            let dropped: Vec<_> = List::ALL.into_iter().filter(|list| !lists.contains(list)).collect();
            dropped.iter().for_each(|&list| shared.offer[list] = Arc::default());
            (shared.agreement, shared.transport) =
                (Some(agreement.clone()), Some(connection.transport_name()));
            (shared.handle(Input::Agreed(lists)), dropped)
        });
        let state_lost = std::mem::take(&mut server.shared.lock().state_lost);
        server.context.observer().filter(|_| state_lost).inspect(|observer| observer.lost_state(&server));
        if server.policy.persistent {
            self.spawn(async move {
                Teller {
                    server: &server,
                    connection: &connection,
                    agreement: &agreement,
                    declared: &declared,
                }
                .run()
                .await;
                Step::Done
            });
        }
    }

    fn fetch(&mut self, list: List) {
        let Some((server, connection, declared)) = self.parts() else { return };
        let Some(agreement) = server.shared.lock().agreement.clone() else { return };
        server.shared.lock().served_early[list as usize] = self.attempt.is_some();
        if let Some(attempt) = &mut self.attempt {
            attempt.enter(list.stage());
        }
        let waits_for_subscriptions = self.attempt.is_some() && server.policy.persistent;
        self.fetches[list as usize] = Some(self.spawn(async move {
            if waits_for_subscriptions {
                server.interests.told(SUBSCRIBE_FIRST).await;
            }
            let (tools, limits) = (&server.config.options.tools, &server.context.settings().limits);
            let fetch = Fetch {
                list,
                connection: &connection,
                agreement: &agreement,
                declared: &declared,
                tools,
                limits,
            };
            fetch.run().await.map_or_else(
                |fault| Step::Faulted(list.stage(), fault),
                |fetched| Step::Listed(list, fetched),
            )
        }));
    }

    fn listed(&mut self, list: List, Fetched { listing, ttl, cut_short }: Fetched) {
        let failure = cut_short
            .map(|fault| Arc::new(diagnose::explain(&fault, &self.server.scene(list.stage(), None))));
        self.record(list.stage(), failure.as_deref());
        let differs = self.server.update(|shared| {
            let differs = !listing.same_as(&shared.offer[list]);
            if differs || listing.warnings != shared.offer[list].warnings {
                listing
                    .warnings
                    .iter()
                    .for_each(|warning| tracing::warn!(server = self.server.name(), "{warning}"));
                shared.offer[list] = Arc::new(listing);
            }
            // Clients that were told of a stale list, or wait for this one, need not be told again.
            let news = (differs && shared.served_early[list as usize]).then_some(list);
            shared.handle(
                failure.map_or(Input::Listed { list, ttl }, |failure| Input::ListFailed { list, failure }),
            );
            (differs, news.into_iter().collect())
        });
        if differs && self.attempt.is_none() {
            self.store(Some(self.server.status().offer));
        }
    }

    fn opened(&mut self) {
        let status = self.server.status();
        if let Some(attempt) = self.attempt.take() {
            self.server.shared.lock().span = Some(attempt.finish(status.failure.as_deref()));
        }
        self.store(Some(status.offer));
        let Some((server, connection, declared)) = self.parts().filter(|_| self.server.policy.persistent)
        else {
            return;
        };
        let resting = server.clone();
        self.spawn(async move {
            Step::Faulted(Stage::Ready, heartbeat::beat(&server, &connection, &declared).await)
        });
        self.spawn(async move { heartbeat::rest_when_idle(&resting).map(|()| Step::Done).await });
    }

    /// Decides how much `fault` costs: one list, a new handshake, or the attempt.
    fn fault(&mut self, stage: Stage, fault: Fault) {
        let connection = self.connection.as_ref().map(|(connection, _)| connection.clone());
        let ended = connection.as_ref().and_then(|connection| connection.fault());
        let (opening, is_held) = {
            let shared = self.server.shared.lock();
            (shared.machine.stage(), shared.declared.is_none())
        };
        let list = List::ALL.into_iter().find(|list| list.stage() == stage);
        let is_essential = |list| list == List::Tools && opening.is_some();
        if let Some(list) =
            list.filter(|&list| ended.is_none() && !fault.spares_open_requests() && !is_essential(list))
        {
            self.fetches[list as usize].take().inspect(|fetch| fetch.abort());
            return self.diagnose(stage, fault, move |failure, _| Input::ListFailed { list, failure });
        }
        let (stage, fault) = (opening.unwrap_or(Stage::Ready), ended.unwrap_or(fault));
        let may_blame_probe = stage == Stage::Handshake
            && !is_held
            && self.server.policy.launched
            && self.server.config.options.protocol.is_none();
        let was_probed = may_blame_probe && std::mem::take(&mut self.probe_first);
        match fault {
            Fault::Exited(_) if was_probed => return self.server.tell(Input::Relaunch),
            Fault::SessionLost(_) | Fault::Version { .. }
                if opening.is_none() && self.server.policy.persistent =>
            {
                self.record(stage, Some(&self.server.explain(&fault)));
                connection.inspect(|connection| connection.fail(fault));
                return self.server.tell(Input::Restart);
            }
            _ => {}
        }
        // Calls fail now; the diagnosis may take a moment more.
        connection.inspect(|connection| connection.fail(fault.clone()));
        (self.steps, self.wants_to_connect) = (FuturesUnordered::new(), false);
        self.diagnose(stage, fault, |failure, retry_after| Input::Failed { failure, retry_after });
    }

    fn diagnose(
        &mut self,
        stage: Stage,
        fault: Fault,
        verdict: impl FnOnce(Arc<Failure>, Option<Duration>) -> Input + Send + 'static,
    ) {
        let pid = self
            .connection
            .as_ref()
            .and_then(|(connection, _)| connection.pid())
            .filter(|_| !matches!(fault, Fault::Exited(_)));
        let server = self.server.clone();
        self.spawn(async move {
            let failure = diagnose::investigate(&fault, &server.scene(stage, pid)).await;
            Step::Diagnosed(verdict(Arc::new(failure), diagnose::retry_after(&fault)))
        });
    }

    fn diagnosed(&mut self, input: Input) {
        match &input {
            Input::ListFailed { failure, .. } => self.record(failure.stage, Some(failure)),
            Input::Overdue(failure)
                if self.server.shared.lock().machine.stage() == Some(Stage::Handshake) =>
            {
                self.incident(failure)
            }
            Input::Failed { failure, .. } => match self.attempt.take() {
                Some(attempt) => {
                    self.server.shared.lock().span = Some(attempt.finish(Some(failure)));
                    self.store(None);
                }
                None => self.incident(failure),
            },
            _ => {}
        }
        self.server.tell(input);
    }

    /// Puts the end of a stage into the trace.
    fn record(&mut self, stage: Stage, failure: Option<&Failure>) {
        match (&mut self.attempt, failure) {
            (Some(attempt), _) => attempt.leave(stage, failure),
            (None, Some(failure)) => self.incident(failure),
            (None, None) => {}
        }
    }

    fn incident(&self, failure: &Failure) {
        self.server.shared.lock().span =
            Some(self.server.context.discovery.incident(self.server.name(), failure));
    }

    fn close(&mut self) {
        (self.steps, self.wants_to_connect) = (FuturesUnordered::new(), false);
        let Some((connection, since)) = self.connection.take() else { return };
        let status = self.server.status();
        self.server.shared.lock().warnings = connection.warnings();
        if let Some(revision) = connection.revision() {
            let transport = if connection.pid().is_some() { Transport::Stdio } else { Transport::Http };
            let cause = status.failure.map(|failure| failure.cause);
            self.server.context.telemetry.upstream_session_ended(
                self.server.name(),
                transport,
                revision.as_str(),
                since.elapsed(),
                cause,
            );
        }
        let is_sound =
            connection.revision().is_some() && (status.state != State::Failed || connection.pid().is_none());
        self.closing.push(
            async move { connection.close(if is_sound { EXIT_GRACE } else { Duration::ZERO }).await }.boxed(),
        );
    }

    fn hear(&mut self, message: Message) {
        let Some((connection, _)) = &self.connection else { return };
        let stale: Vec<_> = match &message {
            Message::Request(request) if request.method == Method::Ping => {
                return connection.respond(&request.id, &Ok(Object::default()));
            }
            Message::Notification(notification) => {
                List::ALL.into_iter().filter(|list| list.changed() == notification.method).collect()
            }
            _ => Vec::new(),
        };
        stale.iter().for_each(|&list| self.server.tell(Input::Stale(list)));
        match self.server.context.observer() {
            Some(observer) if stale.is_empty() => observer.spoke(&self.server, connection, message),
            Some(observer) => stale.into_iter().for_each(|list| observer.went_stale(&self.server, list)),
            None => {}
        }
    }

    fn store(&mut self, offer: Option<Offer>) {
        let declared = self.server.shared.lock().declared.clone();
        let Some(cache) = declared.and_then(|declared| Cache::of(&self.server, &declared)) else { return };
        let (server, earlier) = (self.server.clone(), self.storing.take());
        self.storing = Some(tokio::task::spawn_blocking(move || {
            // Writes land in the order in which they were asked for.
            drop(earlier.map(|earlier| tokio::runtime::Handle::current().block_on(earlier)));
            if let Err(error) = cache.store(offer.as_ref()) {
                tracing::warn!(server = server.name(), "its catalogue cannot be cached: {error}");
            }
        }));
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let mut shared = self.server.shared.lock();
        (shared.connection, shared.ended) = (None, true);
        drop(shared);
        self.server.changed.notify_waiters();
    }
}
