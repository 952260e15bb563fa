//! Instances: a server's process or session that one client has to itself.
//!
//! A client gets one where the entry says `"sharing": "per-session"`. The shared server then only
//! supplies the lists that clients see before their first call. A client also gets one of a server that
//! sends requests, where it could otherwise be sent another client's (see `called_by`). What each user has
//! to themselves is in `per_user`.

mod called_by;
mod per_user;
mod senders;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::sleep_until;

use self::{
    called_by::CalledBy,
    per_user::PerUser,
    senders::{Senders, named_session},
};
use super::{
    answer::NoResult,
    caller::Caller,
    catalogs::{Catalogs, View},
    client::{ClientState, capabilities::can_be_asked},
};
use crate::{
    catalog::Catalog,
    config::{Rights, Sharing},
    discovery::{Audience, Context, Declared, List, Principal, Server},
    guard::Guard,
    report::{Cause, Failure, Stage, State},
    upstream::{Fault, auth::Credentials},
};

pub(super) struct Instances {
    context: Arc<Context>,
    guard: Guard,
    /// By their owner's id.
    owned: Arc<Mutex<HashMap<u64, Owned>>>,
    pub per_user: PerUser,
    senders: Senders,
    pub called_by: CalledBy,
}

/// One client's instances, which end when this is dropped.
struct Owned {
    owner: Arc<ClientState>,
    declared: Declared,
    servers: Vec<Arc<Server>>,
    view: View,
}

impl Drop for Owned {
    fn drop(&mut self) {
        for server in &self.servers {
            server.abandon();
        }
    }
}

impl Instances {
    pub fn new(context: Arc<Context>, guard: Guard) -> Self {
        let per_user = PerUser::new(context.clone(), guard.clone());
        Self {
            context,
            guard,
            per_user,
            owned: Arc::default(),
            senders: Senders::default(),
            called_by: CalledBy::default(),
        }
    }

    pub fn all(&self) -> Vec<Arc<Server>> {
        let mut all = self.per_user.all();
        all.extend(self.owned.lock().values().flat_map(|owned| owned.servers.iter().cloned()));
        all
    }

    /// Finds whose instances an HTTP request uses, and notes that this client is still there.
    pub fn recognize(&self, caller: &Caller) {
        self.per_user.note_request(&caller.client, caller.arrived);
        let Some(connection) = &caller.connection else { return };
        if caller.client.session.is_none() {
            caller
                .client
                .sender
                .get_or_init(|| self.senders.of(caller, self.context.settings().store.is_some()));
        }
        if let Some(session) = &caller.client.owner().session {
            session.note_request(caller.arrived, connection);
        }
    }

    /// Hands the caller's credentials to a server that is opened with them, and opens it if this is their first.
    pub fn delegate(&self, caller: &Caller, server: &Server) {
        let config = server.config();
        let credentials = Credentials {
            token: caller.client.user().and_then(|user| Some(user.token()?.into())),
            headers: caller.headers_for(&config).collect(),
        };
        let Some(user) = server.audience.principal() else {
            return drop(self.per_user.open(&caller.client, server, credentials));
        };
        if !user.delegation.update(credentials) {
            return;
        }
        match server.state() == State::Failed && is_refused_credential(server) {
            true => server.restart(),
            false => List::ALL.into_iter().for_each(|list| server.lists().distrust(list)),
        }
    }

    /// The server that takes this caller's requests: `server` itself, or the caller's instance of it.
    pub fn server_for(&self, caller: &Caller, server: &Arc<Server>) -> Result<Arc<Server>, NoResult> {
        if let Audience::Instance { .. } = server.audience {
            if server.is_dormant() {
                self.make_room(server)?;
            }
            self.widen_capabilities(caller);
        }
        if !server.audience.is_shared() {
            return Ok(server.clone());
        }
        if !is_per_session(server) {
            let server = self.per_user.server_for(&caller.client, server)?;
            return Ok(self.instance_to_be_asked(caller, &server).unwrap_or(server));
        }
        // One program may serve many users, so sharing a process by its address would mix their state.
        if caller.client.session.is_none() && named_session(caller).is_none() {
            return Err(NoResult::for_all_to_read(server, unnamed_client()));
        }
        self.instance_for(&caller.client, server, || caller.declared())
    }

    /// What takes the place of a client's `server` among reloaded `servers`, if it has been replaced.
    pub fn successor(
        &self,
        client: &Arc<ClientState>,
        server: &Server,
        servers: &[Arc<Server>],
    ) -> Option<Arc<Server>> {
        let successor =
            servers.iter().find(|new| new.name() == server.name() && !is_same_entry(new, server))?;
        let declared = || match &server.audience {
            Audience::Instance { declared, .. } => declared.clone(),
            _ => Declared::shared(&self.context.settings()),
        };
        match is_per_session(successor) {
            true => self.instance_for(client, successor, declared).ok(),
            false => self.per_user.server_for(client, successor).ok(),
        }
    }

