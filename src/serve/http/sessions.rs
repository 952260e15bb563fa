//! The sessions of handshake-era clients, which end when they are deleted or abandoned.

use std::{convert::Infallible, sync::Arc, time::Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use crate::{
    catalog::Scope,
    gateway::{Client, Gateway, Identity},
    relay::Link,
    tasks::until,
};

#[derive(Default)]
pub(super) struct HttpSessions {
    table: Mutex<HashMap<String, Arc<HttpSession>>>,
    opened: Notify,
}

pub(super) struct HttpSession {
    pub id: String,
    pub client: Client,
    last_used: Mutex<Instant>,
}

/// Keeps a session from expiring while a request or a stream is open.
pub(super) struct InUse(pub Arc<HttpSession>);

impl Drop for InUse {
    fn drop(&mut self) {
        *self.0.last_used.lock() = Instant::now();
    }
}

impl HttpSessions {
    /// None if there are `limit` already.
    pub fn open(&self, gateway: &Gateway, scope: Scope, limit: usize) -> Option<InUse> {
        let mut table = self.table.lock();
        if table.len() >= limit {
            return None;
        }
        let id = format!("{:032x}", rand::random::<u128>());
        let session = Arc::new(HttpSession {
            client: gateway.client(Identity::of_front(scope, Link::HttpSession(id.clone()))),
            id,
            last_used: Mutex::new(Instant::now()),
        });
        table.insert(session.id.clone(), session.clone());
        self.opened.notify_waiters();
        Some(InUse(session))
    }

    pub fn get(&self, id: &str, scope: &Scope) -> Option<InUse> {
        self.table.lock().get(id).filter(|session| session.client.scope() == scope).cloned().map(InUse)
    }

    pub fn end(&self, session: &HttpSession) {
        let ended = self.table.lock().remove(&session.id);
        if let Some(session) = ended {
            session.client.end();
        }
    }

    pub fn end_all(&self) {
        let all = std::mem::take(&mut *self.table.lock());
        for session in all.values() {
            session.client.end();
        }
    }

    /// Ends the GET streams, which would otherwise keep their connections open.
    pub fn close_streams(&self) {
        for session in self.table.lock().values() {
            session.client.open_standalone().close();
        }
    }

    /// Ends each session that has not been used for `sessionTimeout`.
    pub async fn expire(&self, gateway: &Gateway) -> Infallible {
        loop {
            let unused_since = |session: &Arc<HttpSession>| {
                if Arc::strong_count(session) > 1 { Instant::now() } else { *session.last_used.lock() }
            };
            let oldest = until(&self.opened, || self.table.lock().values().map(unused_since).min()).await;
            let (reloaded, timeout) = (gateway.next_reload(), gateway.settings().session_timeout);
            tokio::select! {
                // The slack lets one pass over the table end many sessions.
                () = sleep(timeout.saturating_add(timeout / 64).saturating_sub(oldest.elapsed())) => {}
                () = reloaded => continue,
            }
            let expired: Vec<_> = self
                .table
                .lock()
                .extract_if(|_, session| unused_since(session).elapsed() >= timeout)
                .collect();
            for (_, session) in &expired {
                session.client.end();
            }
        }
    }
}
