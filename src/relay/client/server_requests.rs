//! Requests from servers to one handshake-era client, under ids that it has seen from nobody else.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{
    relay::outbox::{Outbox, Outgoing},
    upstream::Connection,
    wire::{Id, Method, Notification, Object, Outcome, Request, Response, error, json, meta},
};

const MAX_OPEN: usize = 1024;

/// What one client has been asked and has not answered.
#[derive(Default)]
pub struct ServerRequests(Mutex<State>);

#[derive(Default)]
struct State {
    last_id: u64,
    open: HashMap<u64, Asker>,
    is_initialized: bool,
    /// Nothing may be asked before `notifications/initialized`. Each is kept with its server's name.
    held: Vec<(String, Outgoing)>,
}

/// Who waits for the client's answer.
pub(in crate::relay) enum Asker {
    /// A handshake-era server, which sent the request itself.
    Server {
        connection: Weak<Connection>,
        id: Id,
        progress_token: Option<Bytes>,
        /// The task that the request is about, as the server names it.
        related_task: Option<Bytes>,
    },
    /// A call that a stateless server has answered with `input_required`.
    Round(oneshot::Sender<Outcome>),
}

impl Asker {
    fn answer(self, mut outcome: Outcome) {
        match self {
            Self::Server { connection, id, related_task, .. } => {
                if let (Ok(result), Some(task)) = (&mut outcome, related_task) {
                    result.update(meta::META, |meta| meta.set(meta::RELATED_TASK, task));
                }
                if let Some(connection) = connection.upgrade() {
                    connection.respond(&id, &outcome);
                }
            }
            Self::Round(round) => drop(round.send(outcome)),
        }
    }

    pub(super) fn refuse(self, code: i64, reason: &str) {
        self.answer(Err(error::new(code, reason)));
    }

    fn is_gone(&self) -> bool {
        matches!(self, Self::Server { connection, .. } if connection.strong_count() == 0)
    }

    fn is_request(&self, from: &Arc<Connection>, request: &Id) -> bool {
        matches!(self, Self::Server { connection, id, .. } if connection.as_ptr() == Arc::as_ptr(from) && id == request)
    }
}

impl ServerRequests {
    pub(super) fn send(
        &self,
        server: &str,
        (method, mut params): (&Method, Object),
        asker: Asker,
        stream: &Outbox,
    ) -> Option<u64> {
        let mut state = self.0.lock();
        if state.open.len() >= MAX_OPEN {
            state.open.retain(|_, asker| !asker.is_gone());
        }
        if state.open.len() >= MAX_OPEN || stream.is_closed() {
            let reason = "the client takes no stream, or has too many requests unanswered";
            asker.refuse(error::INTERNAL_ERROR, reason);
            return None;
        }
        state.last_id += 1;
        let id = state.last_id;
        if let Asker::Server { progress_token: Some(_), .. } = asker {
            params.update(meta::META, |meta| meta.set(meta::PROGRESS_TOKEN, json::encode(&id)));
        }
        state.open.insert(id, asker);
        let message = Outgoing::from(Request::encode(id, method, &params));
        match state.is_initialized {
            true => message.push(stream),
            false => state.held.push((server.into(), message)),
        }
        Some(id)
    }

    /// Gives the client's response to whoever asked.
    pub fn answer(&self, Response { id, outcome }: Response) {
        let asker = id.as_ref().and_then(Id::minted).and_then(|id| self.0.lock().open.remove(&id));
        if let Some(asker) = asker {
            asker.answer(outcome);
        }
    }

    /// Fails every open request, now that the client can answer no more.
    pub fn abandon(&self) {
        let open = std::mem::take(&mut self.0.lock().open);
        for asker in open.into_values() {
            asker.refuse(error::INTERNAL_ERROR, "the client has gone");
        }
    }

    /// The id under which the client was sent the request that a server knows as `id`.
    pub(in crate::relay) fn find(&self, from: &Arc<Connection>, id: &Id) -> Option<u64> {
        self.0.lock().open.iter().find_map(|(ours, asker)| asker.is_request(from, id).then_some(*ours))
    }

    /// Tells the client that it need not answer after all.
    pub(in crate::relay) fn withdraw(&self, id: u64, mut params: Object, stream: &Outbox) {
        if self.0.lock().open.remove(&id).is_some() {
            params.set("requestId", json::encode(&id));
            Outgoing::from(Notification { method: Method::Cancelled, params }.encode()).push(stream);
        }
    }

    /// Passes the client's progress on to the server that asked.
    pub(in crate::relay) fn pass_progress(&self, mut progress: Notification) {
        let token = progress.params.bytes(meta::PROGRESS_TOKEN).and_then(Id::new);
        let Some(id) = token.and_then(|token| token.minted()) else { return };
        if let Some(Asker::Server { connection, progress_token: Some(token), .. }) =
            self.0.lock().open.get(&id)
            && let Some(connection) = connection.upgrade()
        {
            progress.params.set(meta::PROGRESS_TOKEN, token.clone());
            connection.send(progress.encode());
        }
    }

    /// Whether a request of `server` waits for the client to finish its handshake.
    pub(in crate::relay) fn holds_one_of(&self, server: &str) -> bool {
        self.0.lock().held.iter().any(|(name, _)| name == server)
    }

    /// Sends what was held until the client was ready.
    pub(in crate::relay) fn release(&self, stream: &Outbox) {
        let mut state = self.0.lock();
        state.is_initialized = true;
        for (_, request) in state.held.drain(..) {
            request.push(stream);
        }
    }
}
