//! One configured server, as the rest of the gateway sees it.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    Agreement, Context, Declared, List, Mode, Offer,
    cache::Cache,
    driver::Driver,
    interests::Interests,
    readiness::{Action, Input, Policy, Readiness},
};
use crate::{
    config::{ServerConfig, Sharing, Start, Target},
    report::{Failure, Stage, State, api::Event},
    tasks::until,
    telemetry::{EventKind, SpanRef},
    upstream::{Connection, Upstream, output::Output},
};

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(30);
const URL_TIMEOUT: Duration = Duration::from_secs(10);
const LIST_TIMEOUT: Duration = Duration::from_secs(15);
const COPY_IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// Whom a server's connection is for.
#[derive(Clone, Debug)]
pub enum Audience {
    /// All of the gateway's clients.
    Everyone,
    /// The gateway's only client. Until it has said what it can do, handshakes are held.
    OnlyClient(Option<Declared>),
    /// One client of many, which has this copy of the server to itself.
    Copy { client: u64, declared: Declared },
}

/// A server and its readiness machine. A task of the [`Context`] drives it until it is stopped.
pub struct Server {
    pub config: Arc<ServerConfig>,
    pub audience: Audience,
    /// Lists wait for a starting server until then.
    pub expected_by: Instant,
    pub(super) context: Arc<Context>,
    pub(super) policy: Policy,
    /// None if the entry cannot be used.
    pub(super) upstream: Option<Upstream>,
    pub(super) interests: Interests,
    pub(super) shared: Mutex<Shared>,
    /// Wakes those who wait for this server.
    pub(super) changed: Notify,
    /// Wakes the driver.
    pub(super) work: Notify,
}

/// What the driver and the callers both touch.
pub(super) struct Shared {
    pub machine: Readiness,
    pub actions: VecDeque<Action>,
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
struct Standing(State, Option<Stage>, Option<*const Failure>);

impl Server {
    /// Starts opening the server, after the process of a `predecessor` that has no calls is gone.
    pub fn start(
        config: Arc<ServerConfig>,
        audience: Audience,
        context: &Arc<Context>,
        predecessor: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let (settings, now) = (context.settings(), Instant::now());
        let policy = policy(&config, &audience, context.mode);
        let declared = match &audience {
            Audience::Everyone => Some(context.declared_when_shared()),
            Audience::OnlyClient(declared) => declared.clone(),
            Audience::Copy { declared, .. } => Some(declared.clone()),
        };
        let (machine, span) = match &config.target {
            _ if !config.enabled => (Readiness::disabled(policy), None),
            Ok(_) => (Readiness::new(policy, true), None),
            Err(failure) => {
                let span = context.discovery.attempt(&config.name).finish(Some(failure));
                (Readiness::misconfigured(policy, Arc::new(failure.clone())), Some(span))
            }
        };
        let upstream = config.target.clone().ok().filter(|_| config.enabled).map(|target| {
            Upstream::new(
                target,
                context.dialer.clone(),
                context.state.clone(),
                settings.limits.message_bytes,
            )
        });
        let shared = Shared {
            machine,
            actions: VecDeque::new(),
            declared: None,
            connection: None,
            agreement: None,
            offer: Offer::default(),
            span,
            warnings: Vec::new(),
            transport: None,
            calls: 0,
            last_call: now,
            used: false,
            state_lost: predecessor.as_ref().is_some_and(|old| old.shared.lock().has_state_to_lose()),
            served_early: [false; 4],
            is_retired: false,
            ended: upstream.is_none(),
        };
        let server = Arc::new(Self {
            config,
            audience,
            expected_by: now + settings.startup_wait,
            context: context.clone(),
            policy,
            upstream,
            interests: Interests::default(),
            shared: Mutex::new(shared),
            changed: Notify::new(),
            work: Notify::new(),
        });
        if server.upstream.is_some() {
            context.tasks.spawn(Driver::new(server.clone(), predecessor).run());
        }
        if !policy.lazy {
            server.tell(Input::Start);
        }
        match declared {
            Some(declared) if server.upstream.is_some() => server.declare(declared),
            _ => {}
        }
        if server.shared.lock().machine.attempts().0 == 0 {
            server.publish(true, false, &[]);
        }
        server
    }

