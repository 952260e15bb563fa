//! Sends a server what its clients want to hear of, with the requests of its era.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};

use crate::{
    discovery::{List, Topic, readiness::Delays, server::Server, state::Link},
    tasks::if_any,
    upstream::{Ask, Exchange, Fault},
    wire::{Message, Method, Object, json},
};

/// A listen that lasted this long is opened again at once when it ends. After a shorter one comes a delay.
const STABLE_AFTER: Duration = Duration::from_secs(1);

/// Keeps the subscriptions and the log level of one connection equal to what clients want.
pub(super) struct SubscriptionSync {
    pub server: Arc<Server>,
    pub link: Link,
}

impl SubscriptionSync {
    pub async fn run(self) {
        if self.link.agreement.revision.is_stateless() {
            self.keep_listening().await
        } else {
            self.keep_subscribed().await
        }
    }

    async fn keep_subscribed(&self) {
        let interests = &self.server.interests;
        let (mut held, mut level) = (BTreeSet::new(), None);
        loop {
            let wanted = interests.unsynced().await;
            if let Some(wanted) = wanted.level
                && level != Some(wanted)
                && self.link.agreement.capabilities.has("logging")
            {
                level = Some(wanted);
                self.ask(Method::SetLevel, "level", &wanted.to_string()).await;
            }
            for topic in held.symmetric_difference(&wanted.topics) {
                let Topic::Resource(uri) = topic else { continue };
                if held.contains(topic) {
                    self.ask(Method::Unsubscribe, "uri", uri).await;
                } else {
                    interests.answered(topic, self.ask(Method::Subscribe, "uri", uri).await);
                }
            }
            held = wanted.topics;
            held.retain(|topic| interests.refusal(topic).is_none());
            interests.mark_synced(wanted.version);
        }
    }

    /// Gives the server's error, if it has one.
    async fn ask(&self, method: Method, key: &'static str, value: &str) -> Option<Object> {
        let limit = self.limit();
        let answer = timeout(
            limit,
            self.link.connection.request(method.clone(), Object::default().with(key, json::string(value))),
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
        let (mut listen, mut delays, mut has_gap) = (None, Delays::default(), false);
        while self.link.connection.fault().is_none() {
            let since = Instant::now();
            let is_lost = tokio::select! {
                wanted = interests.unsynced() => {
                    // The new stream opens before the old one closes, so that nothing falls between them.
                    let opened = self.listen(&wanted.topics).await.map(|opened| listen = opened);
                    interests.mark_synced(wanted.version);
                    // The server's own refusal will not change; any other fault may pass.
                    let may_pass = opened.as_ref().is_err_and(|fault| !matches!(fault, Fault::Rpc { .. }));
                    opened.unwrap_or_else(|fault| self.complain(&Method::Listen, fault));
                    // A list may have changed while no stream was open to say so.
                    if std::mem::take(&mut has_gap) {
                        self.server.update(|state| state.recheck_lists());
                    }
                    may_pass
                }
                () = if_any(listen.as_mut().map(ended)) => {
                    listen = None;
                    if since.elapsed() >= STABLE_AFTER {
                        (delays, has_gap) = (Delays::default(), true);
                        interests.mark_unsynced();
                        continue;
                    }
                    true
                }
            };
            if is_lost {
                sleep(delays.next()).await;
                has_gap = true;
                interests.mark_unsynced();
            }
        }
    }

    /// Opens a stream, and waits for its acknowledgement. None if there is nothing to listen for.
    async fn listen(&self, topics: &BTreeSet<Topic>) -> Result<Option<Exchange>, Fault> {
        let mut filter = Object::default();
        for list in
            List::ALL.into_iter().filter(|list| self.link.agreement.can(list.capability(), "listChanged"))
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
        let mut declared = self.link.declared.clone();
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
        let params = declared.params(self.link.agreement.revision).with("notifications", filter);
        let mut exchange =
            Exchange::start(&self.link.connection, Ask::own(&self.link.connection, Method::Listen, params))
                .map_err(|broken| broken.fault)?;
        match timeout(self.limit(), exchange.next()).await {
            Ok(Ok(Message::Response(response))) => {
                response.outcome.map(|_| None).map_err(|error| Fault::rpc(&Method::Listen, &error))
            }
            Ok(Err(broken)) => Err(broken.fault),
            // Without an acknowledgement, notifications may still come.
            Ok(Ok(_)) | Err(_) => Ok(Some(exchange)),
        }
    }

    fn limit(&self) -> Duration {
        self.server.state.lock().machine().policy().list.timeout
    }

    fn complain(&self, method: &Method, fault: Fault) {
        if fault.spares_open_requests() {
            self.link.connection.fail(fault);
        } else if self.link.connection.fault().is_none() {
            self.link.connection.warn(format!("{method} failed: {}", self.server.explain(&fault).message));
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
