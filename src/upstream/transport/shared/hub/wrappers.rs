//! The wrappers at a hub, and what waits to be written to each.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use bytes::Buf;

use crate::{
    tasks::Queue,
    upstream::transport::shared::event::{Event, ID_STEP},
    wire::{Id, Method, Rope},
};

/// A wrapper with this much unread, such as a suspended agent's, loses its seat.
const MAX_UNREAD: usize = 256 << 20;
/// How much of what the server wrote beside its messages is shown to a wrapper that joins later.
const BACKLOG_BYTES: usize = 128 << 10;

/// By their seat, which is the first id that each may mint. No two seats of one process are equal.
#[derive(Default)]
pub struct Wrappers {
    seated: BTreeMap<u64, Wrapper>,
    /// No id up to this one is given out again, so that a late answer cannot reach a newcomer.
    highest_id: u64,
    backlog: VecDeque<Rope>,
    backlog_bytes: usize,
}

pub struct Wrapper {
    outbox: Arc<Queue<Rope>>,
    /// Its requests that the server has yet to answer.
    pub open: BTreeMap<u64, Method>,
    /// The server's requests that it has yet to answer.
    pub asked: Vec<Id>,
    /// The resources that it has subscribed to.
    pub subscriptions: BTreeSet<String>,
    /// The tasks that its calls have started.
    pub tasks: BTreeSet<String>,
    /// Its client has told the roots that the process has.
    pub has_told_roots: bool,
}

impl Wrappers {
    /// Gives a wrapper a seat at the process `server`, unless all are taken.
    pub fn seat(&mut self, outbox: &Arc<Queue<Rope>>, server: u32) -> Option<u64> {
        // The multiples of the step are the hub's own ids.
        let is_free = |id: &u64| !self.seated.keys().chain(&[0]).any(|seat| seat % ID_STEP == id % ID_STEP);
        let seat = (self.highest_id + 1..=self.highest_id + ID_STEP).find(is_free)?;
        self.highest_id = seat;
        let wrapper = Wrapper {
            outbox: outbox.clone(),
            open: BTreeMap::new(),
            asked: Vec::new(),
            subscriptions: BTreeSet::new(),
            tasks: BTreeSet::new(),
            has_told_roots: false,
        };
        wrapper.send(Event::Seated { hub: std::process::id(), server, first_id: seat }.encode());
        self.backlog.iter().for_each(|line| wrapper.send(line.clone()));
        self.seated.insert(seat, wrapper);
        Some(seat)
    }

    pub fn remove(&mut self, seat: u64) -> Option<Wrapper> {
        self.seated.remove(&seat)
    }

    pub fn is_empty(&self) -> bool {
        self.seated.is_empty()
    }

    /// Each with its seat, the earliest first.
    pub fn all(&self) -> impl Iterator<Item = (u64, &Wrapper)> {
        self.seated.iter().map(|(seat, wrapper)| (*seat, wrapper))
    }

    /// All but the one at `seat`.
    pub fn others(&self, seat: u64) -> impl Iterator<Item = &Wrapper> {
        self.all().filter(move |(other, _)| *other != seat).map(|(_, wrapper)| wrapper)
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Wrapper> {
        self.seated.values_mut()
    }

    pub fn is_subscribed(&self, uri: &str) -> bool {
        self.seated.values().any(|wrapper| wrapper.subscriptions.contains(uri))
    }

    /// Whether a wrapper waits for the answer to `id`.
    pub fn awaits(&self, id: u64) -> bool {
        self.seated.values().any(|wrapper| wrapper.open.contains_key(&id))
    }

    pub fn at(&mut self, seat: u64) -> Option<&mut Wrapper> {
        self.seated.get_mut(&seat)
    }

    /// The wrapper that minted `id`, if it is still there.
    pub fn owner_of(&mut self, id: u64) -> Option<&mut Wrapper> {
        let mut earlier = self.seated.range_mut(..=id);
        earlier.find(|(seat, _)| *seat % ID_STEP == id % ID_STEP).map(|(_, wrapper)| wrapper)
    }

    /// Notes a request that goes to the server.
    pub fn open(&mut self, id: u64, method: Method) {
        self.highest_id = self.highest_id.max(id);
        if let Some(owner) = self.owner_of(id) {
            owner.open.insert(id, method);
        }
    }

    /// An id for a request of the hub's own, whose answer goes to nobody.
    pub fn mint(&mut self) -> u64 {
        self.highest_id = (self.highest_id + 1).next_multiple_of(ID_STEP);
        self.highest_id
    }

    pub fn send(&self, seat: u64, line: Rope) {
        if let Some(wrapper) = self.seated.get(&seat) {
            wrapper.send(line);
        }
    }

    pub fn broadcast(&self, line: &Rope) {
        self.seated.values().for_each(|wrapper| wrapper.send(line.clone()));
    }

    /// Shows output that is no message to all wrappers, those to come included.
    pub fn show(&mut self, line: Rope) {
        self.seated.values().for_each(|wrapper| wrapper.offer(line.clone()));
        self.backlog_bytes += line.remaining();
        self.backlog.push_back(line);
        while self.backlog_bytes > BACKLOG_BYTES {
            self.backlog_bytes -= self.backlog.pop_front().map_or(0, |oldest| oldest.remaining());
        }
    }

    pub fn dismiss_all(&self, last_words: &Event) {
        self.seated.values().for_each(|wrapper| dismiss(&wrapper.outbox, last_words));
    }
}

impl Wrapper {
    pub fn send(&self, line: Rope) {
        if self.outbox.bytes() < MAX_UNREAD {
            let size = line.remaining();
            // A closed outbox is that of a wrapper that is being dismissed.
            return drop(self.outbox.push(line, size));
        }
        while self.outbox.try_pop().is_some() {}
        let why =
            format!("this window left over {} MiB of the shared server's messages unread", MAX_UNREAD >> 20);
        dismiss(&self.outbox, &Event::Ended(why));
    }

    /// Sends a line that only reports on work, unless the wrapper is behind.
    pub fn offer(&self, line: Rope) {
        let size = line.remaining();
        drop(self.outbox.offer(line, size));
    }

    /// Whether the server may be working on a request of this wrapper's.
    pub fn is_waiting(&self) -> bool {
        self.awaited().next().is_some()
    }

    /// Its open requests, less its heartbeats and its stream of changes.
    pub fn awaited(&self) -> impl Iterator<Item = u64> {
        let is_work = |method: &Method| !matches!(method, Method::Listen | Method::Ping | Method::Discover);
        self.open.iter().filter(move |(_, method)| is_work(method)).map(|(id, _)| *id)
    }
}

/// Ends a wrapper's connection once it has read `last_words`.
pub fn dismiss(outbox: &Queue<Rope>, last_words: &Event) {
    drop(outbox.push(last_words.encode(), 0));
    outbox.close();
}
