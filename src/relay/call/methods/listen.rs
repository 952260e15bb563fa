//! What clients ask to be told: `subscriptions/listen`, and the older subscriptions and log level.

use std::{collections::HashMap, sync::Arc};

use futures_util::future::join_all;

use super::tasks::find as find_task;
use crate::{
    discovery::{Interest, Level, List, Server, Topic},
    relay::{
        Relay,
        answer::{Answer, NoResult, required},
        call::{
            authorize::{Need, require},
            resolve::{locate, resource_not_found},
        },
        caller::Caller,
        client::capabilities::require_tasks_extension,
        subscriptions::{ListenerId, Subscriptions, tagged},
    },
    report::redact::excerpt,
    wire::{Method, Notification, Object, error, json, meta},
};

const MAX_SUBSCRIPTIONS: usize = 4096;

/// Removes a listener when its `subscriptions/listen` ends.
struct Listening<'a>(&'a Subscriptions, ListenerId);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.leave(&self.1);
    }
}

/// Acknowledges what can be honoured, and answers only when the gateway shuts down.
pub(super) async fn listen(relay: &Relay, caller: &mut Caller, params: Object) -> Answer {
    let filter = params
        .object("notifications")
        .ok_or_else(|| NoResult::invalid("subscriptions/listen has no notifications"))?;
    let names = |key| filter.read::<Vec<String>>(key).unwrap_or_default();
    let (uris, tasks) = (names("resourceSubscriptions"), names("taskIds"));
    if uris.len() + tasks.len() > MAX_SUBSCRIPTIONS {
        return Err(too_many());
    }
    if !tasks.is_empty() {
        require_tasks_extension(&caller.capabilities())?;
        relay.tasks.load_key().await;
    }

    let (mut honoured, mut lists, mut topics) = (Object::default(), Vec::new(), HashMap::new());
    for list in List::ALL.into_iter().filter(|list| filter.read(list.listen_key()) == Some(true)) {
        honoured.set(list.listen_key(), "true");
        lists.push(list);
    }
    // All at once, so that a stateless server is told of them in one listen.
    let interests = join_all(uris.iter().map(|uri| interest_in(relay, caller, uri))).await;
    for (uri, interest) in uris.iter().zip(interests) {
        match interest {
            Ok(interest) => drop(topics.insert(uri.clone(), interest)),
            Err(refusal) => tracing::info!("a listen goes without {}: {refusal}", excerpt(uri, 200)),
        }
    }
    for id in &tasks {
        match interest_in_task(relay, caller, id).await {
            Ok(interest) => drop(topics.insert(id.clone(), interest)),
            Err(refusal) => tracing::info!("a listen goes without task {}: {refusal}", excerpt(id, 200)),
        }
    }
    for (key, mut names) in [("resourceSubscriptions", uris), ("taskIds", tasks)] {
        names.retain(|name| topics.contains_key(name));
        if !names.is_empty() {
            honoured.set(key, json::encode(&names));
        }
    }

    let acknowledgement = Notification {
        method: Method::Acknowledged,
        params: Object::default().with("notifications", honoured),
    };
    tagged(acknowledgement, Some(&caller.id)).push(&caller.stream);
    let listening = Listening(&relay.subscriptions, (caller.client.id, Some(caller.id.clone())));
    relay.subscriptions.join(
        listening.1.clone(),
        &caller.client,
        Some(caller.stream.clone()),
        &lists,
        topics,
    );
    relay.subscriptions.closing.cancelled().await;
    Ok(Object::default()
        .with(meta::META, Object::default().with(meta::SUBSCRIPTION, caller.id.raw().clone())))
}

pub(super) async fn subscribe(relay: &Relay, caller: &mut Caller, params: Object) -> Answer {
    let uri = required(&params, "uri")?;
    caller.span.uri(&uri);
    let interest = interest_in(relay, caller, &uri).await?;
    let added = relay.subscriptions.with_topics(caller.client.id, |topics| {
        (topics.len() < MAX_SUBSCRIPTIONS).then(|| topics.insert(uri, interest))
    });
    added
        .ok_or_else(|| error::new(error::INVALID_REQUEST, "a subscription needs initialize first"))?
        .ok_or_else(too_many)?;
    Ok(Object::default())
}

pub(super) fn unsubscribe(relay: &Relay, caller: &Caller, params: &Object) -> Answer {
    let uri = required(params, "uri")?;
    relay.subscriptions.with_topics(caller.client.id, |topics| topics.remove(&uri));
    Ok(Object::default())
}

/// Each client's level is applied here, so a shared server is only ever asked for more.
pub(super) fn set_level(relay: &Relay, caller: &Caller, params: &Object) -> Answer {
    let name = required(params, "level")?;
    let level: Level = name.parse().map_err(|_| NoResult::invalid(format!("Unknown log level: {name}")))?;
    if let Some(session) = &caller.client.session {
        *session.level.lock() = Some(level);
    }
    for member in relay.view(&caller.client).members.iter() {
        member.server.subscriptions().want_logs(level);
    }
    Ok(Object::default())
}

async fn interest_in(relay: &Relay, caller: &Caller, uri: &str) -> Result<Interest, NoResult> {
    let can_subscribe = |server: &Arc<Server>| {
        server.status().offer.agreement.is_none_or(|agreement| agreement.can("resources", "subscribe"))
    };
    let mut located = locate(relay, caller, uri).await;
    located.sort_by_key(|(server, _)| !can_subscribe(server));
    let (server, own_uri) = located.into_iter().next().ok_or_else(|| resource_not_found(caller, uri))?;
    require(relay, caller, &server, Need::Whole, (&Method::Subscribe, uri))?;
    let server = relay.instances.server_for(caller, &server)?;
    let lease = server.lease(usize::MAX).await.map_err(|why| NoResult::unavailable(&server, why))?;
    if lease.agreement.revision.is_stateless() && !lease.agreement.can("resources", "subscribe") {
        return Err(error::new(
            error::METHOD_NOT_FOUND,
            format!("server {} offers no subscriptions", server.name()),
        )
        .into());
    }
    Ok(server.subscriptions().subscribe(Topic::Resource(own_uri)).await?)
}

async fn interest_in_task(relay: &Relay, caller: &Caller, id: &str) -> Result<Interest, NoResult> {
    let task = find_task(relay, caller, &Method::Listen, id)?;
    Ok(task.server.subscriptions().subscribe(Topic::Task(task.own_id)).await?)
}

fn too_many() -> NoResult {
    NoResult::invalid(format!("a client may hold at most {MAX_SUBSCRIPTIONS} subscriptions"))
}
