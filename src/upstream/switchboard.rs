//! Decides which open request, if any, a message from the server belongs to.

use std::{
    collections::{BTreeMap, VecDeque},
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Fault, Purpose};
use crate::{
    tasks::{Queue, until},
    wire::{Id, Message, Method, Notification, Object, error, json, meta},
};

/// For this long, a question may still come from a call that was cancelled.
const CANCELLED_GRACE: Duration = Duration::from_secs(5);
const MAX_REMEMBERED: usize = 1024;
const MAX_WARNINGS: usize = 16;

/// The open requests of one connection.
#[derive(Default)]
pub(super) struct Switchboard {
    state: Mutex<State>,
    /// Messages that belong to no request, or to one that cannot be told.
    pub unsolicited: Queue<Message>,
    closing: Notify,
}

#[derive(Default)]
struct State {
    slots: BTreeMap<u64, Slot>,
    cancelled: VecDeque<Cancelled>,
    /// Broken answers with no readable id, each with the requests that it may have been meant for.
    unclaimed: Vec<(Fault, Vec<u64>)>,
    closed: Option<Fault>,
    heard: bool,
    warnings: Vec<String>,
}

struct Slot {
    purpose: Purpose,
    inbox: VecDeque<Result<Message, Fault>>,
    bytes: usize,
    answered: bool,
    waker: Option<Waker>,
}

struct Cancelled {
    id: u64,
    client: u64,
    at: Instant,
}

impl Switchboard {
    /// Expects messages for request `id`.
    pub fn open(&self, id: u64, purpose: Purpose) -> Result<(), Fault> {
        let mut state = self.state.lock();
        state.closed.clone().map_or(Ok(()), Err)?;
        state
            .slots
            .insert(id, Slot { purpose, inbox: VecDeque::new(), bytes: 0, answered: false, waker: None });
        Ok(())
    }

    /// Forgets request `id`. Whatever comes for it later is swallowed.
    pub fn release(&self, id: u64, cancelled: bool) {
        let mut state = self.state.lock();
        let slot = state.slots.remove(&id);
        if cancelled && let Some(Slot { purpose: Purpose::Call { client }, answered: false, .. }) = slot {
            if state.cancelled.len() == MAX_REMEMBERED {
                state.cancelled.pop_front();
            }
            state.cancelled.push_back(Cancelled { id, client, at: Instant::now() });
        }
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
        let id = malformed.id.as_ref().and_then(Id::minted);
        if !text.trim_ascii_start().starts_with(b"{")
            || !self.reject(&text, id, Fault::invalid(&malformed, &text))
        {
            return Err(text);
        }
        Ok(())
    }

