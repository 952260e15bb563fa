//! Searches a catalog: the tools that answer a query, and why any that would have is not offered.

use std::io;

use super::{Catalog, Member, render::ToolFormat, route::Route, search::Document, states::ToolStatus};
use crate::discovery::{Absent, Context, List, ToolState};

/// How many tools that are not offered one search tells of.
const MAX_ABSENT: usize = 3;

/// What a search found, the best first.
pub struct Hits<'a> {
    pub offered: Vec<&'a Route>,
    /// Tools that would have been among them.
    pub absent: Vec<ToolStatus>,
    /// Why the embeddings that were asked for took no part.
    pub fallback: Option<String>,
}

impl Catalog {
    /// The `limit` best tools for `query` that a client with this format can call.
    pub async fn search(
        &self,
        query: &str,
        limit: usize,
        format: ToolFormat,
        context: &Context,
    ) -> io::Result<Hits<'_>> {
        let routes = &self.index.routes[List::Tools as usize];
        let mut found = self.index.searcher.score(|| self.documents(), query, Some(context)).await?;
        if let Some(named) = self.index.position(List::Tools, query.trim()) {
            found.scores[named] = f32::MAX;
        }
        let is_absent = |route: &Route| {
            self.members[route.member].status.is_down() || route.entry.refusal(format.rules).is_some()
        };
        let offered = found.best(limit, 0.0, |at| {
            routes.get(at).is_some_and(|it| !is_absent(it) && !self.needs_other_era(it, format))
        });

        let floor = offered.get(limit.saturating_sub(1)).map_or(0.0, |&last| found.scores[last]);
        let status = |at: usize| match routes.get(at) {
            Some(route) => Some(self.status_of(route, format.rules)),
            None => match self.unrouted().nth(at - routes.len())? {
                (member, Some(absent)) => Some(self.status_of_absent(member, absent)),
                (member, None) => member.is_missing().then(|| ToolStatus::of_server(member)),
            },
        };
        let absent = found.best(MAX_ABSENT, floor, |at| routes.get(at).is_none_or(is_absent));
        Ok(Hits {
            offered: offered.into_iter().map(|at| &routes[at]).collect(),
            absent: absent.into_iter().filter_map(status).collect(),
            fallback: found.fallback,
        })
    }

    /// The routes' tools in their order, and then those of [`unrouted`](Self::unrouted).
    fn documents(&self) -> Vec<Document> {
        let document = |member: &Member, name: &str, definition| Document {
            server: member.server.name().into(),
            name: name.into(),
            definition,
        };
        let routed = self.index.routes[List::Tools as usize].iter().map(|Route { member, entry, .. }| {
            document(&self.members[*member], &entry.key, entry.definition.to_bytes())
        });
        let unrouted = self.unrouted().map(|(member, absent)| match absent {
            Some(absent) => document(member, &absent.key, absent.definition.clone()),
            None => document(member, "", "{}".into()),
        });
        routed.chain(unrouted).collect()
    }

    /// The tools that are not offered, but for those that a filter hides, and the servers of which no tool is known.
    fn unrouted(&self) -> impl Iterator<Item = (&Member, Option<&Absent>)> {
        self.members.iter().flat_map(|member| {
            let absent = member.absent_tools().iter().filter(|absent| absent.state != ToolState::Filtered);
            let unknown = (!member.status.offer[List::Tools].is_fetched()).then_some(None);
            absent.map(Some).chain(unknown).map(move |absent| (member, absent))
        })
    }
}
