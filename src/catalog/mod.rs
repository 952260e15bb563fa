//! The merged, named, filtered snapshot of what servers offer.

mod absence;
mod index;
mod inventory;
mod last_lists;
mod names;
mod permit;
pub mod pinning;
mod queries;
mod render;
mod route;
pub(crate) mod search;
mod states;
pub(crate) mod uris;

use std::sync::{Arc, OnceLock};

pub use absence::NoneUsable;
use bytes::Bytes;
pub use index::Index;
pub use inventory::Inventory;
pub use last_lists::LastLists;
pub use names::{OwnTool, has_prefix_of};
use parking_lot::Mutex;
pub use permit::{Permit, without_evidence};
pub use render::{Rendered, ToolFormat};
pub use route::Route;
pub use states::{ToolStatus, warn_of_tool_limits};
pub use uris::map_app_uri;

use crate::{
    config::Rights,
    discovery::{List, Offer, Server, Status},
    report::ServerReport,
    wire::Object,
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

/// What the servers of a scope offered at one moment. A user's catalog lacks all that is not theirs.
pub struct Catalog {
    /// The enabled servers, in the order of the config.
    pub members: Vec<Member>,
    /// The rules that it was made by. None for the owner's.
    pub rights: Option<Rights>,
    /// Whether names carry prefixes.
    pub is_merged: bool,
    /// To be offered to the next catalog of this scope.
    pub index: Arc<Index>,
    /// Each list in each form that has been asked for.
    rendered: Mutex<Vec<(render::Form, Rendered)>>,
    missing: OnceLock<Option<Bytes>>,
    digests: OnceLock<last_lists::Digests>,
    /// What the gateway says of these servers to each new client, by era.
    pub introductions: [OnceLock<Object>; 2],
}

/// A server, as it stood when the catalog was made.
pub struct Member {
    pub server: Arc<Server>,
    pub status: Status,
    /// None in the owner's catalog.
    pub permit: Option<Permit>,
    /// What the server offers to the owner.
    whole: Offer,
    /// What the names of its tools and prompts start with.
    stem: String,
}

impl Member {
    /// Its line in a report, as it stands now.
    pub fn report(&self) -> ServerReport {
        match &self.permit {
            Some(permit) => permit.report(self.server.report(), &self.server.status()),
            None => self.server.report(),
        }
    }
}

impl Catalog {
    /// Takes a snapshot of what `rights` allow of those `servers` that are in `scope`. An `earlier` index is kept
    /// if it fits.
    pub fn new(
        servers: &[Arc<Server>],
        scope: &Scope,
        rights: Option<Rights>,
        max_name_length: usize,
        earlier: Option<Arc<Index>>,
    ) -> Self {
        let is_merged = *scope == Scope::All;
        let member = |server: &Arc<Server>| {
            let mut status = server.status();
            let (whole, mut permit) = (status.offer.clone(), None);
            if let Some(rights) = &rights {
                status = permit.insert(Permit::of(rights, &status.config, max_name_length)?).narrow(status);
            }
            let stem = if is_merged { names::stem(&status.config) } else { String::new() };
            (status.config.enabled || !is_merged).then(|| Member {
                server: server.clone(),
                status,
                permit,
                whole,
                stem,
            })
        };
        let members: Vec<_> =
            servers.iter().filter(|server| scope.includes(server.name())).filter_map(member).collect();
        let index = match earlier {
            Some(index) if index.fits(&members, rights.as_ref(), max_name_length) => index,
            _ => {
                Arc::new(Index::new(&members, is_merged, rights.clone(), max_name_length, earlier.as_deref()))
            }
        };
        Self {
            rights,
            members,
            is_merged,
            index,
            rendered: Default::default(),
            missing: OnceLock::new(),
            digests: OnceLock::new(),
            introductions: Default::default(),
        }
    }

    /// The entry that clients know by `name`. Those of failed servers are found too, though not listed.
    pub fn find(&self, list: List, name: &str) -> Option<&Route> {
        self.index.position(list, name).map(|position| &self.index.routes[list as usize][position])
    }

    /// The one tool whose server calls it `name`. An MCP App knows no other name.
    pub fn find_by_own_name(&self, name: &str) -> Option<&Route> {
        self.index.find_by_own_name(name)
    }

    /// The servers that could own a name which the catalog lacks: those with the longest prefix that it has.
    pub fn possible_owners(&self, name: &str) -> Vec<&Member> {
        let max_name_length = self.index.max_name_length;
        let matching =
            || self.members.iter().filter(|member| names::may_start(name, &member.stem, max_name_length));
        let longest = matching().map(|member| member.stem.len()).max();
        matching().filter(|member| Some(member.stem.len()) == longest).collect()
    }

    /// The member that is named `server`.
    pub fn member(&self, server: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.server.name() == server)
    }

    /// The permit for the server that `name` would lead to, if it leaves that tool or prompt out. The name is
    /// judged by its spelling, so the answer does not show whether there is such a thing.
    pub fn keeping_back(&self, list: List, name: &str) -> Option<&Permit> {
        let allows = |member: &Member, own_name: &str| {
            member.permit.as_ref().is_none_or(|permit| match list {
                List::Tools => permit.allowing(own_name).is_some(),
                _ => permit.is_whole(),
            })
        };
        let owners = self.possible_owners(name);
        let is_allowed = owners.iter().any(|it| allows(it, name.strip_prefix(&it.stem).unwrap_or(name)));
        owners.first()?.permit.as_ref().filter(|_| !is_allowed && self.find_absent(name).is_none())
    }

    /// The entries that clients are shown: those of servers that are not down.
    pub fn listed(&self, list: List) -> impl Iterator<Item = &Route> {
        self.index.routes[list as usize].iter().filter(|route| !self.members[route.member].status.is_down())
    }

    /// The server behind a route.
    pub fn server_of(&self, route: &Route) -> &Arc<Server> {
        &self.members[route.member].server
    }
}
