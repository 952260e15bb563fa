//! Sessions in the replicas' store, from where a user's next home brings them back.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use bytes::Bytes;
use redis::{Commands, ExistenceCheck, SetExpiry, SetOptions};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{HttpSession, HttpSessions, InUse};
use crate::{
    catalog::Scope,
    config::User,
    gateway::Gateway,
    relay::{Arrival, Outbox},
    serve::{
        http::{Front, door::Pass},
        inbound::{Inbound, Pending},
    },
    store::key,
    wire::{Message, json},
};

/// No stored session is kept longer without a renewal, whatever `sessionTimeout` is.
const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Serialize, Deserialize)]
struct Kept {
    /// The `NAME` of `/mcp/NAME`.
    server: Option<Arc<str>>,
    /// The messages that set it up.
    setup: Vec<String>,
}

/// An id is hexadecimal, so no two pairs give one key.
fn key_of(id: &str, user: &User) -> String {
    key(&format!("session:{id}:{}", user.stored_id()))
}

impl HttpSessions {
    /// The same reply, which waits until what it has changed of `session` is stored.
    pub fn save_before(front: &Arc<Front>, session: &Arc<HttpSession>, reply: Pending) -> Pending {
        let (front, session) = (front.clone(), session.clone());
        Box::pin(async move {
            let reply = reply.await;
            if let Err(error) = front.sessions.save(&[session], None, &front.gateway).await {
                tracing::debug!("a session is stored once the store is back: {error}");
            }
            reply
        })
    }

    /// Opens the user's session of this id, if only the store has it.
    pub async fn restore(&self, front: &Front, id: &str, pass: &Pass) {
        let is_missing =
            id.bytes().all(|byte| byte.is_ascii_hexdigit()) && !self.table.lock().contains_key(id);
        let Some(store) = self.store.as_ref().filter(|_| is_missing) else { return };
        let (key, user) = (key_of(id, &pass.user()), pass.user());
        let stored = store.run(move |store| store.get::<_, Option<Vec<u8>>>(key)).await;
        let kept = stored.and_then(|text| Ok(text.map(|text| serde_json::from_slice(&text)).transpose()?));
        match kept {
            Ok(Some(Kept { server, setup })) if !self.table.lock().contains_key(id) => {
                let scope = server.map_or(Scope::All, Scope::One);
                if let Some(session) = self.open_as(id.into(), &front.gateway, scope, pass) {
                    replay(front, session, setup);
                }
            }
            Ok(_) => {}
            Err(error) => tracing::warn!("a session of {user} must be opened anew: {error}"),
        }
    }

    /// Ends a session for all replicas.
    pub async fn delete(&self, session: &HttpSession) {
        self.end(session);
        let (Some(store), key) = (&self.store, key_of(&session.id, &session.pass.user())) else { return };
        if let Err(error) = store.run(move |store| store.del::<_, ()>(key)).await {
            tracing::debug!("a deleted session stays in the store until it expires: {error}");
        }
    }

    /// Stores all sessions, which the store may have missed, and lets go of those of the users who have `moved`.
    pub async fn hand_over(&self, moved: &[String], gateway: &Gateway) -> io::Result<()> {
        let has_moved = |it: &HttpSession| moved.iter().any(|user| it.pass.user().stored_id() == user);
        let leaving: Vec<_> = self.table.lock().extract_if(|_, it| has_moved(it)).map(|(_, it)| it).collect();
        // Their calls go on, and their clients open the stream again at the new home.
        leaving.iter().for_each(|session| session.client.open_standalone().close());
        self.save(&leaving, Some(ExistenceCheck::NX), gateway).await?;
        self.save(&self.all(), None, gateway).await
    }

    /// Keeps the stored sessions from expiring while they are in use here.
    pub async fn keep_stored(&self, gateway: &Gateway) -> Infallible {
        loop {
            drop(timeout(gateway.settings().session_timeout.min(LONGEST) / 8, gateway.next_reload()).await);
            if let Err(error) = self.save(&self.all(), Some(ExistenceCheck::XX), gateway).await {
                tracing::debug!("sessions are stored again once the store is back: {error}");
            }
        }
    }

    async fn save(
        &self,
        sessions: &[Arc<HttpSession>],
        condition: Option<ExistenceCheck>,
        gateway: &Gateway,
    ) -> io::Result<()> {
        let Some(store) = &self.store else { return Ok(()) };
        let (limit, mut writes) = (gateway.settings().session_timeout.min(LONGEST), redis::pipe());
        for session in sessions.iter().filter(|session| session.client.revision().is_some()) {
            let setup = session.client.setup().into_iter();
            let kept = Kept {
                server: if let Scope::One(name) = session.client.scope() { Some(name.clone()) } else { None },
                setup: setup.map(|message| String::from_utf8_lossy(&message.into_bytes()).into()).collect(),
            };
            // The extra quarter outlasts the wait for the next renewal.
            let life = limit.saturating_sub(session.last_used.lock().elapsed()) + limit / 4;
            let options = SetOptions::default().with_expiration(SetExpiry::EX(life.as_secs() + 1));
            let options = condition.into_iter().fold(options, SetOptions::conditional_set);
            writes.set_options(key_of(&session.id, &session.pass.user()), &json::encode(&kept)[..], options);
        }
        if writes.is_empty() { Ok(()) } else { store.run(move |store| writes.exec(store)).await }
    }
}

/// The handshake holds when this returns. The rest follows as the servers become ready.
fn replay(front: &Front, session: InUse, setup: Vec<String>) {
    let stream = Arc::<Outbox>::default();
    stream.close();
    let messages = setup.into_iter().filter_map(|text| Message::parse(&Bytes::from(text)).ok());
    let arrival = Arrival { stream: &stream, http: None };
    let replies: Vec<_> =
        messages.filter_map(|it| Inbound::One(it).deliver(&session.0.client, arrival)).collect();
    front.orphans.spawn(async move {
        for reply in replies {
            reply.await;
        }
        drop(session);
    });
}
