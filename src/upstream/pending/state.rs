//! The open requests, and the rules that find the one that a message without an address is for.

use std::{
    collections::{BTreeMap, VecDeque},
    task::Waker,
    time::{Duration, Instant},
};

use crate::{
    report::redact::excerpt,
    upstream::{Fault, Purpose},
    wire::{Id, Message, Method, Notification, Object, meta},
};

/// For this long, a server request may still come from a call that was cancelled.
const CANCELLED_GRACE: Duration = Duration::from_secs(5);
const MAX_REMEMBERED: usize = 1024;
const MAX_WARNINGS: usize = 16;

#[derive(Default)]
pub(super) struct RoutingState {
    pub slots: BTreeMap<u64, OpenRequest>,
    cancelled: VecDeque<Cancelled>,
    /// Broken answers with no readable id, each with the requests that it may have been meant for.
    unclaimed: Vec<(Fault, Vec<u64>)>,
    pub closed: Option<Fault>,
    pub is_past_handshake: bool,
    /// A message has come since the heartbeat last asked.
    pub heard: bool,
    pub warnings: Vec<String>,
}

/// One open request, and the messages that wait to be read for it.
pub(super) struct OpenRequest {
    pub purpose: Purpose,
    pub inbox: VecDeque<Result<Message, Fault>>,
    pub bytes: usize,
    pub answered: bool,
    /// Its answer was unusable, so a sound one that follows is taken as well.
    pub is_broken: bool,
    pub waker: Option<Waker>,
}

struct Cancelled {
    id: u64,
    client: u64,
    at: Instant,
}

impl RoutingState {
    pub fn release(&mut self, id: u64, cancelled: bool) {
        let slot = self.slots.remove(&id);
        if cancelled
            && let Some(OpenRequest { purpose: Purpose::Call { client }, answered: false, .. }) = slot
        {
            if self.cancelled.len() == MAX_REMEMBERED {
                self.cancelled.pop_front();
            }
            self.cancelled.push_back(Cancelled { id, client, at: Instant::now() });
        }
    }

    /// The request that a notification belongs to, if that can be told.
    pub fn recipient_of(&mut self, Notification { method, params }: &Notification) -> Option<u64> {
        let minted = |object: &Object, key| Id::new(object.bytes(key)?)?.minted();
        let is_listen = |id: &u64| self.slots.get(id).is_some_and(|slot| slot.purpose == Purpose::Listen);
        match method {
            Method::Progress => minted(params, meta::PROGRESS_TOKEN),
            Method::Acknowledged => minted(&params.object(meta::META)?, meta::SUBSCRIPTION),
            Method::Cancelled => minted(params, "requestId").filter(is_listen).or_else(|| self.sole_caller()),
            _ if method.stands_alone() => None,
            _ => self.sole_caller(),
        }
    }

    /// The request that an answer with the wrong `id`, or none, was meant for. In the handshake
    /// nothing but requests has been sent, and servers take them in order.
    pub fn unanswered_in_handshake(&self, id: Option<u64>, is_error: bool) -> Option<u64> {
        if self.is_past_handshake || id.is_some_and(|id| self.slots.contains_key(&id)) {
            return None;
        }
        let (&oldest, _) =
            self.slots.iter().find(|(_, slot)| !slot.answered && slot.purpose == Purpose::Own)?;
        let repeats_a_refusal = is_error && id.is_some_and(|id| id < oldest);
        (!repeats_a_refusal).then_some(oldest)
    }

    /// The latest call, if every call that could have caused a message is from one client.
    pub fn sole_caller(&mut self) -> Option<u64> {
        while self.cancelled.pop_front_if(|call| call.at.elapsed() >= CANCELLED_GRACE).is_some() {}
        let mut calls = self.slots.iter().rev().filter_map(|(id, slot)| match slot.purpose {
            Purpose::Call { client } if !slot.answered => Some((*id, client)),
            _ => None,
        });
        let (latest, client) = calls.next()?;
        let mut others = calls.map(|(_, client)| client).chain(self.cancelled.iter().map(|call| call.client));
        others.all(|other| other == client).then_some(latest)
    }

    pub fn answer(&mut self, id: u64, answer: Result<Message, Fault>) {
        match self.slots.get_mut(&id) {
            Some(slot) if !slot.answered || slot.is_broken && answer.is_ok() => {
                (slot.answered, slot.is_broken) = (true, answer.is_err());
                slot.put(answer);
            }
            _ => self.cancelled.retain(|call| call.id != id),
        }
        if !self.unclaimed.is_empty() {
            for (_, suspects) in &mut self.unclaimed {
                suspects.retain(|suspect| *suspect != id);
            }
            self.claim();
        }
    }

    /// A broken answer belongs to whichever request is left once the others have theirs.
    pub fn blame(&mut self, fault: Fault) {
        let waiting = self.slots.iter().filter(|(_, slot)| !slot.answered && slot.purpose != Purpose::Listen);
        let (suspects, purposes): (Vec<u64>, Vec<Purpose>) =
            waiting.map(|(id, slot)| (*id, slot.purpose)).unzip();
        if purposes.iter().all(|purpose| *purpose == Purpose::Own) || self.unclaimed.len() == MAX_REMEMBERED {
            return self.fail(suspects, &fault);
        }
        self.unclaimed.push((fault, suspects));
        self.claim();
    }

    /// Fails the requests that are left as the only ones that the broken answers can belong to.
    fn claim(&mut self) {
        self.unclaimed.retain(|(_, suspects)| suspects.iter().any(|id| self.slots.contains_key(id)));
        // Older entries never gain suspects, so the first n broken answers account for n requests.
        let settled =
            self.unclaimed.iter().enumerate().position(|(older, (_, suspects))| suspects.len() <= older + 1);
        if let Some(index) = settled {
            let (fault, suspects) = self.unclaimed.remove(index);
            self.unclaimed.drain(..index);
            self.fail(suspects, &fault);
        }
    }

    fn fail(&mut self, requests: Vec<u64>, fault: &Fault) {
        for id in requests {
            self.answer(id, Err(fault.clone()));
        }
    }

    pub fn warn(&mut self, warning: String) {
        // A flood repeats one warning, which need not be redacted each time.
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            let warning = excerpt(&warning, 300);
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }
}

impl OpenRequest {
    pub fn new(purpose: Purpose) -> Self {
        Self { purpose, inbox: VecDeque::new(), bytes: 0, answered: false, is_broken: false, waker: None }
    }

    pub fn put(&mut self, item: Result<Message, Fault>) {
        self.bytes += cost(&item);
        self.inbox.reserve_exact(usize::from(self.inbox.capacity() == 0));
        self.inbox.push_back(item);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

pub(super) fn cost(item: &Result<Message, Fault>) -> usize {
    size_of_val(item) + item.as_ref().map_or(0, Message::size)
}
