//! The library's entry: opens a roster, owns the parts below, reloads and shuts down.

mod call;
pub mod fix;
mod goal;
mod reload;
pub mod watch;

use std::{sync::Arc, time::Duration};

pub use call::CallError;
use futures_util::future::join_all;
pub use goal::{Goal, Unmet};
use parking_lot::Mutex;

use crate::{
    catalog::{NoneUsable, Scope},
    config::{Roster, ServerConfig},
    discovery::{Audience, Context, Mode, Server},
    guard::Guard,
    os::process,
    relay::{Client, NoSuchServer, Relay},
    report::{Failure, Report, State},
    state::StateDir,
    telemetry::{Subscription, Telemetry},
    upstream::dial::Dialer,
    wire,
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
    own_client: Arc<Client>,
    /// Servers that a reload has replaced, while their calls finish.
    retiring: Mutex<Vec<Arc<Server>>>,
    reload_error: Mutex<Option<String>>,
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

impl Gateway {
    /// Opens all of `roster` at once, and returns when each server is usable or has failed.
    ///
    /// # Errors
    /// If there are enabled servers and none is usable. The error names each one's stage and reason.
    pub async fn open(roster: Roster, options: Options) -> Result<Opened, NoneUsable> {
        let gateway = Self::start(roster, options);
        let report = gateway.settled().await;
        let (mut usable, mut failures) = (Vec::new(), Vec::new());
        for server in gateway.relay.servers().iter() {
            let status = server.status();
            if status.state.is_usable() {
                usable.push(server.name().to_owned());
            }
            if let Some(failure) = status.failure {
                failures.push((server.name().to_owned(), Arc::unwrap_or_clone(failure)));
            }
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
        wire::buffer::prime_allocator();
        let guard = Guard::new(&roster.settings.guard, state.clone(), telemetry.clone());
        let context = Arc::new(Context::new(mode, roster.settings, telemetry, state, dialer));
        let relay = Relay::new(context.clone(), guard.clone());
        let gateway = Self {
            relay,
            single_client,
            own_client: Client::embedded(),
            retiring: Mutex::default(),
            reload_error: Mutex::default(),
        };
        gateway
            .relay
            .set_servers(roster.servers.into_iter().map(|config| gateway.launch(config, None)).collect());

        let relay = gateway.relay.clone();
        context.tasks.spawn(async move {
            all_settled(&relay).await;
            relay.context.discovery.finish();
        });
        context.tasks.spawn(async move { guard.watch_steers().await });
        gateway
    }

    /// Where every server stands now.
    pub fn report(&self) -> Report {
        self.relay.report(&Scope::All)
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
            server.refresh();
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
        servers.append(&mut self.retiring.lock());
        join_all(servers.iter().map(|server| server.stop(drain))).await;
        self.relay.context.tasks.end().await;
        process::launches_finished().await;
        self.relay.context.discovery.finish();
    }

    pub(crate) fn relay(&self) -> &Arc<Relay> {
        &self.relay
    }

    fn launch(&self, config: ServerConfig, predecessor: Option<Arc<Server>>) -> Arc<Server> {
        let audience =
            if self.single_client { Audience::OnlyClient(self.relay.declared()) } else { Audience::Everyone };
        Server::start(Arc::new(config), audience, &self.relay.context, predecessor)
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

async fn all_settled(relay: &Relay) {
    relay.until_none(|server| server.state() == State::Starting).await;
}