    /// Each of `shared` or one of its instances: a user's that is ready while it rests itself, or one that has
    /// failed while none is usable. A credential that was refused says nothing of the server.
    pub fn reported_servers(&self, shared: &[Arc<Server>]) -> Vec<Arc<Server>> {
        let instances = self.all();
        let reported = |shared: &Arc<Server>| {
            let own = || instances.iter().filter(|instance| is_same_entry(instance, shared));
            let takes_its_calls = |it: &&Arc<Server>| is_per_session(shared) || it.audience.is_shared();
            let stands_in = |it: &&Arc<Server>| it.audience.is_shared() && it.state() == State::Ready;
            let none_runs = own().all(|instance| !matches!(instance.state(), State::Ready | State::Degraded));
            let has_failed =
                |it: &&Arc<Server>| none_runs && it.state() == State::Failed && !is_refused_credential(it);
            let ready = own().find(stands_in).filter(|_| shared.state() == State::Idle);
            ready.or_else(|| own().filter(takes_its_calls).find(has_failed)).unwrap_or(shared).clone()
        };
        shared.iter().map(reported).collect()
    }

    /// The catalog of a client that has instances or whose user has, or else the one that all with its `rights` see.
    pub fn view(&self, client: &ClientState, rights: Option<Rights>, catalogs: &Catalogs) -> Arc<Catalog> {
        if let Some(Owned { servers, view, .. }) =
            self.owned.lock().get_mut(&client.sender.get().map_or(client.id, |sender| sender.id))
        {
            let of_user = || seen_among(&catalogs.servers(), &self.per_user.of(client.principal()));
            return catalogs.renew(view, &client.scope, rights, || seen_among(&of_user(), servers));
        }
        self.per_user
            .view(client, rights, catalogs)
            .unwrap_or_else(|rights| catalogs.get(&client.scope, rights))
    }

    /// The `configured` servers as the user of that name sees them.
    pub fn seen_by(&self, user: Option<&Arc<str>>, configured: &[Arc<Server>]) -> Vec<Arc<Server>> {
        seen_among(configured, &self.per_user.of(user))
    }

    /// Ends the instances that a reload has made outdated, or has taken from their users.
    pub fn prune(&self, configured: &[Arc<Server>]) {
        self.per_user.prune(configured);
        let settings = self.context.settings();
        for Owned { owner, servers, .. } in self.owned.lock().values_mut() {
            let Some(user) = owner.user() else { continue };
            for taken in servers.extract_if(.., |own| !settings.access.shows(&user, &own.config())) {
                self.context.tasks.spawn(taken.retire());
            }
        }
    }

    /// Ends the instances of the client of that id.
    pub fn release(&self, client: u64) {
        let ended = self.owned.lock().remove(&client);
        drop(ended);
    }

    /// A stateless client declares for each request only what that needs, so its capabilities add up.
    fn widen_capabilities(&self, caller: &Caller) {
        let mut all = self.owned.lock();
        let Some(owned) = all.get_mut(&caller.client.owner().id).filter(|_| caller.is_stateless()) else {
            return;
        };
        let Some(more) = owned.declared.widened_by(&caller.declared()) else { return };
        owned.declared = more.clone();
        let servers = owned.servers.clone();
        drop(all);
        servers.iter().for_each(|instance| instance.declare(more.clone()));
    }

    fn find(&self, owner: &ClientState, shared: &Server) -> Option<Arc<Server>> {
        self.owned.lock().get(&owner.id)?.servers.iter().find(|own| is_same_entry(own, shared)).cloned()
    }

    /// The instance that a caller needs in order to get the requests of a server that others use too.
    /// Past `limits.instances` it has none, and its calls work as long as they ask nothing.
    fn instance_to_be_asked(&self, caller: &Caller, shared: &Arc<Server>) -> Option<Arc<Server>> {
        if !self.called_by.asks(shared) || !can_be_asked(&caller.capabilities()) {
            return None;
        }
        let owner = caller.client.owner();
        let existing = self.find(owner, shared);
        if existing.is_some() || !self.called_by.has_others(shared, owner) {
            return existing;
        }
        let instance = self.instance_for(&caller.client, shared, || caller.declared()).ok()?;
        if let Some(key) = caller.client.key() {
            let notice = format!(
                "From this call on, the server {} runs apart for this client, so that its requests reach the \
                 right one. What it held in memory from earlier calls is not there.",
                shared.name()
            );
            self.guard.tell(shared.name(), Some(key), &notice);
        }
        Some(instance)
    }

