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
    discovery::{Lease, Server},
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
    Server { connection: Weak<Connection>, id: Id, progress_token: Option<Bytes> },
    Round(oneshot::Sender<Outcome>),
}

impl Asker {
    fn answer(self, outcome: Outcome) {
        match self {
            Self::Server { connection, id, .. } => {
                drop(connection.upgrade().inspect(|connection| connection.respond(&id, &outcome)))
            }
            Self::Round(round) => drop(round.send(outcome)),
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
        let refuse = |asker: Asker, code, reason: &str| (asker.answer(Err(error::new(code, reason))), None).1;
        let (Some(lasting), Some(session)) = (&self.lasting, self.session()) else {
            return refuse(
                asker,
                error::INTERNAL_ERROR,
                "this client can be asked only during one of its calls",
            );
        };
        if let Some(needed) = lacking(&session.capabilities, method, &params) {
            return refuse(asker, error::METHOD_NOT_FOUND, &format!("the client has not declared {needed}"));
        }
        let mut questions = lasting.questions.lock();
        if questions.open.len() >= MAX_OPEN {
            questions.open.retain(|_, asker| !matches!(asker, Asker::Server { connection, .. } if connection.strong_count() == 0));
        }
        if questions.open.len() >= MAX_OPEN || !stream.has_room() {
            return refuse(
                asker,
                error::INTERNAL_ERROR,
                "the client does not read its stream, or has too many requests unanswered",
            );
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
        asker.into_iter().for_each(|asker| asker.answer(outcome.clone()));
    }

    /// Deals with a question that came during a call. Gives it back if the call has to be parked for it.
    pub(super) fn pass_question(
        &self,
        caller: &Caller,
        errand: &Errand,
        lease: &Lease,
        question: Request,
    ) -> Option<Request> {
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

    pub(super) fn relay_question(
        &self,
        client: &Arc<Client>,
        server: &Server,
        connection: &Arc<Connection>,
        question: Request,
        stream: &Outbox,
    ) {
        let Request { id, method, mut params } = question;
        let progress_token = params.object(meta::META).and_then(|meta| meta.bytes(meta::PROGRESS_TOKEN));
        let asker = Asker::Server { connection: Arc::downgrade(connection), id, progress_token };
        // A question about a task is for the task's owner, whoever has a call in flight.
        let owner = self.tasks.expose_related(server, &mut params).filter(|owner| owner.id != client.id);
        let elsewhere = owner.as_ref().and_then(|owner| owner.standalone());
        let client = owner.as_ref().unwrap_or(client);
        self.note_elicitation(client, server, &params);
        client.ask(server, &method, params, asker, elsewhere.as_deref().unwrap_or(stream));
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
        let withdrawn = params.bytes("requestId").and_then(Id::new);
        let is_it = |asker: &Asker| matches!(asker, Asker::Server { connection, id, .. } if connection.as_ptr() == Arc::as_ptr(from) && Some(id) == withdrawn.as_ref());
        for client in self.hub.sessions() {
            let Some((lasting, stream)) = client.lasting.as_ref().zip(client.standalone()) else { continue };
            let id = lasting.questions.lock().open.iter().find(|(_, asker)| is_it(asker)).map(|(id, _)| *id);
            id.inspect(|&id| client.withdraw(id, params.clone(), &stream));
        }
    }

    /// Passes on a client's progress with a question.
    pub(super) fn progress_of_question(&self, client: &Client, mut progress: Notification) {
        let id =
            progress.params.bytes(meta::PROGRESS_TOKEN).and_then(Id::new).and_then(|token| token.minted());
        let Some((lasting, id)) = client.lasting.as_ref().zip(id) else { return };
        if let Some(Asker::Server { connection, progress_token: Some(token), .. }) =
            lasting.questions.lock().open.get(&id)
        {
            progress.params.set(meta::PROGRESS_TOKEN, token.clone());
            connection.upgrade().inspect(|connection| connection.send(progress.encode()));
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
        questions.held.drain(..).for_each(|(_, question)| question.push(&stream));
    }

    /// Fails all that a client was asked, now that it can answer no more.
    pub fn abandon_questions(&self, client: &Client) {
        let open = client.lasting.as_ref().map(|lasting| std::mem::take(&mut lasting.questions.lock().open));
        let gone = || Err(error::new(error::INTERNAL_ERROR, "the client has gone"));
        open.into_iter().flatten().for_each(|(_, asker)| asker.answer(gone()));
    }
}

fn elicitation_key(server: &Server, params: &Object) -> Option<u64> {
    Some(xxh3_64(format!("{server:p} {}", params.str("elicitationId")?).as_bytes()))
}
