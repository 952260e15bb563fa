//! Chooses spans and lays them out as a waterfall, for the terminal and the page to draw.

mod row;
mod tree;

use std::collections::HashSet;

use opentelemetry_proto::tonic::trace::v1::{Span, TracesData};

use self::tree::Tree;
use super::{names, recorder::SLOW};
use crate::report::api::{SpanGroup, Waterfall};

/// A shorter start of a session's id might well be the whole name of another.
const SHORTEST_PREFIX: usize = 8;
const SLOWEST: usize = 3;

/// Which spans to show. One must meet every condition; it brings the spans above and below it along.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only spans about this server.
    pub server: Option<String>,
    /// Only calls of the sessions whose id starts with this: the guard's, or an `Mcp-Session-Id`.
    pub session: Option<String>,
    /// Only failures.
    pub failed: bool,
}

impl Filter {
    /// Removes from `traces` the spans that are not to be shown.
    pub fn apply(&self, traces: &mut TracesData) {
        let tree = Tree::of(traces);
        let mut kept = vec![false; tree.spans.len()];
        for root in (0..kept.len()).filter(|at| tree.parents[*at].is_none()) {
            let order = tree.walk(root, |_| true);
            for &(at, _) in &order {
                kept[at] =
                    tree.parents[at].is_some_and(|parent| kept[parent]) || self.matches(tree.spans[at]);
            }
            for &(at, _) in order.iter().rev() {
                if let Some(parent) = tree.parents[at] {
                    kept[parent] |= kept[at];
                }
            }
        }
        let id = |span: &Span| (span.trace_id.clone(), span.span_id.clone());
        let kept: HashSet<_> =
            tree.spans.iter().zip(kept).filter(|(_, kept)| *kept).map(|(s, _)| id(s)).collect();
        for scope in traces.resource_spans.iter_mut().flat_map(|resource| &mut resource.scope_spans) {
            scope.spans.retain(|span| kept.contains(&id(span)));
        }
    }

    fn matches(&self, span: &Span) -> bool {
        let text = |key| row::text(&span.attributes, key);
        let is_of = |session: &String| {
            [names::SESSION, names::MCP_SESSION]
                .into_iter()
                .filter_map(text)
                .any(|id| id == *session || (session.len() >= SHORTEST_PREFIX && id.starts_with(session)))
        };
        (self.server.is_none() || text(names::SERVER) == self.server)
            && self.session.as_ref().is_none_or(is_of)
            && (!self.failed || row::has_failed(span))
    }
}

/// Lays out `traces`. Of the calls about which there is nothing to say, only the latest `calls` and the
/// slowest few stay.
pub fn lay_out(traces: &TracesData, calls: usize) -> Waterfall {
    let tree = Tree::of(traces);
    let heads = (0..tree.spans.len()).filter(|at| begins_group(&tree, *at));
    let mut groups: Vec<_> = heads.map(|head| tree.walk(head, |at| !begins_group(&tree, at))).collect();

    let took =
        |at: usize| tree.spans[at].end_time_unix_nano.saturating_sub(tree.spans[at].start_time_unix_nano);
    let mut plain: Vec<_> =
        groups.iter().filter(|members| is_plain_call(&tree, members)).map(|members| members[0].0).collect();
    plain.truncate(plain.len().saturating_sub(calls));
    plain.sort_by_key(|head| took(*head));
    let slow = plain.iter().rev().take(SLOWEST).filter(|head| u128::from(took(**head)) >= SLOW.as_nanos());
    let omitted: HashSet<_> = plain[..plain.len() - slow.count()].iter().collect();
    groups.retain(|members| !omitted.contains(&members[0].0));
    Waterfall {
        groups: groups.iter().map(|members| group(&tree, members)).collect(),
        omitted: omitted.len() as u32,
    }
}

fn is_plain_call(tree: &Tree<'_>, members: &[(usize, u32)]) -> bool {
    let is_plain = |span: &Span| {
        let text = |key| row::text(&span.attributes, key);
        !row::has_failed(span)
            && span.events.is_empty()
            && span.name != names::ATTEMPT
            && text(names::MISSING).is_none()
            && text(names::UNFINISHED).is_none_or(|how| how != "running")
    };
    let mut spans = members.iter().map(|(at, _)| tree.spans[*at]);
    spans.clone().any(|span| row::role(span) == "request") && spans.all(is_plain)
}

/// Attempts go on for hours under one root. On its axis the first ones would shrink to nothing.
fn begins_group(tree: &Tree<'_>, at: usize) -> bool {
    let (span, Some(parent)) = (tree.spans[at], tree.parents[at].map(|parent| tree.spans[parent])) else {
        return true;
    };
    parent.name == names::DISCOVERY
        && (span.start_time_unix_nano > parent.end_time_unix_nano
            || row::text(&span.attributes, names::ATTEMPT_NUMBER).is_none_or(|number| number != "1"))
}

fn group(tree: &Tree<'_>, members: &[(usize, u32)]) -> SpanGroup {
    let spans = || members.iter().map(|(at, _)| tree.spans[*at]);
    let start = spans().map(|span| span.start_time_unix_nano).min().unwrap_or_default();
    let end = spans().map(|span| span.end_time_unix_nano).max().unwrap_or_default();
    SpanGroup {
        trace_id: row::hex(&tree.spans[members[0].0].trace_id),
        time: row::time(start),
        duration_ms: row::millis(end.saturating_sub(start)),
        session: spans().find_map(|span| row::text(&span.attributes, names::SESSION)),
        rows: members.iter().map(|&(at, depth)| row::row(tree, at, depth, start)).collect(),
    }
}
