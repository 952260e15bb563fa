//! Requests from a server to a handshake-era client, under ids that the client has seen from nobody else.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use bytes::Bytes;
use tokio::sync::oneshot;
use xxhash_rust::xxh3::xxh3_64;

use super::{Client, Outbox, Outgoing, Relay, caller::Caller, capabilities::lacking, flight::Errand};
use crate::{
    discovery::{Audience, Lease, Server},
    upstream::Connection,
    wire::{Id, Method, Notification, Object, Outcome, Request, Response, error, json, meta},
};

const MAX_OPEN: usize = 1024;

/// What one client has been asked and has not answered.
#[derive(Default)]
pub(super) struct Questions {
    last_id: u64,
    open: HashMap<u64, Asker>,
    is_initialized: bool,
    /// Nothing may be asked before `notifications/initialized`. Each is kept with its server's name.
    held: Vec<(String, Outgoing)>,
}

/// Who waits for an answer.
pub(super) enum Asker {
    Server {
        connection: Weak<Connection>,
        id: Id,
        progress_token: Option<Bytes>,
        /// The task that the question is about, as the server names it.
        related_task: Option<Bytes>,
    },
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

    fn refuse(self, code: i64, reason: &str) {
        self.answer(Err(error::new(code, reason)));
    }

    fn is_gone(&self) -> bool {
        matches!(self, Self::Server { connection, .. } if connection.strong_count() == 0)
    }

    fn is_request(&self, from: &Arc<Connection>, request: &Id) -> bool {
        match self {
            Self::Server { connection, id, .. } => connection.as_ptr() == Arc::as_ptr(from) && id == request,
            Self::Round(_) => false,
        }
    }
}

impl Client {
    /// Sends a request on `stream` and gives its id. If it cannot be sent, the asker gets an error.
    pub(super) fn ask(
        &self,
        server: &Server,
        method: &Method,
        mut params: Object,
        asker: Asker,
        stream: &Outbox,
    ) -> Option<u64> {
        let (Some(lasting), Some(session)) = (&self.lasting, self.session()) else {
            asker.refuse(error::INTERNAL_ERROR, "this client can be asked only during one of its calls");
            return None;
        };
        if let Some(needed) = lacking(&session.capabilities, method, &params) {
            asker.refuse(error::METHOD_NOT_FOUND, &format!("the client has not declared {needed}"));
            return None;
        }
        let mut questions = lasting.questions.lock();
        if questions.open.len() >= MAX_OPEN {
            questions.open.retain(|_, asker| !asker.is_gone());
        }
        if questions.open.len() >= MAX_OPEN || stream.is_closed() {
            let reason = "the client takes no stream, or has too many requests unanswered";
            asker.refuse(error::INTERNAL_ERROR, reason);
            return None;
        }
        questions.last_id += 1;
        let id = questions.last_id;
        if let Asker::Server { progress_token: Some(_), .. } = asker {
            params.update(meta::META, |meta| meta.set(meta::PROGRESS_TOKEN, json::encode(&id)));
        }
        questions.open.insert(id, asker);
        let message = Outgoing::from(Request::encode(id, method, &params));
        match questions.is_initialized {
            true => message.push(stream),
            false => questions.held.push((server.name().into(), message)),
        }
        Some(id)
    }

    /// Tells the client that it need not answer after all.
    pub(super) fn withdraw(&self, id: u64, mut params: Object, stream: &Outbox) {
        if self.lasting.as_ref().is_some_and(|lasting| lasting.questions.lock().open.remove(&id).is_some()) {
            params.set("requestId", json::encode(&id));
            Outgoing::from(Notification { method: Method::Cancelled, params }.encode()).push(stream);
        }
    }
}

impl Relay {
    /// Takes a client's response to a question.
    pub fn response(&self, client: &Client, Response { id, outcome }: Response) {
        let asker = client.lasting.as_ref().zip(id.as_ref().and_then(Id::minted));
        let asker = asker.and_then(|(lasting, id)| lasting.questions.lock().open.remove(&id));
        if let Some(asker) = asker {
            asker.answer(outcome);
        }
    }

