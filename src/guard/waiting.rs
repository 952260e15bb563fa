//! This gateway's view of the steers that wait. It spares every other call a look at the disk,
//! which has the last word.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{identity::SessionId, journal::Steer};

// Why a steer is late.
pub const RUN_CLOSED: &str = "its run closed first";
pub const EVICTED: &str = "its session was evicted";
pub const NO_ROOM: &str = "a result could not carry it";

#[derive(Default)]
pub struct Waiting {
    queues: BTreeMap<SessionId, BTreeMap<u32, Arc<Steer>>>,
    late: BTreeSet<u32>,
    /// Steers that have become late and are not yet logged, with the reason.
    overdue: Vec<(Arc<Steer>, &'static str)>,
}

impl Waiting {
    /// Adds a steer. One that is late already is not logged until it is delivered.
    pub fn insert(&mut self, steer: Arc<Steer>, late: bool) {
        if late {
            self.late.insert(steer.id);
        }
        self.queues.entry(steer.session.clone()).or_default().insert(steer.id, steer);
    }

    /// Forgets a steer, and says whether it was late.
    pub fn remove(&mut self, session: &SessionId, id: u32) -> bool {
        if let Some(queue) = self.queues.get_mut(session) {
            queue.remove(&id);
            if queue.is_empty() {
                self.queues.remove(session);
            }
        }
        self.late.remove(&id)
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn all(&self) -> Vec<Arc<Steer>> {
        in_order(self.queues.values())
    }

    pub fn addressed_to(&self, name: &SessionId, former: Option<&SessionId>) -> Vec<Arc<Steer>> {
        in_order([Some(name), former].into_iter().flatten().filter_map(|name| self.queues.get(name)))
    }

    pub fn is_late(&self, steer: &Steer) -> bool {
        self.late.contains(&steer.id)
    }

    pub fn make_late(&mut self, steer: &Arc<Steer>, why: &'static str) {
        if self.late.insert(steer.id) {
            self.overdue.push((steer.clone(), why));
        }
    }

    pub fn take_overdue(&mut self) -> Vec<(Arc<Steer>, &'static str)> {
        std::mem::take(&mut self.overdue)
    }
}

fn in_order<'a>(queues: impl Iterator<Item = &'a BTreeMap<u32, Arc<Steer>>>) -> Vec<Arc<Steer>> {
    let mut steers: Vec<_> = queues.flat_map(BTreeMap::values).cloned().collect();
    steers.sort_by_key(|steer| steer.id);
    steers
}
