//! A request's way there and back, between any client and any server.
//!
//! [`call`] shows that way, phase by phase. The other modules hold the state that the phases work on,
//! and `observer` passes on what servers say outside any call.

mod answer;
mod bridge;
mod call;
mod caller;
mod catalogs;
mod client;
mod extensions;
mod greeting;
mod instances;
mod introduction;
mod lists;
mod notifications;
mod observer;
mod outbox;
mod own_tools;
mod selection;
mod server_requests;
mod settling;
mod subscriptions;
mod task_ids;
mod upstream_request;
mod uris;

use std::{
    num::NonZero,
    sync::{Arc, Weak},
    time::Instant,
};

pub use answer::{Answered, Reply, ReplyKind};
pub use call::{Arrival, OverHttp, begin};
pub use client::{ClientState, HttpConnection, Link};
pub use greeting::OnlyClient;
pub use notifications::take_notification;
pub use outbox::{Outbox, Outgoing};
pub use selection::NoSuchServer;
pub use settling::{until_deadlines, until_none};

use self::{
    answer::LastWording,
    bridge::{Elicitations, Parking},
    catalogs::Catalogs,
    instances::Instances,
    subscriptions::Subscriptions,
    task_ids::TaskIds,
    uris::HandedOutUris,
};
use crate::{
    catalog::{self, Catalog, Scope},
    discovery::{Audience, Context, List, Observer, Server},
    guard::Guard,
    report::Report,
};

/// How many handed-out URIs, tasks and URL elicitations are remembered, of each.
const REMEMBERED: NonZero<usize> = NonZero::new(16_384).unwrap();

/// The state that a gateway's calls share. Each part owns its own fields and locks.
pub struct Relay {
    pub context: Arc<Context>,
    pub guard: Guard,
    started: Instant,
    pub only_client: OnlyClient,
    pub subscriptions: Arc<Subscriptions>,
    catalogs: Catalogs,
    instances: Instances,
    parking: Arc<Parking>,
    elicitations: Elicitations,
    tasks: TaskIds,
    uris: HandedOutUris,
    wording: LastWording,
}

impl Relay {
    /// A relay that observes the servers of `context`, and has none yet.
    pub fn new(context: Arc<Context>, guard: Guard) -> Arc<Self> {
        let relay = Arc::new(Self {
            only_client: OnlyClient::default(),
            started: Instant::now(),
            subscriptions: Arc::default(),
            catalogs: Catalogs::new(context.clone()),
            instances: Instances::new(context.clone(), guard.clone()),
            parking: Arc::default(),
            elicitations: Elicitations::default(),
            tasks: TaskIds::new(context.clone()),
            uris: HandedOutUris::default(),
            wording: LastWording::default(),
            context,
            guard,
        });
        relay.context.observe(Arc::downgrade(&relay) as Weak<dyn Observer>);
        relay
    }

    /// Every configured server, in the order of the config.
    pub fn servers(&self) -> Arc<[Arc<Server>]> {
        self.catalogs.servers()
    }

    /// Serves these servers from now on. Subscriptions pass to those that replace others.
    pub fn set_servers(&self, servers: Vec<Arc<Server>>) {
        self.subscriptions.move_to(|client, server| self.instances.successor(client, server, &servers));
        self.catalogs.set_servers(servers);
        self.context.changed.notify_waiters();
    }

    /// The servers of these names, or all if there is no name, with their clients' instances of them.
    pub fn select(&self, names: &[String]) -> Result<Vec<Arc<Server>>, NoSuchServer> {
        let servers = self.servers();
        NoSuchServer::check(names, servers.iter().map(|server| server.name()))?;
        let all = servers.iter().cloned().chain(self.instances.all());
        Ok(all.filter(|server| names.is_empty() || names.iter().any(|name| name == server.name())).collect())
    }

    /// One server for each entry: the one whose state a report shows.
    pub fn reported_servers(&self) -> Vec<Arc<Server>> {
        self.instances.reported_servers(&self.servers())
    }

    /// Where the servers in `scope` stand.
    pub fn report(&self, scope: &Scope) -> Report {
        let mut servers = self.reported_servers();
        servers.retain(|server| scope.includes(server.name()));
        let mut report = Report { servers: servers.iter().map(|server| server.report()).collect() };
        catalog::warn_of_tool_limits(&servers, self.context.settings().search.is_some(), &mut report);
        report
    }

    /// What the servers in `scope` offer now.
    pub fn catalog(&self, scope: &Scope) -> Arc<Catalog> {
        self.catalogs.get(scope)
    }

    /// The catalog as `client` sees it, with its own instances in the place of shared servers.
    fn view(&self, client: &ClientState) -> Arc<Catalog> {
        self.instances.view(client, &self.catalogs).unwrap_or_else(|| self.catalog(&client.scope))
    }

    /// The client that has `server` to itself, if one has.
    fn sole_client_of(&self, server: &Server) -> Option<Arc<ClientState>> {
        match server.audience {
            Audience::OnlyClient(_) => self.only_client.get(),
            Audience::Instance { client, .. } => self.subscriptions.session(client),
            _ => None,
        }
    }

    /// Tells clients to list again those of `lists` in which `server` has entries.
    pub fn announce(&self, server: &Server, lists: &[List]) {
        let status = server.status();
        let lists: Vec<_> =
            lists.iter().copied().filter(|&list| !status.offer[list].entries.is_empty()).collect();
        self.changed(server, &lists);
    }

    /// Cancels a client's requests, and ends its subscriptions and its instances.
    pub fn end_client(&self, client: &ClientState) {
        let Some(session) = client.session.as_ref().filter(|session| session.end()) else { return };
        self.instances.release(client.id);
        self.subscriptions.leave(&(client.id, None));
        self.guard.connection_ended(&session.key);
        if let Some(revision) = client.revision() {
            self.context.telemetry.session_ended(client.transport, revision.as_str(), session.since);
        }
    }

    /// Ends what clients hold open: listens get their result, and parked calls are cancelled.
    pub fn close(&self) {
        self.subscriptions.closing.cancel();
        self.parking.clear();
    }
}
