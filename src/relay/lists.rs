//! The four lists, served from the catalog and fetched again only where they are stale.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::{
    Relay,
    answer::{Answer, NoResult},
    caller::Caller,
    own_tools, settling,
};
use crate::{
    catalog::{Catalog, Member, NoneUsable},
    discovery::List,
    guard,
    report::State,
    wire::{Object, OutputShape, error, json, meta},
};

/// After this the last good list is served, and clients are told when the new one is in.
pub(super) const RELIST_WAIT: Duration = Duration::from_secs(5);

pub(super) async fn list(relay: &Relay, caller: &mut Caller, list: List, params: &Object) -> Answer {
    if params.has("cursor") {
        return Err(NoResult::invalid("Invalid cursor: rollcall serves each list as one page"));
    }
    settling::wait_for(relay, caller, list.stage(), |_| false).await;
    relay.subscriptions.listed(list);
    let (catalog, now) = (relay.view(&caller.client), Instant::now());
    let stale = catalog.members.iter().filter(|member| member.server.relist(list, now));
    join_all(stale.map(|member| member.server.relisted(list, now + RELIST_WAIT))).await;

    let catalog = relay.view(&caller.client);
    if list == List::Tools && catalog.members.iter().all(|member| member.status.state == State::Failed) {
        NoneUsable::in_report(relay.report(&caller.client.scope)).map_err(|none| {
            error::new(error::INTERNAL_ERROR, none.to_string()).with("data", json::encode(&none.report))
        })?;
    }
    let entries = match list {
        List::Tools => render_tools(&catalog, caller.is_stateless(), guard::drops_text(&caller.name())),
        _ => catalog.render(list, 0, &[], |_, _| true),
    };
    let mut result = Object::default().with(list.member(), entries);
    if let Some(missing) = catalog.missing() {
        result.set(meta::META, Object::default().with(meta::MISSING, missing));
    }
    if caller.is_stateless() {
        let shortest = catalog.members.iter().map(|member| member.server.time_to_live(list, now)).min();
        let ttl = shortest.filter(|ttl| *ttl < Duration::MAX).unwrap_or_default();
        result.set("ttlMs", json::encode(&ttl.as_millis()));
    }
    Ok(result)
}

fn render_tools(catalog: &Catalog, is_stateless: bool, drops_text: bool) -> bytes::Bytes {
    let own = if catalog.is_merged { own_tools::definitions() } else { &[] };
    let variant = usize::from(is_stateless) * 2 + usize::from(drops_text);
    catalog.render(List::Tools, variant, own, |member, tool| {
        if !is_stateless && !has_object_output(tool) {
            tool.remove("outputSchema");
        }
        if drops_text && OutputShape::of_tool(tool) == OutputShape::Closed {
            guard::declare_note(tool);
        }
        !(is_stateless && needs_old_tasks(member, tool))
    })
}

/// Before the stateless era, structured content and its schema had to be objects.
fn has_object_output(tool: &Object) -> bool {
    tool.object("outputSchema").is_none_or(|schema| schema.str("type").as_deref() == Some("object"))
}

fn needs_old_tasks(member: &Member, tool: &Object) -> bool {
    let is_old =
        member.status.offer.agreement.as_ref().is_some_and(|agreement| !agreement.revision.is_stateless());
    is_old
        && tool
            .object("execution")
            .is_some_and(|execution| execution.str("taskSupport").as_deref() == Some("required"))
}
