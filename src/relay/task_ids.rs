//! Tasks, where client and server share a design: ids of our own, and whom each task belongs to.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
};

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;

use super::{
    REMEMBERED,
    caller::Caller,
    client::ClientState,
    upstream_request::{InFlight, UpstreamRequest},
};
use crate::{
    discovery::Server,
    upstream::Connection,
    wire::{Id, Notification, Object, json, meta},
};

pub(super) const TASK_ID: &str = "taskId";

pub(super) struct TaskIds {
    /// Makes our ids unguessable, and lets them be worked out again from the server's.
    secret: RandomState,
    tasks: Mutex<LruCache<String, Task>>,
}

#[derive(Clone)]
pub(super) struct Task {
    pub server: Arc<Server>,
    pub own_id: String,
    /// The session that made it. A stateless client has none, and the id is its only claim.
    owner: Option<Weak<ClientState>>,
    /// The request that made it, whose progress goes on: its connection, its id there, and the client's token.
    progress: Option<(Weak<Connection>, u64, Bytes)>,
}

impl Default for TaskIds {
    fn default() -> Self {
        Self { secret: RandomState::new(), tasks: Mutex::new(LruCache::sparse(REMEMBERED)) }
    }
}

impl TaskIds {
    fn id_for(&self, server: &Server, own_id: &str) -> String {
        let half = |part: u8| self.secret.hash_one((part, std::ptr::from_ref(server), own_id));
        format!("{:016x}{:016x}", half(0), half(1))
    }

    /// The caller's task of that id.
    pub fn get(&self, _relay: &super::Relay, caller: &Caller, id: &str) -> Option<Task> {
        self.tasks.lock().get(id).filter(|task| task.belongs_to(caller)).cloned()
    }

    /// The ids of the caller's tasks, the oldest first.
    pub fn all_of(&self, caller: &Caller) -> Vec<String> {
        let tasks = self.tasks.lock();
        tasks.iter().rev().filter(|(_, task)| task.belongs_to(caller)).map(|(id, _)| id.clone()).collect()
    }

    pub fn forget(&self, id: &str) {
        self.tasks.lock().pop(id);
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
            let id = self.id_for(&request.server, &own_id);
            task.set(TASK_ID, json::string(&id));
            let owner = (!caller.is_stateless()).then(|| Arc::downgrade(&caller.client));
            let progress = caller.progress_token().map(|token| {
                (
                    Arc::downgrade(&in_flight.lease.connection),
                    in_flight.exchange.id(),
                    Bytes::copy_from_slice(&token),
                )
            });
            self.tasks.lock().put(id, Task { server: request.server.clone(), own_id, owner, progress });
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
        let id = self.id_for(server, &holder.str(TASK_ID)?);
        holder.set(TASK_ID, json::string(&id));
        self.tasks.lock().peek(&id)?.owner.as_ref()?.upgrade()
    }

    /// Whether a message's `_meta` relates it to a task that is not `client`'s.
    pub fn is_anothers(&self, server: &Server, holder: &Object, client: &ClientState) -> bool {
        let related = holder.object(meta::META).and_then(|meta| meta.object(meta::RELATED_TASK));
        let id = related.and_then(|related| Some(self.id_for(server, &related.str(TASK_ID)?)));
        let owner = id.and_then(|id| self.tasks.lock().peek(&id)?.owner.clone());
        owner.is_some_and(|owner| !std::ptr::eq(owner.as_ptr(), client))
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
        self.owner
            .as_ref()
            .map_or(caller.is_stateless(), |owner| owner.as_ptr() == Arc::as_ptr(&caller.client))
    }
}
