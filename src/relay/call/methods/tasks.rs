//! Requests about the tasks that a client's calls have started.

use crate::{
    discovery::Mode,
    relay::{
        Relay,
        answer::{Answer, NoResult, required},
        call::{
            authorize::{Need, require},
            denial::NAME_LENGTH,
            forward::forward,
        },
        caller::Caller,
        client::capabilities::require_tasks_extension,
        task_ids::{TASK_ID, Task},
        upstream_request::UpstreamRequest,
    },
    report::redact::excerpt,
    wire::{Method, Object, error, json},
};

/// `tasks/get`, `tasks/result`, `tasks/update` and `tasks/cancel`.
pub(super) async fn about_one(relay: &Relay, caller: &mut Caller, method: &Method, params: Object) -> Answer {
    if caller.is_stateless() {
        require_tasks_extension(&caller.capabilities())?;
    }
    let id = required(&params, TASK_ID)?;
    relay.tasks.load_key().await;
    let task = find(relay, caller, method, &id)?;
    let params = params.with(TASK_ID, json::string(&task.own_id));
    forward(relay, caller, &mut UpstreamRequest::new(task.server, method.clone(), params)).await
}

/// The caller's task of that id, as long as they may use the tool behind it.
pub(super) fn find(relay: &Relay, caller: &Caller, method: &Method, id: &str) -> Result<Task, NoResult> {
    let task = relay.tasks.get(&relay.view(&caller.client), caller, id).ok_or_else(|| {
        match caller.client.user() {
            Some(user) => {
                let reason =
                    format!("Unknown task: {}; {user} has none of that id", excerpt(id, NAME_LENGTH));
                NoResult::denied(error::INVALID_PARAMS, &reason)
            }
            None => NoResult::invalid(format!("Unknown task: {id}")),
        }
    })?;
    require(relay, caller, &task.server, task.tool.as_deref().map_or(Need::Any, Need::Tool), (method, id))?;
    Ok(task)
}

/// Asks about each of the caller's tasks, since a shared server's own list would show every client's.
pub(super) async fn list(relay: &Relay, caller: &mut Caller, params: Object) -> Answer {
    // A wrapper's server has no other client, and its ids are passed on as they are.
    if let Some(server) = relay.servers().first().filter(|_| relay.context.mode == Mode::Wrap) {
        return forward(relay, caller, &mut UpstreamRequest::new(server.clone(), Method::ListTasks, params))
            .await;
    }
    let mut tasks = Vec::new();
    for id in relay.tasks.all_of(caller) {
        match about_one(relay, caller, &Method::GetTask, Object::default().with(TASK_ID, json::string(&id)))
            .await
        {
            Ok(task) => tasks.push(task.to_bytes()),
            // The server has let the task expire.
            Err(NoResult::Error(refusal)) if error::code(&refusal) == error::INVALID_PARAMS => {
                relay.tasks.forget(caller, &id)
            }
            // A reload has taken its tool from the user.
            Err(NoResult::Denied(_)) => {}
            Err(other) => return Err(other),
        }
    }
    Ok(Object::default().with("tasks", json::array(tasks)))
}