    /// Deals with a question that came during a call. Gives it back if the call has to be parked for it.
    pub(super) fn pass_question(
        &self,
        caller: &Caller,
        errand: &Errand,
        lease: &Lease,
        question: Request,
    ) -> Option<Request> {
        if question.method == Method::ListRoots && self.withholds_roots(&lease.server) {
            let reason =
                "clients share this server, so it gets no roots; with \"sharing\": \"per-session\" it does";
            lease.connection.respond(&question.id, &Err(error::new(error::METHOD_NOT_FOUND, reason)));
            return None;
        }
        if self.tasks.is_anothers(&lease.server, &question.params, &caller.client) {
            self.asked(&lease.server, &lease.connection, question);
            return None;
        }
        if !caller.is_stateless() {
            self.release_questions(&caller.client);
            self.relay_question(
                &caller.client,
                lease.server.as_ref(),
                &lease.connection,
                question,
                &caller.stream,
            );
            return None;
        }
        let can_be_parked = errand.method.may_require_input()
            && matches!(question.method, Method::CreateMessage | Method::Elicit | Method::ListRoots);
        let refusal = match lacking(&caller.capabilities(), &question.method, &question.params) {
            Some(needed) => format!("the client has not declared {needed}"),
            None if can_be_parked => return Some(question),
            None => format!("a stateless client cannot be sent {} during {}", question.method, errand.method),
        };
        lease.connection.respond(&question.id, &Err(error::new(error::METHOD_NOT_FOUND, refusal)));
        None
    }

    /// A server keeps roots for all its later calls, so one client's would hold for the next client too.
    fn withholds_roots(&self, server: &Server) -> bool {
        matches!(server.audience, Audience::Everyone)
            && !self.context.settings().shared_capabilities.contains_key("roots")
    }

    pub(super) fn relay_question(
        &self,
        client: &Arc<Client>,
        server: &Server,
        connection: &Arc<Connection>,
        question: Request,
        stream: &Outbox,
    ) {
        let Request { id, method, mut params } = question;
        let meta = params.object(meta::META).unwrap_or_default();
        let asker = Asker::Server {
            connection: Arc::downgrade(connection),
            id,
            progress_token: meta.bytes(meta::PROGRESS_TOKEN),
            related_task: meta.bytes(meta::RELATED_TASK),
        };
        self.tasks.expose_related(server, &mut params);
        self.note_elicitation(client, server, &params);
        client.ask(server, &method, params, asker, stream);
        self.context.changed.notify_waiters();
    }

    /// Remembers whom to tell when a URL elicitation is complete.
    pub(super) fn note_elicitation(&self, client: &Arc<Client>, server: &Server, params: &Object) {
        if let Some(key) = elicitation_key(server, params) {
            self.elicited.lock().put(key, Arc::downgrade(client));
        }
    }

    pub(super) fn elicited_client(&self, server: &Server, params: &Object) -> Option<Arc<Client>> {
        self.elicited.lock().pop(&elicitation_key(server, params)?)?.upgrade()
    }

    /// Passes on a server's cancellation of its own question.
    pub(super) fn withdraw_question(
        &self,
        from: &Arc<Connection>,
        Notification { params, .. }: Notification,
    ) {
        let Some(withdrawn) = params.bytes("requestId").and_then(Id::new) else { return };
        for client in self.hub.sessions() {
            let Some((lasting, stream)) = client.lasting.as_ref().zip(client.standalone()) else { continue };
            let questions = lasting.questions.lock();
            let id = questions
                .open
                .iter()
                .find_map(|(id, asker)| asker.is_request(from, &withdrawn).then_some(*id));
            drop(questions);
            if let Some(id) = id {
                return client.withdraw(id, params, &stream);
            }
        }
    }

    /// Passes on a client's progress with a question.
    pub(super) fn progress_of_question(&self, client: &Client, mut progress: Notification) {
        let id =
            progress.params.bytes(meta::PROGRESS_TOKEN).and_then(Id::new).and_then(|token| token.minted());
        let Some((lasting, id)) = client.lasting.as_ref().zip(id) else { return };
        if let Some(Asker::Server { connection, progress_token: Some(token), .. }) =
            lasting.questions.lock().open.get(&id)
            && let Some(connection) = connection.upgrade()
        {
            progress.params.set(meta::PROGRESS_TOKEN, token.clone());
            connection.send(progress.encode());
        }
    }

    pub(super) fn has_held_question(&self, client: &Client, server: &Server) -> bool {
        client.lasting.as_ref().is_some_and(|lasting| {
            lasting.questions.lock().held.iter().any(|(name, _)| name == server.name())
        })
    }

    /// Sends what was held until the client was ready.
    pub(super) fn release_questions(&self, client: &Client) {
        let Some((lasting, stream)) = client.lasting.as_ref().zip(client.standalone()) else { return };
        let mut questions = lasting.questions.lock();
        questions.is_initialized = true;
        for (_, question) in questions.held.drain(..) {
            question.push(&stream);
        }
    }

    /// Fails all that a client was asked, now that it can answer no more.
    pub fn abandon_questions(&self, client: &Client) {
        let Some(lasting) = &client.lasting else { return };
        let open = std::mem::take(&mut lasting.questions.lock().open);
        for asker in open.into_values() {
            asker.refuse(error::INTERNAL_ERROR, "the client has gone");
        }
    }
}

fn elicitation_key(server: &Server, params: &Object) -> Option<u64> {
    Some(xxh3_64(format!("{server:p} {}", params.str("elicitationId")?).as_bytes()))
}
