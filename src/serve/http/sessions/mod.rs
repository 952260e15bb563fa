//! The sessions of handshake-era clients, which end when they are deleted or abandoned.

mod kept;

use std::{convert::Infallible, sync::Arc, time::Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use super::door::{Pass, Roll};
use crate::{
    catalog::Scope,
    gateway::{Client, Gateway, Identity},
    relay::Link,
    store::Store,
    tasks::until,
};

pub(super) struct HttpSessions {
    table: Mutex<HashMap<String, Arc<HttpSession>>>,
    opened: Notify,
    /// Where replicas keep them too.
    store: Option<Arc<Store>>,
}

pub(super) struct HttpSession {
    pub id: String,
    pub client: Client,
    /// Of the user who opened it, and who alone may use it.
    pass: Pass,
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
    pub fn new(store: Option<Arc<Store>>) -> Self {
        Self { table: Mutex::default(), opened: Notify::new(), store }
    }

    /// None if `limits.sessions` is reached, and no other user has more than their share of them.
    pub fn open(&self, gateway: &Gateway, scope: Scope, pass: &Pass) -> Option<InUse> {
        self.open_as(format!("{:032x}", rand::random::<u128>()), gateway, scope, pass)
    }

    fn open_as(&self, id: String, gateway: &Gateway, scope: Scope, pass: &Pass) -> Option<InUse> {
        if self.table.lock().len() >= gateway.settings().limits.sessions {
            self.end(&*gateway.settings().has_users().then(|| self.spare_one_for(pass))??);
        }
        let mut table = self.table.lock();
        let session = Arc::new(HttpSession {
            client: gateway
                .client(Identity::of_front(scope, Link::HttpSession(id.clone())).user(pass.user())),
            id,
            pass: pass.clone(),
            last_used: Mutex::new(Instant::now()),
        });
        table.insert(session.id.clone(), session.clone());
        self.opened.notify_waiters();
        Some(InUse(session))
    }

    /// The least used session of the user who has the most, if that is two more than `pass`'s user has. So
    /// nobody can keep the others out by taking every session.
    fn spare_one_for(&self, pass: &Pass) -> Option<Arc<HttpSession>> {
        let table = self.table.lock();
        let mut by_user = HashMap::<_, Vec<_>>::default();
        for session in table.values() {
            by_user.entry(session.pass.user().id().cloned()).or_default().push(session);
        }
        let own = by_user.get(&pass.user().id().cloned()).map_or(0, Vec::len);
        let most = by_user.into_values().max_by_key(Vec::len).filter(|most| most.len() > own + 1)?;
        most.into_iter().min_by_key(|session| unused_since(session)).cloned()
    }

    /// Another user's session is as unknown as one that never was.
    pub fn get(&self, id: &str, scope: &Scope, pass: &Pass) -> Option<InUse> {
        let session = self.table.lock().get(id).filter(|session| session.client.scope() == scope).cloned()?;
        let is_owners = !pass.has_user() && !session.pass.has_user();
        (is_owners || session.client.claim(&pass.user())).then(|| InUse(session))
    }

    /// Ends the sessions of users who are no longer on `roll`, and gives the others their present groups.
    pub fn review(&self, roll: &Roll) {
        for session in self.all() {
            match roll.user_of(&session.pass) {
                None => self.end(&session),
                // A JWT's groups come with each request, and the latest hold.
                Some(user) if matches!(session.pass, Pass::Named(..)) => drop(session.client.claim(&user)),
                Some(_) => {}
            }
        }
    }

    fn all(&self) -> Vec<Arc<HttpSession>> {
        self.table.lock().values().cloned().collect()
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

fn unused_since(session: &Arc<HttpSession>) -> Instant {
    if Arc::strong_count(session) > 1 { Instant::now() } else { *session.last_used.lock() }
}
