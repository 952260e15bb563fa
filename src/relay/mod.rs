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
mod rates;
mod selection;
mod server_requests;
mod settling;
mod setup;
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
pub use setup::{changes_setup, setup_of};

use self::{
    answer::LastWording,
    bridge::{Elicitations, Parking},
    catalogs::Catalogs,
    instances::Instances,
    rates::Rates,
    subscriptions::Subscriptions,
    task_ids::TaskIds,
    uris::HandedOutUris,
};
use crate::{
    catalog::{self, Catalog, Inventory, Member, Scope},
    config::{Rights, Settings, User},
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
    rates: Rates,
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
            subscriptions: Arc::new(Subscriptions::new(context.clone())),
            catalogs: Catalogs::new(context.clone()),
            instances: Instances::new(context.clone(), guard.clone()),
            rates: Rates::new(Instant::now()),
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
        self.instances.prune(&servers);
        self.catalogs.set_servers(servers);
        self.context.changed.notify_waiters();
    }

    /// Tells the clients whose users get something else than under the settings `before`.
    pub fn announce_rights(&self, before: &Settings) {
        let now = self.context.settings();
        self.subscriptions.announce_to(|client| {
            let Some(was) = client.user() else { return false };
            // A named user's groups are in the config, and a client that only listens brings no new ones.
            let is = now.user(was.name()).filter(|_| before.user(was.name()) == Some(&was)).unwrap_or(&was);
            client.claim(is);
            shows_otherwise(before.access.rights_of(&was), now.access.rights_of(is))
        });
    }

    /// Whether `client` is `user`'s. If so, it takes over that user's present groups and token, and is told to
    /// list again if those groups give it something else.
    pub fn claim(&self, client: &ClientState, user: &Arc<User>) -> bool {
        let regrouped = client.user().filter(|before| before.groups() != user.groups());
        let is_theirs = client.claim(user);
        if is_theirs && let Some(before) = regrouped {
            let access = &self.context.settings().access;
            if shows_otherwise(access.rights_of(&before), access.rights_of(user)) {
                self.subscriptions.announce_to(|listening| listening.id == client.id);
            }
        }
        is_theirs
    }

    /// Makes task ids with `key`, in the place of the one in the state folder.
    pub fn sign_tasks_with(&self, key: String) {
        self.tasks.sign_with(key);
    }

    /// Fails for the first of `names` that is no server of `user`'s, as if there were no others.
    pub fn check_names(&self, user: &User, names: &[impl AsRef<str>]) -> Result<(), NoSuchServer> {
        let (servers, rights) = (self.servers(), self.context.settings().access.rights_of(user));
        let is_theirs =
            |server: &&Arc<Server>| rights.as_ref().is_none_or(|it| it.grant(&server.config()).is_some());
        let is_named = |name: &str| servers.iter().filter(|it| it.name() == name).any(|it| is_theirs(&it));
        let Some(unknown) = names.iter().map(AsRef::as_ref).find(|name| !is_named(name)) else {
            return Ok(());
        };
        let error =
            NoSuchServer::among(unknown, servers.iter().filter(is_theirs).map(|server| server.name()));
        Err(if user.is_owner() { error } else { error.for_user(user) })
    }

    /// [`select`](Self::select), among the servers that `client` uses.
    fn select_for(&self, client: &ClientState, names: &[String]) -> Result<Vec<Arc<Server>>, NoSuchServer> {
        let Some(user) = client.user() else { return self.select(names) };
        self.check_names(&user, names)?;
        let view = self.view(client);
        let own = view.members.iter().map(|member| member.server.clone());
        Ok(own.filter(|server| names.is_empty() || names.iter().any(|name| name == server.name())).collect())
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

    /// Where the client's servers stand, as far as its user may know.
    fn report_for(&self, client: &ClientState) -> Report {
        if client.principal().is_none() && !self.catalogs.any_needs_user() {
            return self.report(&client.scope);
        }
        Report { servers: self.view(client).members.iter().map(Member::report).collect() }
    }

    /// What the servers in `scope` offer now.
    pub fn catalog(&self, scope: &Scope) -> Arc<Catalog> {
        self.catalogs.get(scope, None)
    }

    /// Every tool, with what the user of that name gets of it and by which rule. They are in `groups`, and in
    /// those that the config gives them. With no name it is the owner's.
    pub fn inventory_for(&self, name: Option<&str>, groups: &[String]) -> Inventory {
        let settings = self.context.settings();
        let user = name.map_or_else(User::owner, |name| {
            let configured = settings.user(name).map_or(&[][..], |user| user.groups());
            User::new(name, [configured, groups].concat()).into()
        });
        let servers = self.instances.seen_by(user.id(), &self.servers());
        self.catalogs.make(&servers, &Scope::All, None, None).inventory_for(&user, &settings.access)
    }

    /// The rules for the client's user. None for the owner, whom none binds.
    fn rights_of(&self, client: &ClientState) -> Option<Rights> {
        client.user().and_then(|user| self.context.settings().access.rights_of(&user))
    }

    /// The catalog as `client` sees it: what its rules allow, with its own instances in the place of shared servers.
    fn view(&self, client: &ClientState) -> Arc<Catalog> {
        self.instances.view(client, self.rights_of(client), &self.catalogs)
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

/// Whether a user's lists differ under the two rights. The owner has none, and always sees everything.
fn shows_otherwise(before: Option<Rights>, now: Option<Rights>) -> bool {
    before.zip(now).is_some_and(|(before, now)| !before.shows_the_same_as(&now))
}
