//! What a change to a server's state means for those outside it.

use std::sync::Arc;

use super::ServerState;
use crate::{
    config::ServerConfig,
    discovery::{Agreement, Changes, List, Listing, Offer},
    report::{Failure, Stage, State},
};

/// All of a server's state that can be seen from outside.
pub struct Snapshot {
    config: Arc<ServerConfig>,
    state: State,
    stage: Option<Stage>,
    failure: Option<Arc<Failure>>,
    is_down: bool,
    offer: Offer,
    /// What the server has said of itself, if it has lists to serve and no failure to tell of.
    served_as: Option<Arc<Agreement>>,
    /// Whether the stored lists are awaited, and whether each first list is.
    awaited: (bool, [bool; 4]),
}

/// The difference between two snapshots.
#[derive(Default)]
pub struct Change {
    /// Its state, stage or failure is another.
    pub moved: bool,
    pub failed_or_recovered: bool,
    /// It was missing from what clients are served and is there, or the reverse, or its first start has failed.
    pub came_or_went: bool,
    /// What it offers, or whether it does, is not what it was.
    pub offer_changed: bool,
    /// The tools that came, went or changed. A server's first list is no change.
    pub tools: Changes,
    /// The lists that clients need to hear of.
    pub news: Vec<List>,
    /// Catalogs that were made before are out of date.
    pub outdates_catalogs: bool,
    /// Somebody who waits for any server may be waiting for this.
    pub is_visible: bool,
}

impl Snapshot {
    fn served_tools(&self) -> Arc<Listing> {
        if self.is_down { Arc::default() } else { self.offer[List::Tools].clone() }
    }
}

impl ServerState {
    pub fn snapshot(&self) -> Snapshot {
        let machine = &self.machine;
        let last = self.offer.agreement.as_ref().filter(|_| machine.failure().is_none());
        Snapshot {
            config: self.config.clone(),
            state: machine.state(),
            stage: machine.stage(),
            failure: machine.failure().cloned(),
            is_down: machine.is_down(),
            offer: self.offer.clone(),
            served_as: last.map(|last| self.connection.agreement().unwrap_or(last).clone()),
            awaited: (machine.is_recalling(), List::ALL.map(|list| machine.awaits_first(list.stage()))),
        }
    }

    /// What has changed since `before`. Nothing is said of a server that is replaced or stopped.
    pub fn take_change(&mut self, before: &Snapshot) -> Change {
        let (after, mut news) = (self.snapshot(), std::mem::take(&mut self.news));
        if self.is_retired || self.machine.is_stopped() {
            return Change::default();
        }
        let has_first_offer = before.offer.agreement.is_none() && after.offer.agreement.is_some();
        let came_or_went = has_first_offer || before.is_down != after.is_down;
        if before.is_down != after.is_down {
            news = List::ALL.to_vec();
        }
        news.retain(|&list| [before, &after].iter().any(|side| !side.offer[list].entries.is_empty()));
        let moved = (before.state, before.stage, before.failure.as_ref().map(Arc::as_ptr))
            != (after.state, after.stage, after.failure.as_ref().map(Arc::as_ptr));
        let offer_changed = !news.is_empty() || !after.offer.shares_lists_with(&before.offer);
        // A server that starts, rests or is restarted with what it offered before looks the same to clients.
        let looks_the_same = before.served_as.is_some() && before.served_as == after.served_as;
        let outdates_catalogs = offer_changed
            || came_or_went
            || !Arc::ptr_eq(&before.config, &after.config)
            || (!looks_the_same && (moved || before.served_as != after.served_as));
        let is_first_list = !before.offer[List::Tools].is_fetched() && !before.is_down;
        let tools = match offer_changed && !is_first_list {
            true => after.served_tools().changes_since(&before.served_tools()),
            false => Changes::default(),
        };
        Change {
            tools,
            came_or_went,
            moved,
            failed_or_recovered: (before.state == State::Failed) != (after.state == State::Failed),
            offer_changed,
            news,
            outdates_catalogs,
            is_visible: moved || outdates_catalogs || before.awaited != after.awaited,
        }
    }
}
