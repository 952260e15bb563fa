//! The merged, named, filtered snapshot of what servers offer.

mod absence;
mod index;
mod names;
mod uris;

use std::sync::{Arc, OnceLock};

pub use absence::NoneUsable;
use bytes::Bytes;
pub use index::{Index, Route};
pub use names::{REFRESH_TOOL, STATUS_TOOL, has_prefix_of};
pub use uris::map_app_uri;

use crate::{
    discovery::{List, Server, Status},
    report::State,
    wire::{Object, json},
};

/// Which servers a client sees, and under which names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// All of them, each behind its prefix.
    All,
    /// This one, under its own names.
    One(Arc<str>),
}

impl Scope {
    /// Whether the server of that name is in sight.
    pub fn includes(&self, server: &str) -> bool {
        match self {
            Self::All => true,
            Self::One(name) => **name == *server,
        }
    }
}

/// What the servers of a scope offered at one moment.
pub struct Catalog {
    /// The enabled servers, in the order of the config.
    pub members: Vec<Member>,
    /// Whether names carry prefixes.
    pub is_merged: bool,
    /// To be offered to the next catalog of this scope.
    pub index: Arc<Index>,
    rendered: [[OnceLock<Bytes>; Catalog::VARIANTS]; 4],
    missing: OnceLock<Option<Bytes>>,
    /// What the gateway says of these servers to each new client, by era.
    pub introductions: [OnceLock<Object>; 2],
}

/// A server, as it stood when the catalog was made.
pub struct Member {
    pub server: Arc<Server>,
    pub status: Status,
    /// What the names of its tools and prompts start with.
    stem: String,
}

impl Catalog {
    /// How many forms of each list can be kept.
    pub const VARIANTS: usize = 4;

    /// Takes a snapshot of those `servers` that are in `scope`. The scope's `earlier` index is kept if it fits.
    pub fn new(
        servers: &[Arc<Server>],
        scope: &Scope,
        max_name_length: usize,
        earlier: Option<Arc<Index>>,
    ) -> Self {
        let is_merged = *scope == Scope::All;
        let in_scope = servers
            .iter()
            .filter(|server| scope.includes(server.name()) && (server.config.enabled || !is_merged));
        let members: Vec<_> = in_scope
            .map(|server| {
                let stem = if is_merged { names::stem(&server.config) } else { String::new() };
                Member { server: server.clone(), status: server.status(), stem }
            })
            .collect();
        let index = earlier
            .filter(|index| index.fits(&members, max_name_length))
            .unwrap_or_else(|| Arc::new(Index::new(&members, is_merged, max_name_length)));
        Self {
            members,
            is_merged,
            index,
            rendered: Default::default(),
            missing: OnceLock::new(),
            introductions: Default::default(),
        }
    }

    /// The entry that clients know by `name`. Those of failed servers are found too, though not listed.
    pub fn find(&self, list: List, name: &str) -> Option<&Route> {
        self.index.find(list, name)
    }

    /// The one tool whose server calls it `name`. An MCP App knows no other name.
    pub fn find_by_own_name(&self, name: &str) -> Option<&Route> {
        self.index.find_by_own_name(name)
    }

    /// The servers that could own a name which the catalog lacks: those with the longest prefix that it has.
    pub fn possible_owners(&self, name: &str, max_name_length: usize) -> Vec<&Member> {
        let matching =
            || self.members.iter().filter(|member| names::may_start(name, &member.stem, max_name_length));
        let longest = matching().map(|member| member.stem.len()).max();
        matching().filter(|member| Some(member.stem.len()) == longest).collect()
    }

    /// The entries that clients are shown: those of servers that have not failed.
    pub fn listed(&self, list: List) -> impl Iterator<Item = &Route> {
        self.index.routes[list as usize]
            .iter()
            .filter(|route| self.members[route.member].status.state != State::Failed)
    }

    /// The server behind a route.
    pub fn server_of(&self, route: &Route) -> &Arc<Server> {
        &self.members[route.member].server
    }

    /// The list as a JSON array, followed by `own` entries. It is made once for each `variant`, for which
    /// `adapt` edits a definition or hides it.
    pub fn render(
        &self,
        list: List,
        variant: usize,
        own: &[Bytes],
        adapt: impl Fn(&Member, &mut Object) -> bool,
    ) -> Bytes {
        let render = || {
            let definitions = self.listed(list).filter_map(|route| {
                let mut definition = route.entry.definition.clone();
                if *route.name != route.entry.key {
                    definition.set(list.key(), json::string(&route.name));
                }
                if list == List::Tools && self.members.len() > 1 {
                    map_app_uri(&mut definition, |uri| self.expose_uri(route.member, uri));
                }
                adapt(&self.members[route.member], &mut definition).then(|| definition.to_bytes())
            });
            json::array(definitions.chain(own.iter().cloned()))
        };
        self.rendered[list as usize][variant].get_or_init(render).clone()
    }
}
