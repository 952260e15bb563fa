//! One configured server, as the rest of the gateway sees it: from its start to its end.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

use super::{
    Context, Declared, List,
    cache::Cache,
    driver::Driver,
    interests::Interests,
    policy::Policy,
    readiness::{Input, Readiness},
    shared::Shared,
};
use crate::{
    config::ServerConfig,
    report::State,
    tasks::until,
    upstream::{Connection, Upstream, output::Output},
};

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
    /// When it was configured: at the start, or by a reload.
    pub since: Instant,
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

impl Server {
    /// Starts opening the server, after the process of a `predecessor` that has no calls is gone.
    pub fn start(
        config: Arc<ServerConfig>,
        audience: Audience,
        context: &Arc<Context>,
        predecessor: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let server = Arc::new(Self::new(config, audience, context));
        if server.upstream.is_some() {
            server.shared.lock().state_lost =
                predecessor.as_ref().is_some_and(|old| old.shared.lock().has_state_to_lose());
            context.tasks.spawn(Driver::new(server.clone(), predecessor).run());
            if !server.policy.lazy {
                server.tell(Input::Start);
            }
            match &server.audience {
                Audience::Everyone => server.declare(context.declared_when_shared()),
                Audience::OnlyClient(Some(declared)) | Audience::Copy { declared, .. } => {
                    server.declare(declared.clone())
                }
                Audience::OnlyClient(None) => {}
            }
        }
        // No change has told of a server that is off, misconfigured or lazy.
        if server.shared.lock().machine.attempts() == 0 {
            server.emit_state();
            server.publish(&[]);
        }
        server
    }

    fn new(config: Arc<ServerConfig>, audience: Audience, context: &Arc<Context>) -> Self {
        let (settings, policy) = (context.settings(), Policy::of(&config, &audience, context.mode));
        let (shared, upstream) = match &config.target {
            _ if !config.enabled => (Shared::new(Readiness::disabled(policy)), None),
            Err(failure) => {
                let span = Some(context.discovery.attempt(&config.name).finish(Some(failure)));
                let machine = Readiness::misconfigured(policy, Arc::new(failure.clone()));
                (Shared { span, ..Shared::new(machine) }, None)
            }
            Ok(target) => {
                let (dialer, state) = (context.dialer.clone(), context.state.clone());
                let upstream = Upstream::new(target.clone(), dialer, state, settings.limits.message_bytes);
                (Shared::new(Readiness::new(policy, true)), Some(upstream))
            }
        };
        Self {
            config,
            audience,
            since: Instant::now(),
            context: context.clone(),
            policy,
            upstream,
            interests: Interests::default(),
            shared: Mutex::new(shared),
            changed: Notify::new(),
            work: Notify::new(),
        }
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
        self.update(|shared| {
            if let Some(offer) = cached
                && shared.offer.agreement.is_none()
                && shared.machine.state() != State::Failed
            {
                shared.offer = offer;
                shared.news.extend(List::ALL);
            }
            let differs =
                shared.declared.as_ref().is_some_and(|told| told.capabilities != declared.capabilities);
            shared.declared = Some(declared);
            if differs && shared.connection.is_some() {
                shared.handle(Input::Restart);
            }
            shared.handle(Input::Released);
            if shared.offer.agreement.is_none() {
                shared.handle(Input::Start);
            }
        });
    }

    /// Whether its lists come from the cache alone.
    pub fn is_unconfirmed(&self) -> bool {
        self.shared.lock().agreement.is_none()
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
        match shared.machine.state() {
            State::Failed | State::Disabled => true,
            _ if shared.declared.is_none() => shared.machine.is_final(),
            State::Starting => shared.offer.agreement.is_some(),
            _ => true,
        }
    }

    /// Lets calls in flight finish for at most `drain`, then ends the server for good.
    pub async fn stop(&self, drain: Duration) {
        drop(timeout(drain, until(&self.changed, || (self.calls() == 0).then_some(()))).await);
        self.tell(Input::Stop);
        self.ended().await;
    }

    /// Ends a server that has been replaced, once its calls have finished. Nothing more is said of it.
    pub fn retire(self: Arc<Self>) -> impl Future<Output = ()> {
        self.shared.lock().is_retired = true;
        async move { self.stop(Duration::MAX).await }
    }

    /// Ends the server for good, without waiting.
    pub fn abandon(&self) {
        self.tell(Input::Stop);
    }

    /// Whether the server, and its process, are gone for good.
    pub fn has_ended(&self) -> bool {
        self.shared.lock().ended
    }

    pub(super) async fn ended(&self) {
        until(&self.changed, || self.has_ended().then_some(())).await;
    }
}
