//! One configured server, as the rest of the gateway sees it: from its start to its end.

mod context;
mod driver;
mod explanation;
mod lease;
mod lists;
mod subscriptions;

use std::{
    sync::{Arc, atomic::AtomicU32},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

pub use self::{
    context::{Context, Observer},
    lease::Lease,
    lists::Lists,
    subscriptions::{Interest, Subscriptions},
};
use self::{driver::Driver, explanation::LastExplanation};
use super::{
    Audience, Changes, Declared, List, Mode, Status, Unavailable,
    diagnose::{self, Scene},
    interests::Interests,
    policy::Policy,
    readiness::{Input, Readiness, Trouble},
    state::ServerState,
};
use crate::{
    config::ServerConfig,
    report::{
        Cause, Failure, ServerReport, Stage, State,
        api::{Event, ToolChanges},
    },
    tasks::until,
    telemetry::EventKind,
    upstream::{Connection, Fault, Upstream, output::Output},
};

/// A server and its readiness machine. A task of the [`Context`] drives it until it is stopped.
pub struct Server {
    pub audience: Audience,
    /// When it was configured: at the start, or by a reload.
    pub since: Instant,
    name: String,
    context: Arc<Context>,
    /// None if the entry is switched off or cannot be used.
    upstream: Option<Upstream>,
    interests: Interests,
    explanation: LastExplanation,
    /// How many calls in a row it has refused for its login.
    refused_calls: AtomicU32,
    /// Has a clone in each call that waits for the connection.
    waiting_calls: Arc<()>,
    state: Mutex<ServerState>,
    /// Wakes those who wait for this server.
    changed: Notify,
    /// Wakes the driver.
    work: Notify,
}

impl Server {
    /// Starts opening the server, after the process of a `predecessor` that has no calls is gone.
    pub fn start(
        config: Arc<ServerConfig>,
        audience: Audience,
        context: &Arc<Context>,
        predecessor: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let policy = Policy::of(&config, &audience, context.mode, &context.settings());
        let (machine, upstream) = match &config.target {
            _ if !config.enabled => (Readiness::disabled(policy), None),
            Err(failure) => (Readiness::misconfigured(policy, Arc::new(failure.clone())), None),
            Ok(target) => (Readiness::new(policy), Some(context.upstream(target, &audience))),
        };
        let mut state = ServerState::new(config.clone(), machine);
        if let Some(failure) = state.machine().failure() {
            state.traced(context.discovery.attempt(&config.name).finish(Some(failure)));
        }
        if let Some(predecessor) = &predecessor {
            state.succeed(&predecessor.state.lock());
        }
        if config.needs_user() && matches!(audience, Audience::Everyone) && policy.persistent {
            // There are no credentials to open it with. It only stands for its users' instances.
            state.handle(Input::Stop);
        } else if !policy.lazy {
            state.handle(Input::Start);
        }
        match &audience {
            Audience::Everyone | Audience::User(_) => state.declare(Declared::shared(&context.settings())),
            Audience::OnlyClient(Some(declared)) | Audience::Instance { declared, .. } => {
                state.declare(declared.clone())
            }
            Audience::OnlyClient(None) => {}
        }
        let server = Arc::new(Self {
            name: config.name.clone(),
            audience,
            since: Instant::now(),
            context: context.clone(),
            upstream,
            interests: Interests::default(),
            explanation: LastExplanation::default(),
            refused_calls: AtomicU32::new(0),
            waiting_calls: Arc::default(),
            state: Mutex::new(state),
            changed: Notify::new(),
            work: Notify::new(),
        });
        if !server.audience.is_instance() {
            context.telemetry.emit(Event::state_of(&server.report()));
        }
        context.publish(&server, &[]);
        if server.upstream.is_some() {
            context.note_found(&server);
            context.tasks.spawn(Driver::new(server.clone(), predecessor).run());
        }
        server
    }

    /// The entry's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The entry in force.
    pub fn config(&self) -> Arc<ServerConfig> {
        self.state.lock().config().clone()
    }

    /// Puts an edited entry and the context's limits in force, unless that takes a new server.
    pub fn reconfigure(&self, config: &Arc<ServerConfig>) -> bool {
        let old = self.config();
        if (old.enabled, &old.target, old.options.protocol, old.options.sharing)
            != (config.enabled, &config.target, config.options.protocol, config.options.sharing)
        {
            return false;
        }
        if let Some(upstream) = &self.upstream {
            upstream.set_message_limit(self.context.settings().limits.message_bytes);
        }
        let policy = Policy::of(config, &self.audience, self.context.mode, &self.context.settings());
        self.update(|state| {
            state.reconfigure(config.clone(), policy);
            self.judge_offer(state);
        });
        true
    }

    /// Says what the only client can do. A handshake-era server that was told otherwise is opened anew,
    /// while its calls in flight finish on the old connection.
    pub fn declare(&self, declared: Declared) {
        self.update(|state| state.declare(declared));
    }

    /// The server at this moment.
    pub fn status(&self) -> Status {
        self.state.lock().status()
    }

    /// The server's state at this moment.
    pub fn state(&self) -> State {
        self.state.lock().machine().state()
    }

    /// The server's line in a report.
    pub fn report(&self) -> ServerReport {
        self.state.lock().report(self.output().map(Arc::as_ref))
    }

    /// Whether there is something to say of the server: its lists, be they stored, or its failure.
    pub fn is_settled(&self) -> bool {
        self.state.lock().is_settled()
    }

    /// Whether the first attempt is under way, overdue or not, and has yet to get past `stage`. Each list
    /// counts by itself, and `Ready` stands for all of them.
    pub fn awaits_first(&self, stage: Stage) -> bool {
        self.state.lock().machine().awaits_first(stage)
    }

    /// Whether the server has no process, and will get none until it is wanted.
    pub fn is_dormant(&self) -> bool {
        self.state.lock().machine().is_dormant()
    }

    /// Whether it has no subscriber, and no call that waits or is in flight.
    pub fn is_unused(&self) -> bool {
        Arc::strong_count(&self.waiting_calls) == 1
            && self.state.lock().calls().count() == 0
            && self.interests.is_empty()
    }

    /// What its processes wrote beside the protocol.
    pub fn output(&self) -> Option<&Arc<Output>> {
        self.upstream.as_ref().map(|upstream| &upstream.output)
    }

    /// The connection, while there is one.
    pub fn connection(&self) -> Option<Arc<Connection>> {
        self.state.lock().connection().cloned()
    }

    /// For keeping its lists fresh.
    pub fn lists(&self) -> Lists<'_> {
        Lists(self)
    }

    /// For hearing of its resources, tasks and logs.
    pub fn subscriptions(self: &Arc<Self>) -> Subscriptions<'_> {
        Subscriptions(self)
    }

    /// Takes hold of the connection. Starts an idle server, and waits for an attempt that is under way.
    pub async fn lease(self: &Arc<Self>, most_calls: usize) -> Result<Lease, Unavailable> {
        Lease::take(self, most_calls).await
    }

    /// What `fault` means for a call to this server. The calls that one fault ends share one failure.
    pub fn explain(&self, fault: &Fault) -> Arc<Failure> {
        self.explanation
            .of(fault, || diagnose::explain(fault, &self.scene(&self.config(), Stage::Ready, None)))
    }

    /// Starts the server if it is idle, and keeps a lazy one running once it has opened.
    pub fn demand(&self) {
        self.tell(Input::Demand);
    }

    /// Ends the process or session, and opens a new one.
    pub fn restart(&self) {
        if let Some(seat) = self.connection().as_deref().and_then(Connection::seat) {
            seat.end_for_all("the shared process was restarted");
        }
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

    /// Lets calls in flight finish for at most `drain`, then ends the server for good.
    pub async fn stop(&self, drain: Duration) {
        drop(timeout(drain, self.until(|state| state.calls().count() == 0)).await);
        self.abandon();
        self.until(|state| state.has_ended()).await;
    }

    /// Ends a server that has been replaced, once its calls have finished. Nothing more is said of it.
    pub fn retire(self: Arc<Self>) -> impl Future<Output = ()> {
        self.state.lock().retire();
        async move { self.stop(Duration::MAX).await }
    }

    /// Ends the server for good, without waiting.
    pub fn abandon(&self) {
        self.tell(Input::Stop);
    }

    /// Whether the server, and its process, are gone for good.
    pub fn has_ended(&self) -> bool {
        self.state.lock().has_ended()
    }

    async fn until(&self, holds: impl Fn(&mut ServerState) -> bool) {
        until(&self.changed, || holds(&mut self.state.lock()).then_some(())).await;
    }

    fn upstream(&self) -> &Upstream {
        self.upstream.as_ref().expect("only a server with an upstream has a driver, calls or faults")
    }

    fn scene<'a>(&'a self, config: &'a ServerConfig, stage: Stage, pid: Option<u32>) -> Scene<'a> {
        let upstream = self.upstream();
        Scene { config, stage, output: &upstream.output, pid, dialer: &upstream.dialer }
    }

    /// Makes the server degraded if its lists lack a required tool, or show that it is of no use.
    fn judge_offer(&self, state: &mut ServerState) {
        let (offer, config) = (state.offer(), state.config());
        if !List::ALL.into_iter().any(|list| offer[list].is_fetched()) {
            return;
        }
        let offers_nothing = List::ALL.into_iter().all(|list| offer[list].definitions().next().is_none());
        let failure =
            diagnose::doubt(&self.scene(config, Stage::ToolsList, None), offers_nothing).or_else(|| {
                let hint = format!(
                    "make the server offer it, or take it out of \"requiredTools\" ({})",
                    config.origin
                );
                Some(
                    Failure::new(Stage::ToolsList, Cause::NothingOffered, offer.lacks_required(config)?)
                        .with_hint(hint),
                )
            });
        state.handle(Input::Troubled(Trouble::Useless, failure.map(Arc::new)));
    }

    fn tell(&self, input: Input) {
        self.update(|state| state.handle(input));
    }

    /// Changes the state, and then, with no lock held, tells all whom that concerns.
    fn update<T>(&self, edit: impl FnOnce(&mut ServerState) -> T) -> T {
        let mut state = self.state.lock();
        let before = state.snapshot();
        let value = edit(&mut state);
        let mut change = state.take_change(&before);
        drop(state);

        // A client's own instance has events only when it fails and recovers.
        let (context, has_events) = (&self.context, !self.audience.is_instance());
        if change.failed_or_recovered || (change.moved && has_events) {
            context.telemetry.emit(Event::state_of(&self.report()));
        }
        if change.offer_changed && has_events {
            let ServerReport { name, tools, .. } = self.report();
            let Changes { added, removed, changed } = &change.tools;
            context.telemetry.emit(Event {
                server: Some(name),
                tools: Some(tools),
                changes: ToolChanges::new(added, removed, changed),
                ..Event::of(EventKind::Catalog)
            });
        }
        // Where servers are merged, one of the gateway's own tools describes those that are missing.
        if change.came_or_went && context.mode == Mode::Serve && !change.news.contains(&List::Tools) {
            change.news.push(List::Tools);
        }
        if change.outdates_catalogs {
            context.publish(self, &change.news);
        } else if change.is_visible {
            context.changed.notify_waiters();
        }
        self.work.notify_one();
        self.changed.notify_waiters();
        value
    }
}
