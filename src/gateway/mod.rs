//! The library's entry: opens a roster, owns the parts below, reloads and shuts down.

mod client;
#[cfg(feature = "cli")]
pub mod fix;
mod goal;
mod history;
mod reload;
mod sessions;
#[cfg(feature = "cli")]
pub mod watch;

use std::{sync::Arc, time::Duration};

pub use client::{CallError, Client, Identity, Transport};
use futures_util::future::join_all;
pub use goal::{Goal, Unmet};
use reload::Reloads;
pub(crate) use reload::RestartError;
use serde_json::value::RawValue;
use tokio::time::timeout;

use crate::{
    catalog::{NoneUsable, Scope},
    config::{Roster, ServerConfig, Settings, User},
    discovery::{Audience, Context, Declared, Mode, Server, Status},
    guard::Guard,
    os::process,
    relay::{self, NoSuchServer, Relay},
    report::{Failure, Report, State},
    state::StateDir,
    tasks::{Budget, until},
    telemetry::{Subscription, Telemetry},
    upstream::dial::Dialer,
};

/// How a gateway runs. The default retries failed servers, exports nothing and keeps nothing on disk.
#[derive(Clone, Default)]
pub struct Options {
    /// Whether each server gets one attempt, or is kept open.
    pub mode: Mode,
    /// Where spans, metrics and events go.
    pub telemetry: Telemetry,
    /// Where logins, steers and cached catalogues are kept.
    pub state: Option<StateDir>,
    /// Opens connections to URLs.
    pub dialer: Dialer,
    /// There will be one client, on stdio, and servers are to be told what it can do.
    pub single_client: bool,
}

/// A roster's servers, opened and served as one. Dropping it kills them; [`shutdown`](Self::shutdown) asks first.
pub struct Gateway {
    relay: Arc<Relay>,
    single_client: bool,
    /// The client behind [`call_tool`](Self::call_tool).
    own_client: Client,
    reloads: Reloads,
}

/// What [`Gateway::open`] found.
pub struct Opened {
    /// Serves the usable servers, and goes on retrying the rest.
    pub gateway: Gateway,
    /// The names of the servers that take calls.
    pub usable: Vec<String>,
    /// Each failed or degraded server's name, and why.
    pub failures: Vec<(String, Failure)>,
}

/// Where one server stands. [`Gateway::report`] has more, in the form that commands print.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its entry's name.
    pub name: String,
    /// Whether it takes calls.
    pub state: State,
    /// Why it is failed or degraded.
    pub failure: Option<Arc<Failure>>,
}

impl Gateway {
    /// Opens all of `roster` at once, and returns when each server is usable or has failed.
    ///
    /// # Errors
    /// If there are enabled servers and none is usable. The error names each one's stage and reason.
    pub async fn open(roster: Roster, options: Options) -> Result<Opened, NoneUsable> {
        let gateway = Self::start(roster, options);
        let report = gateway.settled().await;
        let (mut usable, mut failures) = (Vec::new(), Vec::new());
        for ServerStatus { name, state, failure } in gateway.servers() {
            usable.extend(state.is_usable().then(|| name.clone()));
            failures.extend(failure.map(|failure| (name, Arc::unwrap_or_clone(failure))));
        }
        match NoneUsable::in_report(report) {
            Ok(_) => Ok(Opened { gateway, usable, failures }),
            Err(none_usable) => {
                gateway.shutdown(Duration::ZERO).await;
                Err(none_usable)
            }
        }
    }

    /// Starts opening all of `roster` in the background of the current Tokio runtime.
    pub fn start(roster: Roster, options: Options) -> Self {
        let Options { mode, telemetry, state, dialer, single_client } = options;
        let guard = Guard::new(&roster.settings.guard, state.clone(), telemetry.clone());
        let reloads = Reloads::new(&roster.settings);
        let context = Arc::new(Context::new(mode, roster.settings, telemetry, state, dialer));
        let relay = Relay::new(context.clone(), guard.clone());
        let gateway =
            Self { own_client: Client::new(&relay, Identity::default()), relay, single_client, reloads };
        gateway.direct_audit_log();
        gateway.relay.set_servers(
            roster.servers.into_iter().map(|config| gateway.launch(Arc::new(config), None)).collect(),
        );

        let relay = gateway.relay.clone();
        context.tasks.spawn(async move {
            all_settled(&relay).await;
            relay.context.discovery.finish();
        });
        context.tasks.spawn(async move { guard.watch_steers().await });
        if single_client {
            context.tasks.spawn(open_without_the_client(gateway.relay.clone()));
        }
        gateway
    }

    /// A new client. It is cheap, so make one for each conversation.
    pub fn client(&self, identity: Identity) -> Client {
        Client::new(&self.relay, identity)
    }