    fn instance_for(
        &self,
        client: &Arc<ClientState>,
        shared: &Arc<Server>,
        declared: impl FnOnce() -> Declared,
    ) -> Result<Arc<Server>, NoResult> {
        let owner = client.owner();
        if let Some(instance) = self.find(owner, shared) {
            return Ok(instance);
        }
        self.make_room(shared)?;
        let declared = self.owned.lock().get(&owner.id).map_or_else(declared, |owned| owned.declared.clone());
        let anew = || Principal { name: client.principal().cloned(), ..Principal::default() };
        let user = shared.audience.principal().cloned().unwrap_or_else(anew);
        let audience = Audience::Instance { client: owner.id, declared: declared.clone(), user };
        let instance = Server::start(shared.config(), audience, &self.context, None);
        let mut all = self.owned.lock();
        let owned = all.entry(owner.id).or_insert_with(|| {
            if client.session.is_none() {
                self.release_when_silent(owner.clone());
            }
            Owned { owner: owner.clone(), declared, servers: Vec::new(), view: View::default() }
        });
        // An instance of an outdated entry is left to the reload, which lets its calls finish.
        owned.servers.retain(|outdated| outdated.name() != instance.name());
        owned.servers.push(instance.clone());
        Ok(instance)
    }

    /// Stays within `limits.instances`, if need be by ending the instance whose client left longest ago.
    fn make_room(&self, server: &Arc<Server>) -> Result<(), NoResult> {
        let limit = self.context.settings().limits.instances;
        let is_running = |instance: &Arc<Server>| instance.name() == server.name() && !instance.is_dormant();
        let mut all = self.owned.lock();
        let mut holders: Vec<_> =
            all.values_mut().filter(|owned| owned.servers.iter().any(is_running)).collect();
        if holders.len() < limit {
            return Ok(());
        }
        let left_at = |owned: &Owned| {
            let session = owned.owner.session.as_ref().filter(|session| !session.is_connected())?;
            Some(session.last_request())
        };
        holders.retain(|owned| left_at(owned).is_some());
        let Some(gone) = holders.into_iter().min_by_key(|owned| left_at(owned)) else {
            return Err(NoResult::refused_for(server, &Fault::Limit { setting: "limits.instances", limit }));
        };
        gone.view = View::default();
        let evicted: Vec<_> =
            gone.servers.extract_if(.., |instance| instance.name() == server.name()).collect();
        drop(all);
        evicted.iter().for_each(|instance| instance.abandon());
        Ok(())
    }

    /// A stateless client never says that it leaves, so it is given as long as a session would be.
    fn release_when_silent(&self, sender: Arc<ClientState>) {
        let (owned, context) = (self.owned.clone(), self.context.clone());
        self.context.tasks.spawn(async move {
            let Some(session) = &sender.session else { return };
            loop {
                let (heard, patience) = (session.last_request(), context.settings().session_timeout);
                sleep_until((heard + patience).into()).await;
                if session.last_request() == heard {
                    if !session.is_connected() {
                        break;
                    }
                    sleep_until(tokio::time::Instant::now() + patience).await;
                }
            }
            let ended = owned.lock().remove(&sender.id);
            drop(ended);
        });
    }
}

fn is_per_session(server: &Server) -> bool {
    let config = &server.config();
    config.options.sharing == Sharing::PerSession
        && server.audience.is_shared()
        && config.enabled
        && config.target.is_ok()
}

/// Whether the server has turned down what its user sent, which is not its own fault.
fn is_refused_credential(server: &Server) -> bool {
    let status = server.status();
    status.config.needs_user() && status.failure.is_some_and(|failure| failure.cause.is_about_credentials())
}

/// Each of `shared`, or the one of `own` that stands for it. One that is still starting does so only where
/// the shared server has no lists to show meanwhile.
fn seen_among(shared: &[Arc<Server>], own: &[Arc<Server>]) -> Vec<Arc<Server>> {
    let seen = |shared: &Arc<Server>| {
        let has_no_lists = || !shared.audience.is_instance() && shared.config().needs_user();
        let own = own.iter().find(|own| is_same_entry(own, shared) && (own.is_settled() || has_no_lists()));
        own.unwrap_or(shared).clone()
    };
    shared.iter().map(seen).collect()
}

/// Whether both were started from the same reading of the same entry.
fn is_same_entry(one: &Server, other: &Server) -> bool {
    Arc::ptr_eq(&one.config(), &other.config())
}

fn unnamed_client() -> Failure {
    let message = "each client gets a process of its own (\"sharing\": \"per-session\"), and this request does not say whose it is";
    Failure::new(Stage::Config, Cause::ConfigInvalid, message).with_hint(
        "name the client's session: add ?session=NAME to the URL, or send the header Rollcall-Session: NAME",
    )
}
