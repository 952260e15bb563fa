//! Clients' shares in what a server reports unasked.

use std::sync::Arc;

use super::Server;
use crate::{
    discovery::{Level, Topic},
    wire::Object,
};

/// What clients want to hear from a server.
#[derive(Clone, Copy)]
pub struct Subscriptions<'a>(pub(super) &'a Arc<Server>);

/// One client's share in a subscription. Dropping the last share ends it.
pub struct Interest {
    pub server: Arc<Server>,
    pub topic: Topic,
}

impl Subscriptions<'_> {
    /// Subscribes, and waits until the server knows. The error is the server's own.
    pub async fn subscribe(self, topic: Topic) -> Result<Interest, Object> {
        let interest = self.subscribe_later(topic);
        self.synced().await;
        self.0.interests.refusal(&interest.topic).map_or(Ok(interest), Err)
    }

    /// Subscribes as soon as the server runs.
    pub fn subscribe_later(self, topic: Topic) -> Interest {
        self.0.interests.add(&topic);
        Interest { server: self.0.clone(), topic }
    }

    /// Has a handshake-era server log at `level` or lower.
    pub fn want_logs(self, level: Level) {
        self.0.interests.want_logs(level);
    }

    /// Waits, for `listTimeout` at most, until the server has been sent all that clients want.
    pub async fn synced(self) {
        let policy = *self.0.state.lock().machine().policy();
        if policy.persistent {
            self.0.interests.synced(policy.list.timeout).await;
        }
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.server.interests.remove(&self.topic);
        // A server with no subscriber may become idle.
        self.server.changed.notify_waiters();
    }
}
