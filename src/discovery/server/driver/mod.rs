//! The task that carries out a readiness machine's actions and tells it what came of them.
//!
//! This file has the loop; `opening` has the steps from connect to ready, and `faults` what follows
//! when one fails.

mod faults;
mod heartbeat;
mod hub;
mod opening;
mod subscription_sync;
mod twins;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt, StreamExt,
    future::{AbortHandle, Abortable, BoxFuture},
    stream::FuturesUnordered,
};
use tokio::time::{sleep, sleep_until};

use super::Server;
use crate::{
    discovery::{
        Agreement, List, Offer,
        cache::CacheKey,
        listing::Fetched,
        pacer::Turn,
        readiness::{Action, Input},
        state::{Outcome, ServerState},
    },
    report::{Stage, State},
    tasks::if_any,
    telemetry::{Attempt, Transport},
    upstream::{Connection, Fault, Placement},
    wire::{Message, Method, Object},
};

/// How long a healthy process has to exit by itself once its stdin is closed.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// How long a starting process's deadline waits for the pacer to say whether the machine's load is to blame.
const PACER_PATIENCE: Duration = Duration::from_secs(10);

/// What a piece of work came to.
enum Step {
    Adopted(Box<Outcome>),
    Admitted(Turn),
    Connected(Arc<Connection>),
    Displaced(Placement),
    Agreed(Agreement),
    Listed(List, Fetched),
    Faulted(Stage, Fault),
    Diagnosed(Input),
    Done,
}

type Background = FuturesUnordered<BoxFuture<'static, ()>>;

pub(super) struct Driver {
    server: Arc<Server>,
    /// The connection, and since when it stands.
    connection: Option<(Arc<Connection>, Instant)>,
    /// Held while a process starts.
    turn: Option<Turn>,
    /// All work on the current connection, which ends with it.
    steps: FuturesUnordered<Abortable<BoxFuture<'static, Step>>>,
    fetches: [Option<AbortHandle>; 4],
    /// Looks for signs that a starting process will never answer.
    early_verdict: Option<AbortHandle>,
    idle_watch: Option<AbortHandle>,
    /// The span of the attempt under way.
    attempt: Option<Attempt>,
    /// Old processes on their way out. A new one waits for them, since they may hold a port or a lock.
    closing: Background,
    /// Work that outlasts the connection and holds up no new one: the cache, and calls that finish.
    background: Background,
    wants_to_connect: bool,
    /// False once a process has failed after it was sent `server/discover` first.
    probe_first: bool,
    /// How often a shared process was taken away since the server was last open.
    hub_losses: u32,
}

impl Driver {
    pub fn new(server: Arc<Server>, predecessor: Option<Arc<Server>>) -> Self {
        let closing = Background::new();
        if let Some(old) = predecessor.filter(|old| old.state.lock().calls().count() == 0) {
            closing.push(async move { old.until(|state| state.has_ended()).await }.boxed());
        }
        Self {
            server,
            connection: None,
            turn: None,
            steps: FuturesUnordered::new(),
            fetches: Default::default(),
            early_verdict: None,
            idle_watch: None,
            attempt: None,
            closing,
            background: Background::new(),
            wants_to_connect: false,
            probe_first: true,
            hub_losses: 0,
        }
    }

