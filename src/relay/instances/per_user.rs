//! The instances that all of one user's clients share, and no other user's.
//!
//! The configured server then only supplies the lists that a user sees before their first call. One that is
//! opened with each user's own credentials supplies nothing, and a user gets their instance at their first request.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::time::sleep_until;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{is_same_entry, seen_among};
use crate::{
    catalog::{Catalog, Scope},
    config::{Rights, Sharing, Target, User},
    discovery::{Audience, Context, Principal, Server},
    guard::Guard,
    relay::{
        answer::NoResult,
        catalogs::{Catalogs, View},
        client::ClientState,
        observer::restart_notice,
    },
    upstream::{Fault, auth::Credentials},
};

/// Past this many, the user who has been silent longest loses their instances.
const MAX_USERS: usize = 4096;
/// A user who has sent nothing for this long gives up a process to one who needs it.
const AWAY_AFTER: Duration = Duration::from_secs(600);

/// By the user's name, which the owner lacks.
type Holders = HashMap<Option<Arc<str>>, Holder>;

pub(in crate::relay) struct PerUser {
    context: Arc<Context>,
    guard: Guard,
    holders: Arc<Mutex<Holders>>,
}

struct Holder {
    /// With the groups of their latest request.
    user: Arc<User>,
    last_request: Instant,
    servers: Vec<Arc<Server>>,
    views: HashMap<Scope, View>,
    /// Dropping it ends the wait for their silence.
    _timer: DropGuard,
}

impl PerUser {
    pub fn new(context: Arc<Context>, guard: Guard) -> Self {
        Self { context, guard, holders: Arc::default() }
    }

    pub fn all(&self) -> Vec<Arc<Server>> {
        self.holders.lock().values().flat_map(|holder| holder.servers.iter().cloned()).collect()
    }

    /// The instances of the user of that name.
    pub fn of(&self, name: Option<&Arc<str>>) -> Vec<Arc<Server>> {
        self.holders.lock().get(&name.cloned()).map(|holder| holder.servers.clone()).unwrap_or_default()
    }

    pub fn note_request(&self, client: &ClientState, at: Instant) {
        if let Some(holder) = self.holders.lock().get_mut(&client.principal().cloned()) {
            (holder.user, holder.last_request) = (client.user().unwrap_or_else(User::owner), at);
        }
    }

    /// The catalog of a client whose user has instances, or else `rights` back.
    pub fn view(
        &self,
        client: &ClientState,
        rights: Option<Rights>,
        catalogs: &Catalogs,
    ) -> Result<Arc<Catalog>, Option<Rights>> {
        let mut holders = self.holders.lock();
        let Some(Holder { servers, views, .. }) = holders.get_mut(&client.principal().cloned()) else {
            return Err(rights);
        };
        let view = views.entry(client.scope.clone()).or_default();
        Ok(catalogs.renew(view, &client.scope, rights, || seen_among(&catalogs.servers(), servers)))
    }

    /// The server that takes the requests of this client's user: `server` itself, or their instance of it.
    pub fn server_for(&self, client: &ClientState, server: &Arc<Server>) -> Result<Arc<Server>, NoResult> {
        let own = match server.audience {
            Audience::User(_) => Some(server.clone()),
            Audience::Everyone if self.is_apart(client, server) => {
                self.of(client.principal()).into_iter().find(|own| is_same_entry(own, server))
            }
            _ => return Ok(server.clone()),
        };
        if own.as_ref().is_none_or(|own| own.is_dormant()) {
            self.make_room(server)?;
        }
        Ok(own.unwrap_or_else(|| self.open(client, server, Credentials::default())))
    }

    /// The user's instance of a `configured` server. If they have none, it is opened with `credentials`.
    pub fn open(&self, client: &ClientState, configured: &Server, credentials: Credentials) -> Arc<Server> {
        let (name, mut holders) = (client.principal().cloned(), self.holders.lock());
        if holders.len() >= MAX_USERS && !holders.contains_key(&name) {
            let silent = holders.iter().min_by_key(|(_, holder)| holder.last_request);
            let ended = silent.map(|(name, _)| name.clone()).and_then(|name| holders.remove(&name));
            retire(&self.context, ended.map(|holder| holder.servers).unwrap_or_default());
        }
        let holder = holders.entry(name.clone()).or_insert_with(|| self.holder(client));
        if let Some(own) = holder.servers.iter().find(|own| is_same_entry(own, configured)) {
            return own.clone();
        }
        let user = Principal { name, ..Principal::default() };
        user.delegation.update(credentials);
        let instance = Server::start(configured.config(), Audience::User(user), &self.context, None);
        holder.servers.push(instance.clone());
        instance
    }

