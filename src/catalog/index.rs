//! The tables from names and URIs to servers. They cost as much to make as the lists are long, so they
//! outlive a catalog whose servers have changed in state alone.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::{Member, names, route::Route, search::Searcher, uris::Uris};
use crate::{
    config::{Rights, ServerConfig},
    discovery::{List, Offer},
};

/// The routes to all that some servers offer.
pub struct Index {
    pub(super) routes: [Vec<Route>; 4],
    pub(super) uris: Uris,
    pub(super) searcher: Searcher,
    by_name: [HashMap<Arc<str>, usize>; 4],
    /// Tools by their servers' own names; none where several share one.
    by_own_name: OnceLock<HashMap<String, Option<usize>>>,
    /// What each member was when this was made.
    sources: Vec<(Arc<ServerConfig>, Offer)>,
    rights: Option<Rights>,
    pub(super) max_name_length: usize,
}

impl Index {
    pub(super) fn new(
        members: &[Member],
        is_merged: bool,
        rights: Option<Rights>,
        max_name_length: usize,
        earlier: Option<&Self>,
    ) -> Self {
        let uris = Uris::new(members);
        let routes = List::ALL.map(|list| {
            let mut routes = Vec::new();
            for (member, Member { status, .. }) in members.iter().enumerate() {
                routes.extend(status.offer[list].entries.iter().map(|entry| Route::new(entry, member)));
            }
            match list {
                _ if !is_merged => {}
                List::Tools | List::Prompts => names::assign(&mut routes, members, max_name_length),
                List::Resources | List::Templates => uris.assign(&mut routes),
            }
            routes
        });
        let by_name = routes.each_ref().map(|routes| {
            routes.iter().enumerate().map(|(index, route)| (route.name.clone(), index)).collect()
        });
        let sources =
            members.iter().map(|member| (member.status.config.clone(), member.whole.clone())).collect();
        let searcher = earlier.map(|index| index.searcher.successor()).unwrap_or_default();
        Self {
            routes,
            uris,
            searcher,
            by_name,
            by_own_name: OnceLock::new(),
            sources,
            rights,
            max_name_length,
        }
    }

    /// Whether making it again for `members` would give the same.
    pub(super) fn fits(&self, members: &[Member], rights: Option<&Rights>, max_name_length: usize) -> bool {
        let is_same = |((config, offer), member): (&(Arc<ServerConfig>, Offer), &Member)| {
            Arc::ptr_eq(config, &member.status.config) && offer.shares_lists_with(&member.whole)
        };
        self.rights.as_ref() == rights
            && self.max_name_length == max_name_length
            && self.sources.len() == members.len()
            && self.sources.iter().zip(members).all(is_same)
    }

    /// Where the entry of that name stands among the routes of its list.
    pub(super) fn position(&self, list: List, name: &str) -> Option<usize> {
        self.by_name[list as usize].get(name).copied()
    }

    pub(super) fn find_by_own_name(&self, name: &str) -> Option<&Route> {
        let tools = &self.routes[List::Tools as usize];
        let table = self.by_own_name.get_or_init(|| {
            let mut table = HashMap::default();
            for (index, route) in tools.iter().enumerate() {
                table.entry(route.entry.key.clone()).and_modify(|only| *only = None).or_insert(Some(index));
            }
            table
        });
        (*table.get(name)?).map(|index| &tools[index])
    }
}
