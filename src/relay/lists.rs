//! The four lists, served from the catalog and fetched again only where they are stale.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use globset::{Glob, GlobSet};

use super::{
    Relay,
    answer::{Answer, NoResult},
    caller::Caller,
    own_tools, settling,
};
use crate::{
    catalog::{Catalog, Member, NoneUsable, Rendered, Route, ToolFormat},
    config::Search,
    discovery::{List, Mode},
    guard,
    wire::{Object, OutputShape, error, json, meta},
};

/// After this the last good list is served, and clients are told when the new one is in.
pub(super) const RELIST_WAIT: Duration = Duration::from_secs(5);

pub(super) async fn list(relay: &Relay, caller: &mut Caller, list: List, params: &Object) -> Answer {
    if params.has("cursor") {
        return Err(NoResult::invalid("Invalid cursor: rollcall serves each list as one page"));
    }
    bring_up_to_date(relay, caller, list, Duration::ZERO).await;
    let now = Instant::now();
    let catalog = relay.view(&caller.client);
    let entries = if list == List::Tools { tools(relay, caller, &catalog)? } else { catalog.render(list) };
    let mut result = Object::default().with(list.member(), entries.json);
    if let Some(missing) = catalog.missing() {
        result.set(meta::META, Object::default().with(meta::MISSING, missing));
    }
    if caller.is_stateless() {
        let shortest =
            catalog.members.iter().map(|member| member.server.lists().time_to_live(list, now)).min();
        let ttl = shortest.filter(|ttl| *ttl < Duration::MAX).unwrap_or_default();
        result.set("ttlMs", json::encode(&ttl.as_millis()));
    }
    Ok(result)
}

/// Waits for the caller's servers to start, and for those whose `list` is stale to give it again. A list whose
/// time to live ran out less than `slack` ago still counts.
pub(super) async fn bring_up_to_date(relay: &Relay, caller: &Caller, list: List, slack: Duration) {
    settling::wait_for(relay, caller, list.stage(), |_| false).await;
    relay.subscriptions.listed(list);
    let (catalog, now) = (relay.view(&caller.client), Instant::now());
    let then = now.checked_sub(slack).unwrap_or(now);
    let stale = catalog.members.iter().map(|member| member.server.lists()).filter(|it| it.relist(list, then));
    join_all(stale.map(|lists| lists.relisted(list, now + RELIST_WAIT))).await;
}

fn tools(relay: &Relay, caller: &mut Caller, catalog: &Catalog) -> Result<Rendered, NoResult> {
    // The guard has put a user's name before that of their session.
    if let Some(session) = caller.named_session.as_ref().filter(|_| caller.client.principal().is_none()) {
        caller.span.session(session);
    }
    for member in catalog.members.iter().filter(|member| member.is_missing()) {
        let cause =
            member.status.failure.as_ref().map_or("starting".into(), |failure| failure.cause.to_string());
        caller.span.missing(member.server.name(), &cause, member.status.span);
    }
    // A wrapper's list succeeds and says why it is empty, since Codex ends a server whose list fails.
    let is_wrapper = relay.context.mode == Mode::Wrap;
    if !is_wrapper && catalog.members.iter().all(|member| member.status.is_down()) {
        NoneUsable::in_report(relay.report_for(&caller.client)).map_err(|none| {
            error::new(error::INTERNAL_ERROR, none.to_string()).with("data", json::encode(&none.report))
        })?;
    }
    let settings = relay.context.settings();
    let search = settings.search.as_ref().filter(|_| catalog.is_merged);
    let has_lost_all = |member: &Member| {
        member.is_missing()
            || (member.status.offer[List::Tools].entries.is_empty() && member.held_tools() > 0)
    };
    let has_own_tools = catalog.is_merged || (is_wrapper && catalog.members.iter().any(has_lost_all));
    let format = ToolFormat::new(&caller.name(), caller.is_stateless());
    let declares_note = guard::drops_text(&caller.name());
    let rendered = catalog.render_tools(format, u8::from(declares_note), || {
        let is_listed = listed_beside(search);
        let tools = catalog.listed(List::Tools).filter(|route| is_listed(route));
        let tools = tools.filter_map(|route| catalog.tool(route, format)).map(|mut tool| {
            if declares_note && OutputShape::of_tool(&tool) == OutputShape::Closed {
                guard::declare_note(&mut tool);
            }
            tool.into()
        });
        let own = has_own_tools.then(|| own_tools::definitions(catalog, search.is_some()));
        tools.chain(own.into_iter().flatten()).collect()
    });

    caller.span.listed(rendered.count);
    let session = caller.client.session.as_ref().map(|_| caller.client.id);
    let lister = (caller.client.scope.clone(), caller.client.principal().cloned(), session);
    if let Some(changes) = relay.catalogs.last_lists.serve(lister, catalog) {
        caller.span.tools_changed(changes);
    }
    Ok(rendered)
}

/// Which tools are listed: all, or beside the search only those that `alwaysList` names.
fn listed_beside(search: Option<&Search>) -> impl Fn(&Route) -> bool + use<> {
    let compile =
        |search: &Search| GlobSet::new(search.always_list.iter().filter_map(|glob| Glob::new(glob).ok()));
    let always = search.map(|search| compile(search).unwrap_or_default());
    move |route| always.as_ref().is_none_or(|globs| globs.is_match(&*route.name))
}
