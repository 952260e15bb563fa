//! Lists are marked stale, clients are told, and the next list request fetches them again.

use std::time::Instant;

use tokio::time::timeout_at;

use super::{List, Server, readiness::Input};
use crate::{report::State, tasks::until};

impl Server {
    /// Marks the lists stale and ends any backoff wait.
    pub fn refresh(&self) {
        self.tell(Input::Refresh);
        self.announce_stale();
    }

    /// Marks one list stale without telling clients.
    pub fn distrust(&self, list: List) {
        self.tell(Input::Stale(list));
    }

    /// Has `list` fetched again if it is stale, and says whether there is a fetch to wait for.
    pub fn relist(&self, list: List, now: Instant) -> bool {
        let shared = self.shared.lock();
        let machine = &shared.machine;
        let is_stale = machine.is_stale(list, now);
        let is_under_way =
            (machine.is_fetching(list) && machine.stage().is_none()) || machine.is_retrying_for_a_refresh();
        drop(shared);
        if is_stale {
            self.tell(Input::Relist(list));
        }
        is_stale || is_under_way
    }

    /// Waits for the fetch that [`relist`](Self::relist) spoke of. If it is late, clients are told when it lands.
    pub async fn relisted(&self, list: List, deadline: Instant) {
        let is_done = || {
            let machine = &self.shared.lock().machine;
            let is_starting = machine.state() == State::Starting && !machine.takes_calls();
            (!machine.is_fetching(list) && !is_starting && !machine.is_retrying_for_a_refresh()).then_some(())
        };
        drop(timeout_at(deadline.into(), until(&self.changed, is_done)).await);
        self.shared.lock().served_early[list as usize] = true;
    }

    /// Marks `lists` stale, and tells clients.
    pub(super) fn go_stale(&self, lists: &[List]) {
        for &list in lists {
            self.distrust(list);
        }
        self.tell_clients(lists.iter().copied());
    }

    /// Tells clients that all the server's lists are stale.
    pub(super) fn announce_stale(&self) {
        let agreement = self.shared.lock().offer.agreement.clone();
        self.tell_clients(agreement.iter().flat_map(|agreement| agreement.lists()));
    }

    fn tell_clients(&self, lists: impl Iterator<Item = List>) {
        let Some(observer) = self.context.observer() else { return };
        for list in lists {
            observer.went_stale(self, list);
        }
    }
}
