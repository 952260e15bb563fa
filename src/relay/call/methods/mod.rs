//! The requests other than `tools/call`, each with the function that answers it.

mod listen;
mod prompts_and_resources;
mod skills;
mod tasks;

use futures_util::future::BoxFuture;

use self::prompts_and_resources::{complete, get_prompt, read_resource};
use super::{admit::name_session, forward::forward};
use crate::{
    discovery::List,
    relay::{
        Relay,
        answer::{Answer, unknown_method},
        caller::Caller,
        extensions, greeting, lists,
        upstream_request::UpstreamRequest,
    },
    wire::{Method, Object},
};

pub(super) async fn answer(relay: &Relay, caller: &mut Caller, method: &Method, params: Object) -> Answer {
    if let Some(list) = List::ALL.into_iter().find(|list| list.method() == *method) {
        name_session(relay, caller);
        return lists::list(relay, caller, list, &params).await;
    }
    let answer: BoxFuture<'_, Answer> = match (method, caller.is_stateless()) {
        (Method::Ping, false) => return Ok(Object::default()),
        (Method::SetLevel, false) => return listen::set_level(relay, caller, &params),
        (Method::Unsubscribe, false) => return listen::unsubscribe(relay, caller, &params),
        (Method::Initialize, false) | (Method::Discover, true) => Box::pin(greeting::greet(relay, caller)),
        (Method::Subscribe, false) => Box::pin(listen::subscribe(relay, caller, params)),
        (Method::Listen, true) => Box::pin(listen::listen(relay, caller, params)),
        (Method::GetPrompt, _) => Box::pin(get_prompt(relay, caller, params)),
        (Method::ReadResource, _) => Box::pin(read_resource(relay, caller, params)),
        (Method::Complete, _) => Box::pin(complete(relay, caller, params)),
        (Method::ListTasks, false) => Box::pin(tasks::list(relay, caller, params)),
        (Method::GetTask | Method::CancelTask, _)
        | (Method::TaskResult, false)
        | (Method::UpdateTask, true) => Box::pin(tasks::about_one(relay, caller, method, params)),
        (Method::Other(_), _) => Box::pin(of_extension(relay, caller, method, params)),
        _ => return Err(unknown_method(method)),
    };
    answer.await
}

async fn of_extension(relay: &Relay, caller: &mut Caller, method: &Method, params: Object) -> Answer {
    let catalog = relay.view(&caller.client);
    if catalog.is_merged && skills::METHODS.contains(&method.as_str()) {
        return skills::answer(relay, caller, method, params).await;
    }
    let owner = extensions::owner_of(&catalog, method).ok_or_else(|| unknown_method(method))?;
    forward(relay, caller, &mut UpstreamRequest::new(owner.server.clone(), method.clone(), params)).await
}
