//! Tells a connection what clients want to hear, in the way of its era.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};

use super::{Agreement, Declared, List, Server, Topic};
use crate::{
    tasks::if_any,
    upstream::{Ask, Connection, Exchange, Fault},
    wire::{Message, Method, Object, json},
};

const RELISTEN_AFTER: Duration = Duration::from_secs(1);
const LONGEST_RELISTEN: Duration = Duration::from_secs(60);

/// Keeps one connection told, for as long as it lasts.
pub(super) struct Teller {
    pub server: Arc<Server>,
    pub connection: Arc<Connection>,
    pub agreement: Arc<Agreement>,
    pub declared: Declared,
}

impl Teller {
    pub async fn run(self) {
        if self.agreement.revision.is_stateless() {
            self.keep_listening().await
        } else {
            self.keep_subscribed().await
        }
    }

    async fn keep_subscribed(&self) {
        let interests = &self.server.interests;
        let (mut held, mut level) = (BTreeSet::new(), None);
        loop {
            let wanted = interests.untold().await;
            if let Some(wanted) = wanted.level
                && level != Some(wanted)
                && self.agreement.capabilities.has("logging")
            {
                level = Some(wanted);
                self.ask(Method::SetLevel, "level", &wanted.to_string()).await;
            }
            for topic in held.symmetric_difference(&wanted.topics) {
                let Topic::Resource(uri) = topic else { continue };
                if held.contains(topic) {
                    self.ask(Method::Unsubscribe, "uri", uri).await;
                } else if let Some(refusal) = self.ask(Method::Subscribe, "uri", uri).await {
                    interests.refuse(topic, refusal);
                }
            }
            held = wanted.topics;
            held.retain(|topic| !interests.is_refused(topic));
            interests.mark_told(wanted.version);
        }
    }

    /// Gives the server's error, if it has one.
    async fn ask(&self, method: Method, key: &'static str, value: &str) -> Option<Object> {
        let limit = self.server.policy.list_timeout;
        let answer = timeout(
            limit,
            self.connection.request(method.clone(), Object::default().with(key, json::string(value))),
        )
        .await;
        match answer.unwrap_or(Err(Fault::Timeout { setting: "listTimeout", limit })) {
            Ok(outcome) => outcome.err(),
            Err(fault) => {
                self.complain(&method, fault);
                None
            }
        }
    }

    async fn keep_listening(&self) {
        let interests = &self.server.interests;
        let (mut listen, mut pause) = (None, Duration::ZERO);
        loop {
            let since = Instant::now();
            let is_lost = tokio::select! {
                wanted = interests.untold() => {
                    // The new stream opens before the old one closes, so that nothing falls between them.
                    let opened = self.listen(&wanted.topics).await.map(|opened| listen = opened);
                    interests.mark_told(wanted.version);
                    // The server's own refusal will not change; any other fault may pass.
                    let may_pass = opened.as_ref().is_err_and(|fault| !matches!(fault, Fault::Rpc { .. }));
                    opened.unwrap_or_else(|fault| self.complain(&Method::Listen, fault));
                    may_pass
                }
                () = if_any(listen.as_mut().map(ended)) => {
                    listen = None;
                    if since.elapsed() > RELISTEN_AFTER {
                        pause = Duration::ZERO;
                    }
                    true
                }
            };
            if is_lost {
                sleep(pause).await;
                pause = (pause * 2).clamp(RELISTEN_AFTER / 10, LONGEST_RELISTEN);
                interests.forget_told();
                self.server.go_stale(&self.agreement.lists());
            }
        }
    }

    /// Opens a stream, and waits for its acknowledgement. None if there is nothing to listen for.
    async fn listen(&self, topics: &BTreeSet<Topic>) -> Result<Option<Exchange>, Fault> {
        let mut filter = Object::default();
        for list in List::ALL.into_iter().filter(|list| self.agreement.can(list.capability(), "listChanged"))
        {
            filter.set(list.listen_key(), "true");
        }
        let (mut uris, mut tasks) = (Vec::new(), Vec::new());
        for topic in topics {
            match topic {
                Topic::Resource(uri) => uris.push(uri),
                Topic::Task(id) => tasks.push(id),
            }
        }
        let mut declared = self.declared.clone();
        if !tasks.is_empty() {
            filter.set("taskIds", json::encode(&tasks));
            declared.capabilities = r#"{"extensions":{"io.modelcontextprotocol/tasks":{}}}"#.into();
        }
        if !uris.is_empty() {
            filter.set("resourceSubscriptions", json::encode(&uris));
        }
        if filter.is_empty() {
            return Ok(None);
        }
        let params = declared.params(Some(self.agreement.revision)).with("notifications", filter);
        let mut exchange =
            Exchange::start(&self.connection, Ask::own(&self.connection, Method::Listen, params))
                .map_err(|broken| broken.fault)?;
        match timeout(self.server.policy.list_timeout, exchange.next()).await {
            Ok(Ok(Message::Response(response))) => {
                response.outcome.map(|_| None).map_err(|error| Fault::rpc(&Method::Listen, &error))
            }
            Ok(Err(broken)) => Err(broken.fault),
            // Without an acknowledgement, notifications may still come.
            Ok(Ok(_)) | Err(_) => Ok(Some(exchange)),
        }
    }

    fn complain(&self, method: &Method, fault: Fault) {
        if fault.spares_open_requests() {
            self.connection.fail(fault);
        } else if self.connection.fault().is_none() {
            self.connection.warn(format!("{method} failed: {}", self.server.explain(&fault).message));
        }
    }
}

/// A listen ends with its result, a cancellation, or a broken stream.
async fn ended(listen: &mut Exchange) {
    while let Ok(Message::Notification(notification)) = listen.next().await {
        if notification.method == Method::Cancelled {
            return;
        }
    }
}