    /// The entry's name.
    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// What its processes wrote beside the protocol.
    pub fn output(&self) -> Option<&Arc<Output>> {
        self.upstream.as_ref().map(|upstream| &upstream.output)
    }

    /// The connection, while there is one.
    pub fn connection(&self) -> Option<Arc<Connection>> {
        self.shared.lock().connection.clone()
    }

    /// Says what the only client can do. A server that has been told otherwise is started anew.
    pub fn declare(&self, declared: Declared) {
        let cached = Cache::of(self, &declared).and_then(|cache| cache.read(self));
        let (earlier, has_lists) = self.update(|shared| {
            let news = match cached {
                Some(offer)
                    if shared.offer.agreement.is_none() && shared.machine.state() != State::Failed =>
                {
                    shared.offer = offer;
                    List::ALL.to_vec()
                }
                _ => Vec::new(),
            };
            let was_told = shared.connection.is_some();
            (
                (
                    shared.declared.replace(declared.clone()).filter(|_| was_told),
                    shared.offer.agreement.is_some(),
                ),
                news,
            )
        });
        if earlier.is_some_and(|earlier| earlier.capabilities != declared.capabilities) {
            self.tell(Input::Restart);
        }
        self.tell(Input::Released);
        if !has_lists {
            self.tell(Input::Start);
        }
    }

    /// Marks the lists stale and ends any backoff wait.
    pub fn refresh(&self) {
        self.tell(Input::Refresh);
        self.announce_stale(&List::ALL);
    }

    /// Marks one list stale without telling clients.
    pub fn distrust(&self, list: List) {
        self.tell(Input::Stale(list));
    }

    /// Ends the process or session, and opens a new one.
    pub fn restart(&self) {
        self.tell(Input::Restart);
    }

    /// Keeps the server being retried for as long as the guard lives.
    pub fn watch(self: &Arc<Self>) -> impl Drop + use<> {
        struct Watch(Arc<Server>);
        impl Drop for Watch {
            fn drop(&mut self) {
                self.0.tell(Input::Watched(false));
            }
        }
        self.tell(Input::Watched(true));
        Watch(self.clone())
    }

    /// Whether there is something to say of the server: its lists, be they cached, or its failure.
    pub fn is_settled(&self) -> bool {
        let shared = self.shared.lock();
        let is_held = shared.declared.is_none()
            && !shared.machine.is_final()
            && shared.machine.state() != State::Failed;
        !is_held && (shared.machine.state() != State::Starting || shared.offer.agreement.is_some())
    }

    /// Has `list` fetched again if it is stale, and says whether there is a fetch to wait for.
    pub fn relist(&self, list: List, now: Instant) -> bool {
        let (stale, fetching) = {
            let machine = &self.shared.lock().machine;
            (machine.is_stale(list, now), machine.is_fetching(list) && machine.stage().is_none())
        };
        if stale {
            self.tell(Input::Relist(list));
        }
        stale || fetching
    }

    /// Waits for the fetch that [`relist`](Self::relist) spoke of. If it is late, clients are told when it lands.
    pub async fn relisted(&self, list: List, deadline: Instant) {
        let is_done = || {
            let machine = &self.shared.lock().machine;
            (!machine.is_fetching(list) && (machine.takes_calls() || machine.state() != State::Starting))
                .then_some(())
        };
        drop(tokio::time::timeout_at(deadline.into(), until(&self.changed, is_done)).await);
        self.shared.lock().served_early[list as usize] = true;
    }

    /// Lets calls in flight finish for at most `drain`, then ends the server for good.
    pub async fn stop(&self, drain: Duration) {
        drop(
            tokio::time::timeout(
                drain,
                until(&self.changed, || (self.shared.lock().calls == 0).then_some(())),
            )
            .await,
        );
        self.tell(Input::Stop);
        self.ended().await;
    }

    /// Ends a server that has been replaced, once its calls have finished. Nothing more is said of it.
    pub async fn retire(&self) {
        self.shared.lock().is_retired = true;
        self.stop(Duration::MAX).await;
    }

    /// Whether the server, and its process, are gone for good.
    pub fn has_ended(&self) -> bool {
        self.shared.lock().ended
    }

    /// Ends the server for good, without waiting.
    pub fn abandon(&self) {
        self.tell(Input::Stop);
    }

