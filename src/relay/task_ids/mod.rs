//! Tasks, where client and server share a design: ids of our own, and whom each task belongs to.

mod naming;

use std::sync::{Arc, Weak};

use bytes::Bytes;
use lru::LruCache;
use memchr::memmem;
use parking_lot::Mutex;

use self::naming::Naming;
use super::{
    REMEMBERED,
    caller::Caller,
    client::{ClientState, capabilities::TASKS_EXTENSION},
    upstream_request::{InFlight, UpstreamRequest},
};
use crate::{
    catalog::Catalog,
    discovery::{Context, Server},
    upstream::Connection,
    wire::{Id, Method, Notification, Object, json, meta},
};

pub(super) const TASK_ID: &str = "taskId";

pub(super) struct TaskIds {
    naming: Naming,
    /// By their ids, with no seal.
    tasks: Mutex<LruCache<String, Task>>,
}

#[derive(Clone)]
pub(super) struct Task {
    pub server: Arc<Server>,
    pub own_id: String,
    /// The server's name for the tool that runs as this task, if that is known.
    pub tool: Option<String>,
    /// None for the owner.
    user: Option<Arc<str>>,
    /// The session that made it. A stateless client has none, and the id is its only claim.
    owner: Option<Weak<ClientState>>,
    /// The request that made it, whose progress goes on: its connection, its id there, and the client's token.
    progress: Option<(Weak<Connection>, u64, Bytes)>,
}

impl TaskIds {
    pub fn new(context: Arc<Context>) -> Self {
        Self { naming: Naming::new(context), tasks: Mutex::new(LruCache::sparse(REMEMBERED)) }
    }

    /// Whether a request could start a task, for whose id [`load_key`](Self::load_key) must come first.
    pub fn needs_key(&self, caller: &Caller, params: &Object) -> bool {
        let declares_tasks = || memmem::find(&caller.capabilities(), TASKS_EXTENSION.as_bytes()).is_some();
        !self.naming.has_key() && if caller.is_stateless() { declares_tasks() } else { params.has("task") }
    }

    pub fn sign_with(&self, key: String) {
        self.naming.use_key(key);
    }

    pub async fn load_key(&self) {
        self.naming.load_key().await;
    }

    /// The caller's task of that id. One whose session has ended, in this process or an earlier one,
    /// passes to any client of the same user that has its id.
    pub fn get(&self, view: &Catalog, caller: &Caller, id: &str) -> Option<Task> {
        let user = caller.client.principal();
        let (id, mut tasks) = (self.naming.unseal(id, user)?, self.tasks.lock());
        let tool = match tasks.peek(id) {
            Some(task) if task.user.as_ref() != user => return None,
            known => known.and_then(|task| task.tool.clone()),
        };
        if let Some(task) =
            tasks.get(id).filter(|task| task.owner.as_ref().is_none_or(|owner| owner.strong_count() > 0))
        {
            return task.belongs_to(caller).then(|| task.clone());
        }
        let mut servers = view.members.iter().map(|member| &member.server);
        let (server, own_id) =
            servers.find_map(|server| Some((server.clone(), self.naming.own_id(server, id)?)))?;
        let task = Task {
            server,
            own_id: own_id.into(),
            tool,
            user: user.cloned(),
            owner: owner_for(caller),
            progress: None,
        };
        tasks.put(id.into(), task.clone());
        Some(task)
    }

    /// The ids of the caller's tasks, the oldest first.
    pub fn all_of(&self, caller: &Caller) -> Vec<String> {
        let tasks = self.tasks.lock();
        let own = tasks.iter().rev().filter(|(_, task)| task.belongs_to(caller));
        own.map(|(id, task)| self.naming.seal(id, task.user.as_ref())).collect()
    }

    pub fn forget(&self, caller: &Caller, id: &str) {
        if let Some(id) = self.naming.unseal(id, caller.client.principal()) {
            self.tasks.lock().pop(id);
        }
    }

