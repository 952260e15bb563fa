//! Lists are marked stale, clients are told, and the next list request fetches them again.

use std::time::{Duration, Instant};

use tokio::time::timeout_at;

use super::Server;
use crate::{
    discovery::{List, readiness::Input, state::lists_of},
    report::State,
};

/// How fresh a server's lists are.
#[derive(Clone, Copy)]
pub struct Lists<'a>(pub(super) &'a Server);

impl Lists<'_> {
    /// Marks all lists stale, tells clients, and ends any backoff wait.
    pub fn refresh(self) {
        self.0.tell(Input::Refresh);
        self.announce_all_stale();
    }

    /// Marks one list stale without telling clients.
    pub fn distrust(self, list: List) {
        self.0.tell(Input::Stale(list));
    }

    /// Has `list` fetched again if it is stale, and says whether there is a fetch to wait for.
    pub fn relist(self, list: List, now: Instant) -> bool {
        let state = self.0.state.lock();
        let machine = state.machine();
        let is_stale = machine.is_stale(list, now);
        let is_under_way =
            (machine.is_fetching(list) && machine.stage().is_none()) || machine.is_retrying_for_a_refresh();
        drop(state);
        if is_stale {
            self.0.tell(Input::Relist(list));
        }
        is_stale || is_under_way
    }

    /// Waits for the fetch that [`relist`](Self::relist) spoke of. If it is late, clients are told when it lands.
    pub async fn relisted(self, list: List, deadline: Instant) {
        let fetched = self.0.until(|state| {
            let machine = state.machine();
            let is_starting = machine.state() == State::Starting && !machine.takes_calls();
            !machine.is_fetching(list) && !is_starting && !machine.is_retrying_for_a_refresh()
        });
        drop(timeout_at(deadline.into(), fetched).await);
        self.0.state.lock().announce_when_listed(list);
    }

    /// How long the server lets `list` be kept.
    pub fn time_to_live(self, list: List, now: Instant) -> Duration {
        let state = self.0.state.lock();
        let agreement = state.offer().agreement.as_ref();
        let is_offered = agreement.is_none_or(|agreement| agreement.capabilities.has(list.capability()));
        match state.machine().expires(list) {
            _ if state.machine().state() == State::Disabled => Duration::MAX,
            Some(expires) => expires.saturating_duration_since(now),
            None if is_offered => Duration::ZERO,
            None => Duration::MAX,
        }
    }

    /// Tells clients that `list` is stale.
    pub(super) fn announce_stale(self, list: List) {
        if let Some(observer) = self.0.context.observer() {
            observer.went_stale(self.0, list);
        }
    }

    pub(super) fn announce_all_stale(self) {
        let agreement = self.0.state.lock().offer().agreement.clone();
        for list in agreement.iter().flat_map(|agreement| lists_of(agreement)) {
            self.announce_stale(list);
        }
    }
}
