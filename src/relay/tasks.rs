//! Tasks, where client and server share a design: ids of our own, and whom each task belongs to.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
};

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;

use super::{
    Client, REMEMBERED, Relay,
    answer::{Answer, NoResult},
    caller::Caller,
    capabilities::require_tasks_extension,
    flight::{Errand, Flight},
    requests::required,
};
use crate::{
    discovery::Server,
    upstream::Connection,
    wire::{Id, Method, Notification, Object, error, json, meta},
};

const TASK_ID: &str = "taskId";

pub(super) struct TaskTable {
    /// Makes our ids unguessable, and lets them be worked out again from the server's.
    secret: RandomState,
    tasks: Mutex<LruCache<String, Task>>,
}

#[derive(Clone)]
pub(super) struct Task {
    pub server: Arc<Server>,
    pub own_id: String,
    /// The session that made it. A stateless client has none, and the id is its only claim.
    owner: Option<Weak<Client>>,
    /// The request that made it, whose progress goes on: its connection, its id there, and the client's token.
    progress: Option<(Weak<Connection>, u64, Bytes)>,
}

impl Default for TaskTable {
    fn default() -> Self {
        Self { secret: RandomState::new(), tasks: Mutex::new(LruCache::sparse(REMEMBERED)) }
    }
}

impl TaskTable {
    fn id_for(&self, server: &Server, own_id: &str) -> String {
        let half = |part: u8| self.secret.hash_one((part, std::ptr::from_ref(server), own_id));
        format!("{:016x}{:016x}", half(0), half(1))
    }

    /// The caller's task of that id.
    pub fn get(&self, caller: &Caller, id: &str) -> Option<Task> {
        self.tasks.lock().get(id).filter(|task| task.belongs_to(caller)).cloned()
    }

    /// Gives the task that a result creates, or is about, our id.
    pub fn expose(&self, caller: &Caller, errand: &Errand, flight: &Flight, result: &mut Object) {
        let create = |task: &mut Object| {
            let Some(own_id) = task.str(TASK_ID).map(String::from) else { return };
            let id = self.id_for(&errand.server, &own_id);
            task.set(TASK_ID, json::string(&id));
            let owner = (!caller.is_stateless()).then(|| Arc::downgrade(&caller.client));
            let progress = caller.progress_token().map(|token| {
                (
                    Arc::downgrade(&flight.lease.connection),
                    flight.exchange.id(),
                    Bytes::copy_from_slice(&token),
                )
            });
            self.tasks.lock().put(id, Task { server: errand.server.clone(), own_id, owner, progress });
        };
        if errand.method.subject() == Some(TASK_ID) {
            self.expose_id(&errand.server, result);
        } else if caller.is_stateless() && result.str("resultType").as_deref() == Some("task") {
            create(result);
        } else if errand.params.has("task") && result.has("task") {
            result.update("task", create);
        }
        self.expose_related(&errand.server, result);
    }

    /// Replaces the `taskId` in `holder` with ours, and gives the session that owns the task.
    pub fn expose_id(&self, server: &Server, holder: &mut Object) -> Option<Arc<Client>> {
        let id = self.id_for(server, &holder.str(TASK_ID)?);
        holder.set(TASK_ID, json::string(&id));
        self.tasks.lock().peek(&id)?.owner.as_ref()?.upgrade()
    }

    /// Whether a message's `_meta` relates it to a task that is not `client`'s.
    pub fn is_anothers(&self, server: &Server, holder: &Object, client: &Client) -> bool {
        let related = holder.object(meta::META).and_then(|meta| meta.object(meta::RELATED_TASK));
        let id = related.and_then(|related| Some(self.id_for(server, &related.str(TASK_ID)?)));
        let owner = id.and_then(|id| self.tasks.lock().peek(&id)?.owner.clone());
        owner.is_some_and(|owner| !std::ptr::eq(owner.as_ptr(), client))
    }

    /// [`expose_id`](Self::expose_id) for the task that a message's `_meta` relates it to.
    pub fn expose_related(&self, server: &Server, holder: &mut Object) -> Option<Arc<Client>> {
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
    ) -> Option<Arc<Client>> {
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

impl Relay {
    /// `tasks/get`, `tasks/result`, `tasks/update` and `tasks/cancel`.
    pub(super) async fn about_task(
        self: &Arc<Self>,
        caller: &mut Caller,
        method: &Method,
        params: Object,
    ) -> Answer {
        if caller.is_stateless() {
            require_tasks_extension(&caller.capabilities())?;
        }
        let id = required(&params, TASK_ID)?;
        let task =
            self.tasks.get(caller, &id).ok_or_else(|| NoResult::invalid(format!("Unknown task: {id}")))?;
        self.forward(
            caller,
            &mut Errand::new(task.server, method.clone(), params.with(TASK_ID, json::string(&task.own_id))),
        )
        .await
    }

    /// A shared server's own list would show every client's tasks.
    pub(super) async fn list_tasks(self: &Arc<Self>, caller: &mut Caller) -> Answer {
        let own: Vec<_> = self
            .tasks
            .tasks
            .lock()
            .iter()
            .rev()
            .filter(|(_, task)| task.belongs_to(caller))
            .map(|(id, _)| id.clone())
            .collect();
        let mut tasks = Vec::new();
        for id in own {
            match self
                .about_task(caller, &Method::GetTask, Object::default().with(TASK_ID, json::string(&id)))
                .await
            {
                Ok(task) => tasks.push(task.to_bytes()),
                // The server has let the task expire.
                Err(NoResult::Error(refusal)) if error::code(&refusal) == error::INVALID_PARAMS => {
                    drop(self.tasks.tasks.lock().pop(&id))
                }
                Err(other) => return Err(other),
            }
        }
        Ok(Object::default().with("tasks", json::array(tasks)))
    }
}
