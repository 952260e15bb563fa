//! Decides which open request, if any, a message from the server belongs to.

mod state;
#[cfg(test)]
mod tests;

use std::{
    collections::VecDeque,
    task::{Context, Poll},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::state::{Slot, State, cost};
use super::{Fault, Purpose};
use crate::{
    tasks::{Queue, until},
    wire::{Id, Message, Method, Object, PartialEnvelope, Request, error, json},
};

const MAX_UNREAD_QUESTIONS: usize = 16;

/// The open requests of one connection.
#[derive(Default)]
pub(super) struct Switchboard {
    state: Mutex<State>,
    /// Messages that belong to no request, or to one that cannot be told.
    pub unsolicited: Queue<Message>,
    closing: Notify,
}

impl Switchboard {
    /// Expects messages for request `id`.
    pub fn open(&self, id: u64, purpose: Purpose) -> Result<(), Fault> {
        let mut state = self.state.lock();
        if let Some(fault) = &state.closed {
            return Err(fault.clone());
        }
        state
            .slots
            .insert(id, Slot { purpose, inbox: VecDeque::new(), bytes: 0, answered: false, waker: None });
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

    /// Routes a message, or a batch, from a stream that all requests share. Gives back text that is neither.
    pub fn receive(&self, text: Bytes) -> Result<(), Bytes> {
        let malformed = match Message::parse(&text) {
            // Only clients send these, so this is an echo.
            Ok(Message::Request(Request { method: Method::Initialize | Method::Discover, .. })) => {
                return Err(text);
            }
            Ok(message) => {
                self.route(message);
                return Ok(());
            }
            Err(malformed) => malformed,
        };
        let mentions = |word: &str| memchr::memmem::find(&text, word.as_bytes()).is_some();
        if !mentions("\"jsonrpc\"") {
            return Err(text);
        }
        if let Ok(batch) = json::elements(&text) {
            return batch
                .into_iter()
                .filter(|element| element.starts_with(b"{"))
                .try_for_each(|one| self.receive(one));
        }
        if !text.trim_ascii_start().starts_with(b"{") {
            return Err(text);
        }
        let remains = PartialEnvelope::of(&text, Some(&text));
        let remains = PartialEnvelope { id: malformed.id.clone().or(remains.id), ..remains };
        if self.reject(&remains, Fault::invalid(&malformed, &text)) { Ok(()) } else { Err(text) }
    }

    /// Fails the request that an unusable message answers, or asks a question for. False if there is none.
    pub fn reject(&self, remains: &PartialEnvelope, fault: Fault) -> bool {
        let mut state = self.state.lock();
        let request = match (remains.has_method, &remains.id) {
            (true, question) => question.as_ref().and_then(|_| state.sole_caller()),
            (false, id) => id.as_ref().and_then(Id::minted),
        };
        match request {
            Some(id) => state.answer(id, Err(fault)),
            None if remains.has_method => return false,
            None => state.blame(fault),
        }
        true
    }

    /// Whether more than one call waits for its answer.
    pub fn has_several_calls(&self) -> bool {
        let state = self.state.lock();
        state
            .slots
            .values()
            .filter(|slot| !slot.answered && matches!(slot.purpose, Purpose::Call { .. }))
            .nth(1)
            .is_some()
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
                        state.warn(format!(
                            "sent an answer to no request, perhaps to a notification: {payload:?}"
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
            Some(slot) if slot.bytes < Queue::<()>::USUAL_BUDGET => slot.put(Ok(message)),
            // The server waits for an answer, so a question goes past the budget, though not without end.
            Some(slot)
                if matches!(message, Message::Request(_)) && slot.questions() < MAX_UNREAD_QUESTIONS =>
            {
                slot.put(Ok(message))
            }
            Some(_) => {
                state.warn("sent notifications faster than a client read them; some were dropped".into())
            }
            None => {
                drop(state);
                self.pass_on(message);
            }
        }
    }

    /// Hands on a message that belongs to no request.
    pub fn pass_on(&self, message: Message) {
        let size = message.size();
        if self.unsolicited.offer(message, size).is_err() {
            self.warn("sent notifications faster than they could be handled; some were dropped".into());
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

    /// Whether a message has come on a shared stream since this was last asked.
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

/// Whether a notification names its own subject, and so belongs to no request on whichever stream it came.
pub(super) fn stands_alone(method: &Method) -> bool {
    use Method::*;
    matches!(
        method,
        ToolsChanged
            | ResourcesChanged
            | PromptsChanged
            | ResourceUpdated
            | TaskStatus
            | TaskChanged
            | ElicitationComplete
    )
}
