//! The waiting steers, as this gateway last read them. A call consults this and not the disk, and
//! goes to the journal only to claim a steer that it finds here.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::Steer;
use crate::guard::session::SessionId;

/// Why a steer is late.
pub const NO_ROOM: &str = "a result could not carry it";

#[derive(Default)]
pub struct Waiting {
    queues: BTreeMap<SessionId, BTreeMap<u32, Arc<Steer>>>,
    late: BTreeSet<u32>,
    /// Steers that have become late and are not yet logged, with the reason.
    overdue: Vec<(Arc<Steer>, &'static str)>,
}

impl Waiting {
    pub fn insert(&mut self, steer: Arc<Steer>) {
        self.queues.entry(steer.session.clone()).or_default().insert(steer.id, steer);
    }

    pub fn remove(&mut self, steer: &Steer) {
        if let Some(queue) = self.queues.get_mut(&steer.session) {
            queue.remove(&steer.id);
            if queue.is_empty() {
                self.queues.remove(&steer.session);
            }
        }
        self.late.remove(&steer.id);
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

    pub fn has_overdue(&self) -> bool {
        !self.overdue.is_empty()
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
