//! Decides which open request, if any, a message from the server belongs to.

mod state;
#[cfg(test)]
mod tests;
mod text;

use std::{
    sync::atomic::{AtomicU64, Ordering},
    task::{Context, Poll},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::state::{OpenRequest, RoutingState, cost};
pub(super) use self::text::ServerText;
use super::{Fault, Purpose, fault::start_of};
use crate::{
    tasks::{Queue, until},
    wire::{self, Id, Message, Method, Notification, Object, PartialEnvelope, error},
};

/// With this many bytes unread, logs and progress are dropped.
const SHED_FROM: usize = Queue::<()>::USUAL_BUDGET;
/// With this many, nothing more can be held.
const MAX_UNREAD: usize = 8 * SHED_FROM;

/// The open requests of one connection.
#[derive(Default)]
pub(super) struct PendingRequests {
    state: Mutex<RoutingState>,
    last_id: AtomicU64,
    /// How many ids are left out after each, for the process's other wrappers.
    id_gap: u64,
    /// Messages that belong to no request, or to one that cannot be told.
    pub unsolicited: Queue<Message>,
    closing: Notify,
}

impl PendingRequests {
    /// Mints only the ids `first`, `first + step`, and so on. Neither may be 0.
    pub fn with_ids(first: u64, step: u64) -> Self {
        Self { last_id: (first - 1).into(), id_gap: step - 1, ..Self::default() }
    }

    /// An id that no request on this connection has had.
    pub fn mint(&self) -> u64 {
        self.last_id.fetch_add(1 + self.id_gap, Ordering::Relaxed) + 1
    }

    /// Expects messages for request `id`.
    pub fn open(&self, id: u64, purpose: Purpose) -> Result<(), Fault> {
        let mut state = self.state.lock();
        if let Some(fault) = &state.closed {
            return Err(fault.clone());
        }
        state.slots.insert(id, OpenRequest::new(purpose));
        Ok(())
    }

    /// Forgets request `id`. Whatever comes for it later is swallowed.
    pub fn release(&self, id: u64, cancelled: bool) {
        self.state.lock().release(id, cancelled);
    }

    /// The next message for request `id`.
    pub fn poll(&self, id: u64, cx: &mut Context<'_>) -> Poll<Result<Message, Fault>> {
        let state = &mut *self.state.lock();
        let slot = state.slots.get_mut(&id).expect("a request is polled only while it is open");
        if let Some(item) = slot.inbox.pop_front() {
            slot.bytes -= cost(&item);
            return Poll::Ready(item);
        }
        if let Some(fault) = &state.closed {
            return Poll::Ready(Err(fault.clone()));
        }
        if !slot.waker.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
            slot.waker = Some(cx.waker().clone());
        }
        Poll::Pending
    }

    /// Routes a message, or a batch, from a stream that all requests share. False if the text is neither.
    pub async fn receive(&self, text: &Bytes) -> bool {
        match wire::scan(text, ServerText::parse).await {
            ServerText::Batch(batch) => {
                batch.into_iter().map(|one| self.take(one)).filter(|&taken| taken).count() > 0
            }
            one => self.take(one),
        }
    }

    fn take(&self, text: ServerText) -> bool {
        match text {
            ServerText::Message(message) => self.route(message),
            ServerText::Broken(envelope, fault) => return self.reject(&envelope, fault),
            ServerText::Batch(_) | ServerText::Other(_) => return false,
        }
        true
    }

    /// Takes the ends of a text on a shared stream that was skipped for `fault`, and fails the request
    /// that it was for. False if that cannot be told before the end has come.
    pub fn skipped(&self, start: &[u8], end: Option<&[u8]>, fault: &Fault) -> bool {
        let envelope = PartialEnvelope::from_server(start, end);
        let is_unaddressed = envelope.as_ref().is_some_and(|envelope| envelope.id.is_none());
        if is_unaddressed && end.is_none() && self.has_several_calls() {
            return false;
        }
        if envelope.is_some_and(|envelope| self.reject(&envelope, fault.clone())) {
            return true;
        }
        // A server request may yet show its id at the end.
        if end.is_some() {
            self.warn_of_skipped(start);
        }
        end.is_some()
    }

    /// Notes that a text which nobody waits for was too long to be read.
    pub fn warn_of_skipped(&self, start: &[u8]) {
        self.warn(format!("sent a text that was too long to hold, and was skipped: {}", start_of(start)));
    }

    /// Fails the request that an unusable response answers, or on whose account the server sent an
    /// unusable request. False if there is none.
    pub fn reject(&self, envelope: &PartialEnvelope, fault: Fault) -> bool {
        let mut state = self.state.lock();
        let request = match (envelope.has_method, &envelope.id) {
            (true, id) => id.as_ref().and_then(|_| state.sole_caller()),
            (false, id) => id.as_ref().and_then(Id::minted),
        };
        match request {
            Some(id) => state.answer(id, Err(fault)),
            None if envelope.has_method => return false,
            None => state.blame(fault),
        }
        true
    }

    /// Fails request `id`, for which something unusable came on its own stream.
    pub fn fail(&self, id: u64, fault: Fault) {
        self.state.lock().answer(id, Err(fault));
    }

    fn has_several_calls(&self) -> bool {
        let state = self.state.lock();
        let is_open_call =
            |slot: &&OpenRequest| !slot.answered && matches!(slot.purpose, Purpose::Call { .. });
        state.slots.values().filter(is_open_call).nth(1).is_some()
    }

    /// From here on notifications are sent, and an answer to no request may be an answer to one of them.
    pub fn end_handshake(&self) {
        self.state.lock().is_past_handshake = true;
    }

    /// Whether request `id` still waits for its answer.
    pub fn awaits(&self, id: u64) -> bool {
        self.state.lock().slots.get(&id).is_some_and(|slot| !slot.answered)
    }

    /// Routes a message from a stream that all requests share.
    pub fn route(&self, message: Message) {
        let mut state = self.state.lock();
        state.heard = true;
        let recipient = match &message {
            Message::Response(response) => {
                let id = response.id.as_ref().and_then(Id::minted);
                match (id, &response.outcome) {
                    (_, outcome)
                        if let Some(oldest) = state.unanswered_in_handshake(id, outcome.is_err()) =>
                    {
                        let misaddressed = |result: &Object| {
                            Fault::invalid("a result has an id that no open request has", result.original())
                        };
                        let answer = outcome.as_ref().ok().map(misaddressed).map_or(Ok(message), Err);
                        state.answer(oldest, answer);
                    }
                    (Some(id), _) => state.answer(id, Ok(message)),
                    (None, Err(error)) if error::code(error) == error::PARSE_ERROR => {
                        state.blame(Fault::rpc(&Method::from("a request"), error));
                    }
                    (None, Ok(payload) | Err(payload)) => {
                        let payload = start_of(payload.original());
                        state.warn(format!(
                            "sent an answer to no request, perhaps to a notification: {payload}"
                        ));
                    }
                }
                return;
            }
            Message::Request(request) if request.method == Method::Ping => None,
            Message::Request(_) => state.sole_caller(),
            Message::Notification(notification) => state.recipient_of(notification),
        };
        match recipient.and_then(|id| state.slots.get_mut(&id)).filter(|slot| !slot.answered) {
            Some(slot) if slot.bytes < room_for(&message) => slot.put(Ok(message)),
            Some(_) => state.warn("sent messages faster than a client read them; some were dropped".into()),
            None => {
                drop(state);
                self.pass_on(message);
            }
        }
    }

    /// Hands on a message that belongs to no request.
    pub fn pass_on(&self, message: Message) {
        let size = message.size();
        if self.unsolicited.bytes() < room_for(&message) {
            // The queue refuses only once it is closed, which this one never is.
            drop(self.unsolicited.push(message, size));
        } else if may_be_shed(&message) {
            self.warn("sent logs faster than they could be handled; some were dropped".into());
        } else {
            // A new connection lists and subscribes anew, so no change goes unnoticed.
            self.close(Fault::Closed(
                "the server sent notifications faster than they could be handled".into(),
            ));
        }
    }

    /// Fails every request, open or to come, with `fault`. The first fault stays.
    pub fn close(&self, fault: Fault) {
        let mut state = self.state.lock();
        state.closed.get_or_insert(fault);
        for waker in state.slots.values_mut().filter_map(|slot| slot.waker.take()) {
            waker.wake();
        }
        self.closing.notify_waiters();
    }

    /// Why the connection ended, if it has.
    pub fn fault(&self) -> Option<Fault> {
        self.state.lock().closed.clone()
    }

    /// Waits for the connection to end.
    pub async fn closed(&self) -> Fault {
        until(&self.closing, || self.fault()).await
    }

    /// Notes that a message has come on a request's own stream.
    pub fn hear(&self) {
        self.state.lock().heard = true;
    }

    /// Whether a message has come since this was last asked.
    pub fn take_heard(&self) -> bool {
        std::mem::take(&mut self.state.lock().heard)
    }

    /// Notes an oddity that was tolerated.
    pub fn warn(&self, warning: String) {
        self.state.lock().warn(warning);
    }

    /// The oddities so far.
    pub fn warnings(&self) -> Vec<String> {
        self.state.lock().warnings.clone()
    }
}

/// Whether a message only reports on work. Any other is news of a change, or is waited on by the server.
fn may_be_shed(message: &Message) -> bool {
    matches!(message, Message::Notification(Notification { method: Method::Log | Method::Progress, .. }))
}

/// How many unread bytes may stand before `message`.
fn room_for(message: &Message) -> usize {
    if may_be_shed(message) { SHED_FROM } else { MAX_UNREAD }
}