    pub async fn run(mut self) {
        let server = self.server.clone();
        loop {
            while let Some(action) = self.state(ServerState::next_action) {
                self.act(action);
            }
            if self.closing.is_empty() && std::mem::take(&mut self.wants_to_connect) {
                self.wait_for_turn();
            }
            let (is_final, deadline) =
                self.state(|state| (state.machine().is_final(), state.machine().next_deadline()));
            if is_final && self.closing.is_empty() {
                break;
            }
            let connection = self.connection().cloned();
            let is_paced = self.turn.is_some() && connection.as_ref().is_some_and(|it| it.pid().is_some());
            let tick = deadline.and_then(|it| it.checked_add(PACER_PATIENCE * u32::from(is_paced)));
            tokio::select! {
                // Actions come first, so that no step reports on a connection that the machine has left.
                biased;
                () = server.work.notified() => {}
                Some(step) = self.steps.next() => self.take(step.unwrap_or(Step::Done)),
                Some(()) = self.closing.next() => {}
                Some(()) = self.background.next() => {}
                time = if_any(self.turn.as_mut().map(|turn| turn.starved(deadline))) => {
                    server.tell(Input::Starved(time));
                }
                () = if_any(tick.map(|tick| sleep_until(tick.into()))) => server.tell(Input::Tick),
                // Last, so that a flood of these starves nothing.
                Some(message) = if_any(connection.as_deref().map(Connection::unsolicited)) => self.hear(message),
            }
            tokio::task::consume_budget().await;
        }
        while self.background.next().await.is_some() {}
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Recall => self.recall(),
            Action::Connect => {
                self.enter(Stage::Connect);
                self.wants_to_connect = true;
            }
            Action::Handshake => self.handshake(),
            Action::List(list) => self.fetch(list),
            Action::Expire { stage, limit } => self.fault(stage, faults::timeout(stage, limit)),
            Action::Investigate { stage, limit } => self.investigate(stage, limit),
            Action::Opened => self.opened(),
            Action::Close => self.close(),
            Action::Drain => self.drain(),
            Action::WatchIdle(idle_timeout) => self.watch_idle(idle_timeout),
            Action::BackOff => self.enter(Stage::Backoff),
            Action::Announce => self.server.lists().announce_all_stale(),
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Adopted(outcome) => self.adopted(*outcome),
            Step::Admitted(turn) => self.admitted(turn),
            Step::Connected(connection) => self.connected(connection),
            Step::Displaced(placement) => self.displaced(placement),
            Step::Agreed(agreement) => self.agreed(Arc::new(agreement)),
            Step::Listed(list, fetched) => self.listed(list, fetched),
            Step::Faulted(stage, fault) => self.fault(stage, fault),
            Step::Diagnosed(input) => self.diagnosed(input),
            Step::Done => {}
        }
    }

    /// Reads the server's state, or changes what cannot be seen from outside.
    fn state<T>(&self, access: impl FnOnce(&mut ServerState) -> T) -> T {
        access(&mut self.server.state.lock())
    }

    fn connection(&self) -> Option<&Arc<Connection>> {
        self.connection.as_ref().map(|(connection, _)| connection)
    }

    fn spawn(&mut self, work: impl Future<Output = Step> + Send + 'static) -> AbortHandle {
        let (handle, registration) = AbortHandle::new_pair();
        self.steps.push(Abortable::new(work.boxed(), registration));
        handle
    }

    fn stop_work(&mut self) {
        self.steps.clear();
        self.turn = None;
        self.wants_to_connect = false;
    }

    /// Begins a stage in the trace, and the attempt if this is its first.
    fn enter(&mut self, stage: Stage) {
        let begin = || self.server.context.discovery.attempt(self.server.name());
        self.attempt.get_or_insert_with(begin).enter(stage);
    }

    /// None for a client's own instance, whose lists may be for that client alone.
    fn cache_key(&self) -> Option<CacheKey> {
        let key = |state: &mut ServerState| {
            Some(CacheKey { config: state.config().clone(), declared: state.declared()?.clone() })
        };
        self.state(key).filter(|_| !self.server.audience.is_instance())
    }

    fn recall(&mut self) {
        let (server, key) = (self.server.clone(), self.cache_key());
        self.background.push(Box::pin(async move {
            let stored = match server.context.cache.as_ref().zip(key) {
                Some((cache, key)) => cache.read(key).await,
                None => None,
            };
            server.update(|state| {
                state.recall(stored);
                server.judge_offer(state);
            });
        }));
    }

    /// Keeps `offer` for the next run, or with none forgets what was kept.
    fn store(&mut self, offer: Option<Offer>) {
        let (context, key) = (self.server.context.clone(), self.cache_key());
        self.background.push(Box::pin(async move {
            if let Some((cache, key)) = context.cache.as_ref().zip(key) {
                cache.write(key, offer).await;
            }
        }));
    }

    fn close(&mut self) {
        let closing = self.leave_connection();
        self.closing.extend(closing);
    }

    fn drain(&mut self) {
        let Some(closing) = self.leave_connection() else { return };
        let (server, next) = (self.server.clone(), self.state(|state| state.calls().next_number()));
        let is_drained =
            move |state: &mut ServerState| !state.calls().any_before(next) || state.machine().is_final();
        if self.state(is_drained) {
            return self.closing.push(closing);
        }
        self.background.push(Box::pin(async move {
            server.until(is_drained).await;
            closing.await;
        }));
    }

    /// Ends all work on the connection, and gives the future that closes it.
    fn leave_connection(&mut self) -> Option<BoxFuture<'static, ()>> {
        self.stop_work();
        let (connection, since) = self.connection.take()?;
        let (server, status) = (&self.server, self.server.status());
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
        Some(Box::pin(async move { connection.close(grace).await }))
    }

    fn watch_idle(&mut self, idle_timeout: Option<Duration>) {
        if let Some(watch) = self.idle_watch.take() {
            watch.abort();
        }
        self.idle_watch = idle_timeout.map(|idle_timeout| {
            self.spawn(rest_when_idle(self.server.clone(), idle_timeout).map(|()| Step::Done))
        });
    }

    /// Handles a message that belongs to no request.
    fn hear(&self, message: Message) {
        let Some(connection) = self.connection() else { return };
        match &message {
            Message::Request(request) if request.method == Method::Ping => {
                connection.respond(&request.id, &Ok(Object::default()));
            }
            Message::Notification(notice) if List::changed_by(&notice.method).next().is_some() => {
                let lists = self.server.lists();
                List::changed_by(&notice.method).for_each(|list| lists.distrust(list));
                List::changed_by(&notice.method).for_each(|list| lists.announce_stale(list));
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
    /// Also after an abort or a panic, calls must not wait for a connection that nobody will make.
    fn drop(&mut self) {
        self.state(ServerState::end);
        self.server.changed.notify_waiters();
    }
}

/// Stops the server once it has had no call and no subscriber for `idle_timeout`.
async fn rest_when_idle(server: Arc<Server>, idle_timeout: Duration) {
    let is_unused = |state: &mut ServerState| state.calls().count() == 0 && server.interests.is_empty();
    loop {
        server.until(is_unused).await;
        let next_call = server.state.lock().calls().next_number();
        let is_still_unused =
            |state: &mut ServerState| is_unused(state) && state.calls().next_number() == next_call;
        tokio::select! {
            () = server.until(|state| !is_still_unused(state)) => continue,
            () = sleep(idle_timeout) => {}
        }
        let has_rested = server.update(|state| is_still_unused(state).then(|| state.handle(Input::Rest)));
        if has_rested.is_some() {
            return;
        }
    }
}