    /// Ends the instances of entries that are not among `configured`, and of servers that are no longer their user's.
    pub fn prune(&self, configured: &[Arc<Server>]) {
        let settings = self.context.settings();
        for Holder { user, servers, views, .. } in self.holders.lock().values_mut() {
            let is_kept = |own: &Arc<Server>| {
                configured.iter().any(|it| is_same_entry(it, own))
                    && settings.access.shows(user, &own.config())
            };
            retire(&self.context, servers.extract_if(.., |own| !is_kept(own)).collect());
            views.clear();
        }
    }

    /// Whether the server could keep something of one user's requests where another's would find it.
    fn is_apart(&self, client: &ClientState, server: &Server) -> bool {
        let config = server.config();
        let has_others = || client.principal().is_some() || self.context.settings().has_users();
        let keeps_state = || match &config.target {
            Ok(Target::Process(_)) => true,
            Ok(Target::Remote(_)) => {
                server.status().offer.agreement.is_none_or(|it| !it.revision.is_stateless())
            }
            Err(_) => false,
        };
        config.enabled
            && (config.needs_user()
                || (config.options.sharing == Sharing::PerUser && has_others() && keeps_state()))
    }

    /// Keeps a server's processes within `limits.instances`, if need be by ending that of a user who is away.
    fn make_room(&self, server: &Arc<Server>) -> Result<(), NoResult> {
        if !matches!(server.config().target, Ok(Target::Process(_))) {
            return Ok(());
        }
        let limit = self.context.settings().limits.instances;
        let mut holders = self.holders.lock();
        let is_running = |own: &Arc<Server>| own.name() == server.name() && !own.is_dormant();
        let running: Vec<_> = holders
            .values_mut()
            .filter_map(|it| Some((it.servers.iter().position(is_running)?, it)))
            .collect();
        if running.len() < limit {
            return Ok(());
        }
        let away = running.into_iter().filter(|(at, holder)| {
            holder.last_request.elapsed() >= AWAY_AFTER && holder.servers[*at].is_unused()
        });
        let Some((at, holder)) = away.min_by_key(|(_, holder)| holder.last_request) else {
            return Err(NoResult::refused_for(server, &Fault::Limit { setting: "limits.instances", limit }));
        };
        holder.views.clear();
        let ended = holder.servers.remove(at);
        self.guard.tell_user(holder.user.id().map(|it| &**it), server.name(), &restart_notice(server));
        retire(&self.context, vec![ended]);
        Ok(())
    }

    /// A user never says that they leave, so they are given as long as a session would be.
    fn holder(&self, client: &ClientState) -> Holder {
        let (holders, context, name) =
            (self.holders.clone(), self.context.clone(), client.principal().cloned());
        let timer = CancellationToken::new();
        let release = timer.clone().run_until_cancelled_owned(async move {
            while let Some(due) = release_if_silent(&holders, &name, &context) {
                sleep_until(due.into()).await;
            }
        });
        self.context.tasks.spawn(async move { _ = release.await });
        Holder {
            user: client.user().unwrap_or_else(User::owner),
            last_request: Instant::now(),
            servers: Vec::new(),
            views: HashMap::new(),
            _timer: timer.drop_guard(),
        }
    }
}

/// Ends the instances of a user who has left, or says when to look again.
fn release_if_silent(
    holders: &Mutex<Holders>,
    name: &Option<Arc<str>>,
    context: &Context,
) -> Option<Instant> {
    let (mut holders, now, patience) = (holders.lock(), Instant::now(), context.settings().session_timeout);
    let holder = holders.get(name)?;
    let is_in_use = holder.servers.iter().any(|own| !own.is_unused());
    let due = if is_in_use { now } else { holder.last_request } + patience;
    if due <= now {
        retire(context, holders.remove(name)?.servers);
    }
    (due > now).then_some(due)
}

/// Each call has its own deadline, so the wait for those in flight is bounded.
fn retire(context: &Context, servers: Vec<Arc<Server>>) {
    for server in servers {
        context.tasks.spawn(server.retire());
    }
}
