//! Instances: a server's process or session that one client has to itself.
//!
//! A client gets one where the entry says `"sharing": "per-session"`. The shared server then only
//! supplies the lists that clients see before their first call. A client also gets one of a server that
//! sends requests, where it could otherwise be sent another client's (see `users`).

mod senders;
mod users;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::sleep_until;

use self::{
    senders::{Senders, named_session},
    users::Users,
};
use super::{
    answer::NoResult,
    caller::Caller,
    catalogs::Catalogs,
    client::{ClientState, capabilities::can_be_asked},
};
use crate::{
    catalog::Catalog,
    config::Sharing,
    discovery::{Audience, Context, Declared, Server},
    guard::Guard,
    report::{Cause, Failure, Stage, State},
    upstream::Fault,
};

pub(super) struct Instances {
    context: Arc<Context>,
    guard: Guard,
    /// By their owner's id.
    owned: Arc<Mutex<HashMap<u64, Owned>>>,
    senders: Senders,
    pub users: Users,
}

/// One client's instances, which end when this is dropped.
struct Owned {
    owner: Arc<ClientState>,
    declared: Declared,
    servers: Vec<Arc<Server>>,
    /// The catalog in which they stand for the shared servers, and the edition that it was made in.
    view: Option<(u64, Arc<Catalog>)>,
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
        Self { context, guard, owned: Arc::default(), senders: Senders::default(), users: Users::default() }
    }

    pub fn all(&self) -> Vec<Arc<Server>> {
        self.owned.lock().values().flat_map(|owned| owned.servers.iter().cloned()).collect()
    }

    /// Finds whose instances an HTTP request uses, and notes that this client is still there.
    pub fn recognize(&self, caller: &Caller) {
        let Some(connection) = &caller.connection else { return };
        if caller.client.session.is_none() {
            caller.client.sender.get_or_init(|| self.senders.of(caller));
        }
        if let Some(session) = &caller.client.owner().session {
            session.note_request(caller.arrived, connection);
        }
    }

    /// The server that takes this caller's requests: `server` itself, or the caller's instance of it.
    pub fn server_for(&self, caller: &Caller, server: &Arc<Server>) -> Result<Arc<Server>, NoResult> {
        if server.audience.is_instance() {
            if server.is_dormant() {
                self.make_room(server)?;
            }
            self.widen_capabilities(caller);
        }
        if !matches!(server.audience, Audience::Everyone) {
            return Ok(server.clone());
        }
        if !is_per_session(server) {
            return Ok(self.instance_to_be_asked(caller, server).unwrap_or_else(|| server.clone()));
        }
        // One program may serve many users, so sharing a process by its address would mix their state.
        if caller.client.session.is_none() && named_session(caller).is_none() {
            return Err(NoResult::unavailable(server, unnamed_client().into()));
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
        match &server.audience {
            Audience::Instance { declared, .. } if is_per_session(successor) => {
                self.instance_for(client, successor, || declared.clone()).ok()
            }
            _ => Some(successor.clone()),
        }
    }

    /// Each of `shared` or, where it has instances and none of them is usable, one that has failed.
    pub fn reported_servers(&self, shared: &[Arc<Server>]) -> Vec<Arc<Server>> {
        let instances = self.all();
        let reported = |shared: &Arc<Server>| {
            let own = || instances.iter().filter(|instance| is_same_entry(instance, shared));
            let none_runs = is_per_session(shared)
                && own().all(|instance| !matches!(instance.state(), State::Ready | State::Degraded));
            own().find(|instance| none_runs && instance.state() == State::Failed).unwrap_or(shared).clone()
        };
        shared.iter().map(reported).collect()
    }

    /// The catalog of a client that has instances, whose lists may differ from the shared servers'.
    pub fn view(&self, client: &ClientState, catalogs: &Catalogs) -> Option<Arc<Catalog>> {
        let mut all = self.owned.lock();
        let owned = all.get_mut(&client.sender.get().map_or(client.id, |sender| sender.id))?;
        let edition = catalogs.edition();
        if let Some((_, view)) = owned.view.as_ref().filter(|(made_in, _)| *made_in == edition) {
            return Some(view.clone());
        }
        let seen_for = |shared: &Arc<Server>| {
            let mut own = owned.servers.iter();
            own.find(|own| is_same_entry(own, shared) && own.is_settled()).unwrap_or(shared).clone()
        };
        let servers: Vec<_> = catalogs.servers().iter().map(seen_for).collect();
        let view =
            catalogs.make(&servers, &client.scope, owned.view.take().map(|(_, old)| old.index.clone()));
        owned.view = Some((edition, view.clone()));
        Some(view)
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
        if !self.users.asks(shared) || !can_be_asked(&caller.capabilities()) {
            return None;
        }
        let owner = caller.client.owner();
        let existing = self.find(owner, shared);
        if existing.is_some() || !self.users.has_others(shared, owner) {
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
        let audience = Audience::Instance { client: owner.id, declared: declared.clone() };
        let instance = Server::start(shared.config(), audience, &self.context, None);
        let mut all = self.owned.lock();
        let owned = all.entry(owner.id).or_insert_with(|| {
            if client.session.is_none() {
                self.release_when_silent(owner.clone());
            }
            Owned { owner: owner.clone(), declared, servers: Vec::new(), view: None }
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
        gone.view = None;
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
        && matches!(server.audience, Audience::Everyone)
        && config.enabled
        && config.target.is_ok()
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
