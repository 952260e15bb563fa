//! The merged, named, filtered snapshot of what servers offer.

mod absence;
mod names;
mod uris;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

pub use absence::NoneUsable;
use bytes::Bytes;
pub use names::{REFRESH_TOOL, STATUS_TOOL, has_prefix_of};
pub use uris::map_app_uri;

use self::uris::Uris;
use crate::{
    discovery::{Entry, List, Server, Status},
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
    routes: [Vec<Route>; 4],
    by_name: [HashMap<Arc<str>, usize>; 4],
    /// Tools by their servers' own names; none where several share one.
    by_own_name: OnceLock<HashMap<String, Option<usize>>>,
    uris: Uris,
    rendered: [[OnceLock<Bytes>; Catalog::VARIANTS]; 4],
    missing: OnceLock<Option<Bytes>>,
}

/// A server, as it stood when the catalog was made.
pub struct Member {
    pub server: Arc<Server>,
    pub status: Status,
    /// What the names of its tools and prompts start with.
    stem: String,
}

/// An entry, and the way to it.
pub struct Route {
    /// Its name or URI for clients.
    pub name: Arc<str>,
    pub entry: Arc<Entry>,
    /// The index of its server among the members.
    pub member: usize,
}

impl Catalog {
    /// How many forms of each list can be kept.
    pub const VARIANTS: usize = 4;

    /// Takes a snapshot of those `servers` that are in `scope`.
    pub fn new(servers: &[Arc<Server>], scope: &Scope, max_name_length: usize) -> Self {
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
        let uris = Uris::new(&members);
        let routes = List::ALL.map(|list| {
            let entries = members.iter().enumerate().flat_map(|(index, member)| {
                member.status.offer[list].entries.iter().map(move |entry| (index, entry))
            });
            let mut routes: Vec<_> = entries
                .map(|(member, entry)| Route {
                    name: entry.key.as_str().into(),
                    entry: entry.clone(),
                    member,
                })
                .collect();
            match list {
                _ if !is_merged => {}
                List::Tools | List::Prompts => names::assign(&mut routes, &members, max_name_length),
                List::Resources | List::Templates => uris.assign(&mut routes),
            }
            routes
        });
        let by_name = routes.each_ref().map(|routes| {
            routes.iter().enumerate().map(|(index, route)| (route.name.clone(), index)).collect()
        });
        Self {
            members,
            is_merged,
            routes,
            by_name,
            by_own_name: OnceLock::new(),
            uris,
            rendered: Default::default(),
            missing: OnceLock::new(),
        }
    }

    /// The entry that clients know by `name`. Those of failed servers are found too, though not listed.
    pub fn find(&self, list: List, name: &str) -> Option<&Route> {
        self.by_name[list as usize].get(name).map(|&index| &self.routes[list as usize][index])
    }

    /// The one tool whose server calls it `name`. An MCP App knows no other name.
    pub fn find_by_own_name(&self, name: &str) -> Option<&Route> {
        let tools = &self.routes[List::Tools as usize];
        let table = self.by_own_name.get_or_init(|| {
            let mut table = HashMap::new();
            for (index, route) in tools.iter().enumerate() {
                table.entry(route.entry.key.clone()).and_modify(|only| *only = None).or_insert(Some(index));
            }
            table
        });
        (*table.get(name)?).map(|index| &tools[index])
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
        self.routes[list as usize]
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