    /// Gives the task that a result creates, or is about, our id.
    pub fn expose(
        &self,
        caller: &Caller,
        request: &UpstreamRequest,
        in_flight: &InFlight,
        result: &mut Object,
    ) {
        let create = |task: &mut Object| {
            let Some(own_id) = task.str(TASK_ID).map(String::from) else { return };
            let id = self.naming.id_for(&request.server, &own_id);
            let user = caller.client.principal().cloned();
            task.set(TASK_ID, json::string(&self.naming.seal(&id, user.as_ref())));
            let tool =
                request.params.str("name").filter(|_| request.method == Method::CallTool).map(String::from);
            let owner = owner_for(caller);
            let progress = caller.progress_token().map(|token| {
                (
                    Arc::downgrade(&in_flight.lease.connection),
                    in_flight.exchange.id(),
                    Bytes::copy_from_slice(&token),
                )
            });
            self.tasks
                .lock()
                .put(id, Task { server: request.server.clone(), own_id, tool, user, owner, progress });
        };
        if request.method.subject() == Some(TASK_ID) {
            self.expose_id(&request.server, result);
        } else if caller.is_stateless() && result.str("resultType").as_deref() == Some("task") {
            create(result);
        } else if request.params.has("task") && result.has("task") {
            result.update("task", create);
        }
        self.expose_related(&request.server, result);
    }

    /// Replaces the `taskId` in `holder` with ours, and gives the session that owns the task.
    pub fn expose_id(&self, server: &Server, holder: &mut Object) -> Option<Arc<ClientState>> {
        let id = self.naming.id_for(server, &holder.str(TASK_ID)?);
        let tasks = self.tasks.lock();
        // A server may repeat an id that a caller made up, so the seal is never simply the caller's.
        let user = tasks.peek(&id).map_or(server.audience.user(), |task| task.user.as_ref());
        holder.set(TASK_ID, json::string(&self.naming.seal(&id, user)));
        tasks.peek(&id)?.owner.as_ref()?.upgrade()
    }

    /// Whether a message's `_meta` relates it to a session's or another user's task, and if so whether that is `client`'s.
    pub fn relates_to(&self, server: &Server, holder: &Object, client: &ClientState) -> Option<bool> {
        let related = holder.object(meta::META)?.object(meta::RELATED_TASK)?;
        let id = self.naming.id_for(server, &related.str(TASK_ID)?);
        let tasks = self.tasks.lock();
        let task = tasks.peek(&id)?;
        Some(task.user.as_ref() == client.principal() && std::ptr::eq(task.owner.as_ref()?.as_ptr(), client))
    }

    pub fn is_anothers(&self, server: &Server, holder: &Object, client: &ClientState) -> bool {
        self.relates_to(server, holder, client) == Some(false)
    }

    /// [`expose_id`](Self::expose_id) for the task that a message's `_meta` relates it to.
    pub fn expose_related(&self, server: &Server, holder: &mut Object) -> Option<Arc<ClientState>> {
        let mut meta = holder.object(meta::META)?;
        let mut related = meta.object(meta::RELATED_TASK)?;
        let owner = self.expose_id(server, &mut related);
        meta.set(meta::RELATED_TASK, related);
        holder.set(meta::META, meta);
        owner
    }

    /// Gives progress that outlived its request the client's token, if it is a task's, and that task's owner.
    pub fn expose_progress(
        &self,
        from: &Arc<Connection>,
        progress: &mut Notification,
    ) -> Option<Arc<ClientState>> {
        let minted = Id::new(progress.params.bytes(meta::PROGRESS_TOKEN)?)?.minted()?;
        self.tasks.lock().iter().find_map(|(_, task)| {
            let (_, _, token) = task
                .progress
                .as_ref()
                .filter(|(connection, id, _)| connection.as_ptr() == Arc::as_ptr(from) && *id == minted)?;
            progress.params.set(meta::PROGRESS_TOKEN, token.clone());
            task.owner.as_ref()?.upgrade()
        })
    }
}

impl Task {
    fn belongs_to(&self, caller: &Caller) -> bool {
        self.user.as_ref() == caller.client.principal()
            && self
                .owner
                .as_ref()
                .map_or(caller.is_stateless(), |owner| owner.as_ptr() == Arc::as_ptr(&caller.client))
    }
}

fn owner_for(caller: &Caller) -> Option<Weak<ClientState>> {
    (!caller.is_stateless()).then(|| Arc::downgrade(&caller.client))
}