    pub(super) async fn ended(&self) {
        until(&self.changed, || self.has_ended().then_some(())).await;
    }

    pub(super) fn tell(&self, input: Input) {
        self.update(|shared| (shared.handle(input), Vec::new()));
    }

    /// Makes a change, which names the lists that clients should hear of, and tells all whom it concerns.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Shared) -> (T, Vec<List>)) -> T {
        let mut shared = self.shared.lock();
        let (before, offer_before) = (shared.standing(), shared.offer.clone());
        let (value, mut news) = change(&mut shared);
        let after = shared.standing();
        if (before.0 == State::Failed) != (after.0 == State::Failed) {
            news = List::ALL.to_vec();
        }
        news.retain(|&list| !shared.offer[list].entries.is_empty() || !offer_before[list].entries.is_empty());
        let offer_changed =
            List::ALL.into_iter().any(|list| !Arc::ptr_eq(&shared.offer[list], &offer_before[list]));
        drop(shared);
        if before != after || offer_changed {
            self.publish(before != after, offer_changed || !news.is_empty(), &news);
        }
        self.work.notify_one();
        self.changed.notify_waiters();
        value
    }

    pub(super) fn announce_stale(&self, lists: &[List]) {
        let offer = self.shared.lock().offer.clone();
        let is_offered =
            |list: &&List| offer.agreement.as_ref().is_some_and(|agreement| agreement.lists().contains(list));
        if let Some(observer) = self.context.observer() {
            lists.iter().filter(is_offered).for_each(|&list| observer.went_stale(self, list));
        }
    }

    fn publish(&self, moved: bool, offers_otherwise: bool, news: &[List]) {
        if self.shared.lock().is_past() {
            return;
        }
        if !matches!(self.audience, Audience::Copy { .. }) {
            let report = self.report();
            let catalog = || Event {
                server: Some(report.name.clone()),
                tools: Some(report.tools),
                ..Event::of(EventKind::Catalog)
            };
            let events =
                moved.then(|| Event::state_of(&report)).into_iter().chain(offers_otherwise.then(catalog));
            events.for_each(|event| drop(self.context.telemetry.emit(event)));
        }
        if let Some(observer) = self.context.observer() {
            observer.changed(self, news);
        }
        self.context.changed.notify_waiters();
    }
}

impl Shared {
    pub fn handle(&mut self, input: Input) {
        let actions = self.machine.handle(input, Instant::now());
        if actions.contains(&Action::Opened) {
            self.offer.agreement = self.agreement.clone();
        }
        if actions.contains(&Action::Close) {
            self.state_lost = self.has_state_to_lose();
            (self.connection, self.used) = (None, false);
        }
        self.actions.extend(actions);
    }

    fn has_state_to_lose(&self) -> bool {
        self.state_lost
            || (self.used && self.connection.as_ref().is_some_and(|connection| connection.holds_state()))
    }

    fn is_past(&self) -> bool {
        self.is_retired || self.machine.is_stopped()
    }

    fn standing(&self) -> Standing {
        Standing(self.machine.state(), self.machine.stage(), self.machine.failure().map(Arc::as_ptr))
    }
}

fn policy(config: &ServerConfig, audience: &Audience, mode: Mode) -> Policy {
    let options = &config.options;
    let launched = matches!(config.target, Ok(Target::Process(_)));
    let persistent = mode == Mode::Serve;
    let (lazy, idle_timeout) = match audience {
        Audience::Copy { .. } => (false, options.idle_timeout.or(Some(COPY_IDLE_TIMEOUT))),
        // Calls go to each client's copy; this one is opened for its lists alone.
        Audience::Everyone if options.sharing == Sharing::PerSession => (true, Some(COPY_IDLE_TIMEOUT)),
        _ => (options.start == Start::Lazy, options.idle_timeout),
    };
    Policy {
        connect_timeout: options.connect_timeout.unwrap_or(if launched {
            LAUNCH_TIMEOUT
        } else {
            URL_TIMEOUT
        }),
        list_timeout: options.list_timeout.unwrap_or(LIST_TIMEOUT),
        launched,
        persistent,
        lazy: lazy && persistent,
        idle_timeout: idle_timeout.filter(|_| persistent),
        refresh_interval: options.refresh_interval,
    }
}