    /// Fails the request that the unusable `text` answers. False if the text is no answer.
    pub fn reject(&self, text: &[u8], id: Option<u64>, fault: Fault) -> bool {
        let find = |word: &str| memchr::memmem::find(text, word.as_bytes()).unwrap_or(usize::MAX);
        if find("\"method\"") < find("\"result\"").min(find("\"error\"")) {
            return false;
        }
        let mut state = self.state.lock();
        match id.or_else(|| Id::salvage(text)) {
            Some(id) => state.answer(id, Err(fault)),
            None => state.blame(fault),
        }
        true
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
                match (response.id.as_ref().and_then(Id::minted), &response.outcome) {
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
        state.slots.values_mut().filter_map(|slot| slot.waker.take()).for_each(Waker::wake);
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

impl State {
    fn recipient_of(&mut self, Notification { method, params }: &Notification) -> Option<u64> {
        let minted = |object: &Object, key| Id::new(object.bytes(key)?)?.minted();
        let is_listen = |id: &u64| self.slots.get(id).is_some_and(|slot| slot.purpose == Purpose::Listen);
        match method {
            Method::Progress => minted(params, meta::PROGRESS_TOKEN),
            Method::Acknowledged => minted(&params.object(meta::META)?, meta::SUBSCRIPTION),
            Method::Cancelled => minted(params, "requestId").filter(is_listen).or_else(|| self.sole_caller()),
            _ if stands_alone(method) => None,
            _ => self.sole_caller(),
        }
    }

    /// The latest call, if every call that could have caused a message is from one client.
    fn sole_caller(&mut self) -> Option<u64> {
        while self.cancelled.pop_front_if(|call| call.at.elapsed() >= CANCELLED_GRACE).is_some() {}
        let mut calls = self.slots.iter().rev().filter_map(|(id, slot)| match slot.purpose {
            Purpose::Call { client } if !slot.answered => Some((*id, client)),
            _ => None,
        });
        let (latest, client) = calls.next()?;
        let mut others = calls.map(|(_, client)| client).chain(self.cancelled.iter().map(|call| call.client));
        others.all(|other| other == client).then_some(latest)
    }

    fn answer(&mut self, id: u64, answer: Result<Message, Fault>) {
        match self.slots.get_mut(&id) {
            Some(slot) if !slot.answered => {
                slot.answered = true;
                slot.put(answer);
            }
            _ => self.cancelled.retain(|call| call.id != id),
        }
        if !self.unclaimed.is_empty() {
            self.unclaimed.iter_mut().for_each(|(_, suspects)| suspects.retain(|suspect| *suspect != id));
            self.claim();
        }
    }

    /// A broken answer belongs to whichever request is left once the others have theirs.
    fn blame(&mut self, fault: Fault) {
        let waiting = self.slots.iter().filter(|(_, slot)| !slot.answered && slot.purpose != Purpose::Listen);
        let (suspects, purposes): (Vec<u64>, Vec<Purpose>) =
            waiting.map(|(id, slot)| (*id, slot.purpose)).unzip();
        if purposes.iter().all(|purpose| *purpose == Purpose::Own) || self.unclaimed.len() == MAX_REMEMBERED {
            return suspects.into_iter().for_each(|id| self.answer(id, Err(fault.clone())));
        }
        self.unclaimed.push((fault, suspects));
        self.claim();
    }

    fn claim(&mut self) {
        self.unclaimed.retain(|(_, suspects)| suspects.iter().any(|id| self.slots.contains_key(id)));
        // Older entries never gain suspects, so the first n broken answers account for n requests.
        let settled =
            self.unclaimed.iter().enumerate().position(|(older, (_, suspects))| suspects.len() <= older + 1);
        if let Some(index) = settled {
            let (fault, suspects) =
                self.unclaimed.drain(..=index).next_back().expect("the index is in range");
            suspects.into_iter().for_each(|id| self.answer(id, Err(fault.clone())));
        }
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS {
            let warning: String = crate::report::redact::clean(&warning).chars().take(300).collect();
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }
}

impl Slot {
    fn put(&mut self, item: Result<Message, Fault>) {
        self.bytes += cost(&item);
        self.inbox.reserve_exact(usize::from(self.inbox.capacity() == 0));
        self.inbox.push_back(item);
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

fn cost(item: &Result<Message, Fault>) -> usize {
    size_of_val(item) + item.as_ref().map_or(0, Message::size)
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUESTION: &str = r#"{"jsonrpc":"2.0","id":0,"method":"elicitation/create"}"#;

    fn board_with(clients: &[u64]) -> Switchboard {
        let board = Switchboard::default();
        for (id, &client) in (1..).zip(clients) {
            board.open(id, Purpose::Call { client }).unwrap();
        }
        board
    }

    fn next(board: &Switchboard, id: u64) -> Poll<Result<Message, Fault>> {
        board.poll(id, &mut Context::from_waker(Waker::noop()))
    }

    #[test]
    fn a_question_goes_to_a_call_only_if_no_other_client_could_have_caused_it() {
        let board = board_with(&[7, 7]);
        board.receive(QUESTION.into()).unwrap();
        assert!(matches!(next(&board, 2), Poll::Ready(Ok(Message::Request(_)))));

        let board = board_with(&[7, 8]);
        board.release(1, true);
        board.receive(QUESTION.into()).unwrap();
        assert!(next(&board, 2).is_pending());
        assert!(board.unsolicited.try_pop().is_some());
    }

    #[test]
    fn a_broken_answer_without_an_id_fails_the_call_that_is_left() {
        let board = board_with(&[7, 8]);
        board.receive(r#"{"jsonrpc":"2.0","result":{"cut"#.into()).unwrap();
        assert!(next(&board, 1).is_pending() && next(&board, 2).is_pending());
        board.receive(r#"{"jsonrpc":"2.0","id":1,"result":{}}"#.into()).unwrap();
        assert!(matches!(next(&board, 1), Poll::Ready(Ok(_))));
        assert!(matches!(next(&board, 2), Poll::Ready(Err(Fault::Invalid { .. }))));
    }
}
