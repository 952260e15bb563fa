//! Which wrapper gets each of the server's answers, the unusable ones too.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::{Callers, Switchboard, task_id};
use crate::{
    upstream::transport::shared::{
        event::{Blob, Event, verbatim},
        hub::wrappers::Wrapper,
    },
    wire::{Id, Method, Object, PartialEnvelope, Response, Rope, error, json},
};

/// How many of its tasks are remembered for each wrapper.
const MAX_TASKS: usize = 16_384;

/// Unusable answers that name no request, and the requests that they may have been for.
#[derive(Default)]
pub(super) struct Unclaimed {
    count: usize,
    suspects: BTreeSet<u64>,
}

impl Switchboard {
    /// Takes the ends of a line that is too long. False if whose it is may show only at its end.
    pub fn skip(&mut self, start: &[u8], end: Option<&[u8]>) -> bool {
        let envelope = PartialEnvelope::of(start, end);
        if envelope.id.is_some() || end.is_some() || self.callers != Callers::Several {
            let event = Event::TooLong { start: Blob::of(start), end: end.map(Blob::of) };
            self.pass_unusable(&envelope, &event.encode());
        }
        envelope.id.is_some()
    }

    pub(super) fn pass_answer(&mut self, Response { id: raw_id, outcome }: Response, line: &Bytes) {
        let is_open = self.handshake.is_done();
        let id = raw_id.as_ref().and_then(Id::minted);
        let Some(id) = id.filter(|id| is_open || self.handshake.awaits(*id) || self.wrappers.awaits(*id))
        else {
            // Past the handshake, any other error without an id is about a notification.
            if !is_open || outcome.is_err_and(|error| error::code(&error) == error::PARSE_ERROR) {
                self.pass_unusable(&PartialEnvelope { has_method: false, id: None }, &verbatim(line));
            } else {
                self.pass_to_caller(verbatim(line), line);
            }
            return;
        };
        let (has_roots, mut owner) = (self.has_roots(), self.wrappers.owner_of(id));
        let method = owner.as_mut().and_then(|owner| owner.open.remove(&id));
        let waiting = self.handshake.answered(id, method.as_ref(), &outcome);
        if let Some(owner) = owner {
            let mut text = verbatim(line);
            match (method, outcome) {
                (Some(Method::Initialize), Ok(_)) if has_roots => owner.send(Event::Held.encode()),
                (Some(Method::ListTasks), Ok(result)) => {
                    text = Response::encode(raw_id.as_ref(), &Ok(with_only(result, owner)));
                }
                (_, Ok(result)) if owner.tasks.len() < MAX_TASKS => {
                    owner.tasks.extend(result.object("task").as_ref().and_then(task_id));
                }
                _ => {}
            }
            owner.send(text);
        }
        for (seat, request, line) in waiting {
            self.take_request(seat, &request, &line);
        }
        self.claim();
    }

    /// Lets the wrapper that an unusable message is for fail its request. No other may see the text.
    pub(super) fn pass_unusable(&mut self, envelope: &PartialEnvelope, text: &Rope) {
        match (&envelope.id, self.callers) {
            _ if !self.handshake.is_done() => self.wrappers.broadcast(text),
            (Some(id), _) if !envelope.has_method => {
                if let Some((id, owner)) = id.minted().and_then(|id| Some((id, self.wrappers.owner_of(id)?)))
                {
                    owner.open.remove(&id);
                    owner.send(text.clone());
                }
                self.claim();
            }
            (_, Callers::Nobody) => self.wrappers.broadcast(text),
            (_, Callers::One(seat))
                if envelope.has_method || !self.wrappers.others(seat).any(Wrapper::is_waiting) =>
            {
                self.wrappers.send(seat, text.clone());
            }
            (Some(id), _) => {
                self.respond(id, &Err(error::new(error::INVALID_REQUEST, "the request cannot be read")))
            }
            (None, _) if envelope.has_method => {}
            (None, _) => {
                self.unclaimed.count += 1;
                self.unclaimed
                    .suspects
                    .extend(self.wrappers.all().flat_map(|(_, wrapper)| wrapper.awaited()));
                self.claim();
            }
        }
    }

    /// Fails the requests that are left as the only ones that the unclaimed answers can belong to.
    fn claim(&mut self) {
        let Self { unclaimed, wrappers, .. } = self;
        if unclaimed.count == 0 {
            return;
        }
        unclaimed.suspects.retain(|id| wrappers.awaits(*id));
        if unclaimed.suspects.len() > unclaimed.count {
            return;
        }
        for id in std::mem::take(unclaimed).suspects {
            if let Some(owner) = wrappers.owner_of(id) {
                owner.open.remove(&id);
                owner.send(Event::Unanswered(id).encode());
            }
        }
    }
}

/// The result of `tasks/list`, with only the tasks of `owner`.
fn with_only(result: Object, owner: &Wrapper) -> Object {
    let is_own = |task: &Bytes| {
        Object::parse(task).ok().as_ref().and_then(task_id).is_some_and(|id| owner.tasks.contains(&id))
    };
    let tasks = result.array("tasks").unwrap_or_default().into_iter().filter(is_own);
    result.with("tasks", json::array(tasks))
}