    /// [`Client::call_tool_raw`], for a program whose calls are all one session.
    pub async fn call_tool(&self, name: &str, arguments: &RawValue) -> Result<Box<RawValue>, CallError> {
        self.own_client.call_tool_raw(name, arguments).await
    }

    /// The settings in force.
    pub fn settings(&self) -> Arc<Settings> {
        self.relay.context.settings()
    }

    /// Where every server stands now.
    pub fn report(&self) -> Report {
        self.relay.report(&Scope::All)
    }

    /// Each server's state and failure now, in the order of the config.
    pub fn servers(&self) -> Vec<ServerStatus> {
        let status_of = |server: &Arc<Server>| {
            let Status { state, failure, .. } = server.status();
            ServerStatus { name: server.name().into(), state, failure }
        };
        self.relay.reported_servers().iter().map(status_of).collect()
    }

    /// The report, once no server is starting.
    pub async fn settled(&self) -> Report {
        all_settled(&self.relay).await;
        self.report()
    }

    /// The recent events, and then each new one.
    pub fn events(&self) -> Subscription {
        self.telemetry().subscribe()
    }

    /// The gateway's spans, metrics and events.
    pub fn telemetry(&self) -> &Telemetry {
        &self.relay.context.telemetry
    }

    /// Marks the lists of these servers, or of all, stale, and ends their backoff waits.
    pub fn refresh(&self, servers: &[String]) -> Result<(), NoSuchServer> {
        for server in self.relay.select(servers)? {
            server.lists().refresh();
        }
        Ok(())
    }

    /// Starts a server anew.
    pub fn restart(&self, server: &str) -> Result<(), NoSuchServer> {
        for server in self.relay.select(&[server.to_owned()])? {
            server.restart();
        }
        Ok(())
    }

    /// Lets calls in flight finish for at most `drain`, then ends every server and every task.
    pub async fn shutdown(&self, drain: Duration) {
        self.relay.close();
        let mut servers = self.relay.select(&[]).unwrap_or_default();
        servers.extend(self.reloads.take_retiring());
        join_all(servers.iter().map(|server| server.stop(drain))).await;
        self.relay.context.tasks.end().await;
        process::launches_finished().await;
        self.relay.context.discovery.finish();
        self.telemetry().audit().flush().await;
    }

    /// Ends what clients hold open without a server working on it, so that a drain does not wait for that.
    pub(crate) fn close_streams(&self) {
        self.relay.close();
    }

    /// The scope of a client of `user` that asks for the one server of that name.
    pub(crate) fn scope_for(&self, user: &User, server: &str) -> Result<Scope, NoSuchServer> {
        self.relay.check_names(user, &[server]).map(|()| Scope::One(server.into()))
    }

    /// Makes task ids with `key`, so that all gateways that have it take the same ids. It must come before any call.
    pub fn sign_tasks_with(&self, key: String) {
        self.relay.sign_tasks_with(key);
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.relay.context.budget
    }

    pub(crate) fn guard(&self) -> &Guard {
        &self.relay.guard
    }

    /// Ends when the settings are next replaced, counting from this call.
    pub(crate) fn next_reload(&self) -> impl Future<Output = ()> {
        self.relay.context.reloaded.notified()
    }

    pub(crate) fn relay(&self) -> &Arc<Relay> {
        &self.relay
    }

    /// A command that only tries the servers leaves the log to the gateway that serves them.
    fn direct_audit_log(&self) {
        if self.relay.context.mode != Mode::Once {
            self.telemetry().audit().set_file(self.settings().audit.as_deref());
        }
    }

    fn launch(&self, config: Arc<ServerConfig>, predecessor: Option<Arc<Server>>) -> Arc<Server> {
        let audience = if self.single_client {
            Audience::OnlyClient(self.relay.only_client.declared())
        } else {
            Audience::Everyone
        };
        Server::start(config, audience, &self.relay.context, predecessor)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.relay.close();
        self.relay.context.tasks.abort();
    }
}

impl std::fmt::Debug for Opened {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Opened")
            .field("usable", &self.usable)
            .field("failures", &self.failures)
            .finish_non_exhaustive()
    }
}

/// An only client that says nothing must not keep `status` and `wait` from ever seeing a server open.
async fn open_without_the_client(relay: Arc<Relay>) {
    let context = &relay.context;
    let spoke = until(&context.changed, || relay.only_client.declared());
    if timeout(context.settings().startup_wait, spoke).await.is_err()
        && relay.only_client.declared().is_none()
    {
        for server in relay.servers().iter() {
            server.declare(Declared::shared(&context.settings()));
        }
    }
}

async fn all_settled(relay: &Relay) {
    relay::until_none(relay, |server| server.state() == State::Starting).await;
}
