//! Spans as a forest. Files come from anywhere, so ids may repeat and parents may be missing or circular.

use std::collections::HashMap;

use opentelemetry_proto::tonic::trace::v1::{Span, TracesData};

pub struct Tree<'a> {
    /// In the order of their starts, each id once. The other fields are indexed alike.
    pub spans: Vec<&'a Span>,
    pub parents: Vec<Option<usize>>,
    pub children: Vec<Vec<usize>>,
    by_id: HashMap<(&'a [u8], &'a [u8]), usize>,
}

impl<'a> Tree<'a> {
    pub fn of(traces: &'a TracesData) -> Self {
        let all = traces.resource_spans.iter().flat_map(|resource| &resource.scope_spans);
        // The later copy of a span is the more complete.
        let unique: HashMap<_, _> =
            all.flat_map(|scope| &scope.spans).enumerate().map(|(at, span)| (id(span), (at, span))).collect();
        let mut spans: Vec<_> = unique.into_values().collect();
        spans.sort_by_key(|(at, span)| (span.start_time_unix_nano, *at));
        let spans: Vec<_> = spans.into_iter().map(|(_, span)| span).collect();

        let by_id: HashMap<_, _> = spans.iter().enumerate().map(|(at, span)| (id(span), at)).collect();
        let parent = |span: &&Span| by_id.get(&(&*span.trace_id, &*span.parent_span_id)).copied();
        let mut parents: Vec<_> = spans.iter().map(parent).collect();
        break_circles(&mut parents);

        let mut children = vec![Vec::new(); spans.len()];
        for (child, parent) in parents.iter().enumerate() {
            if let Some(parent) = *parent {
                children[parent].push(child);
            }
        }
        Self { spans, parents, children, by_id }
    }

    pub fn find(&self, trace: &[u8], span: &[u8]) -> Option<&'a Span> {
        self.by_id.get(&(trace, span)).map(|at| self.spans[*at])
    }

    /// `root` and what is under it, depth first, with depths. It goes down only to spans that `enter`.
    pub fn walk(&self, root: usize, enter: impl Fn(usize) -> bool) -> Vec<(usize, u32)> {
        let (mut order, mut stack) = (Vec::new(), vec![(root, 0)]);
        while let Some((at, depth)) = stack.pop() {
            order.push((at, depth));
            let children = self.children[at].iter().rev().filter(|child| enter(**child));
            stack.extend(children.map(|child| (*child, depth + 1)));
        }
        order
    }
}

fn id(span: &Span) -> (&[u8], &[u8]) {
    (&span.trace_id, &span.span_id)
}

fn break_circles(parents: &mut [Option<usize>]) {
    let mut reached_from = vec![None; parents.len()];
    for start in 0..parents.len() {
        let mut at = start;
        while reached_from[at].is_none() {
            reached_from[at] = Some(start);
            match parents[at] {
                Some(parent) if reached_from[parent] == Some(start) => parents[at] = None,
                Some(parent) => at = parent,
                None => {}
            }
        }
    }
}
