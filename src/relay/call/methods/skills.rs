//! The Skills extension across several servers: one list, and each skill's URIs leading back to its server.

use std::sync::Arc;

use super::prompts_and_resources::ask_in_turn;
use crate::{
    discovery::Server,
    relay::{
        Relay,
        answer::{Answer, NoResult, required, unknown_method},
        bridge::edit_each,
        call::forward::forward,
        caller::Caller,
        extensions::{self, SKILLS},
        upstream_request::UpstreamRequest,
    },
    upstream::Fault,
    wire::{Method, Object, json},
};

const LIST: &str = "skills/list";
pub(super) const METHODS: [&str; 3] = [LIST, "skills/get", "resources/directory/read"];

pub(super) async fn answer(relay: &Relay, caller: &mut Caller, method: &Method, params: Object) -> Answer {
    let catalog = relay.view(&caller.client);
    let servers: Vec<_> =
        extensions::offering(&catalog, SKILLS).map(|member| member.server.clone()).collect();
    if servers.is_empty() {
        return Err(unknown_method(method));
    }
    let expose = |caller: &Caller, server: &Server, holder: &mut Object| {
        expose_uris(holder, &|uri| relay.uris.hand_out(caller, &catalog, server, uri));
    };
    if method.as_str() == LIST {
        return list(relay, caller, params, &servers, expose).await;
    }
    let uri = required(&params, "uri")?;
    let located = match relay.uris.locate(caller, &catalog, &uri) {
        Some(owner) => vec![owner],
        None => servers.into_iter().map(|server| (server, uri.clone())).collect(),
    };
    let (server, mut result) = ask_in_turn(relay, caller, method.clone(), params, located).await?;
    if result.has("skill") {
        result.update("skill", |skill| expose(caller, &server, skill));
    }
    expose(caller, &server, &mut result);
    Ok(result)
}

/// Every page of every server, as one page. A server that is down fails the list only if all are.
async fn list(
    relay: &Relay,
    caller: &mut Caller,
    params: Object,
    servers: &[Arc<Server>],
    expose: impl Fn(&Caller, &Server, &mut Object),
) -> Answer {
    if params.has("cursor") {
        return Err(NoResult::invalid("Invalid cursor: rollcall serves each list as one page"));
    }
    let (mut skills, mut failures) = (Vec::new(), Vec::new());
    for server in servers {
        match pages_of(relay, caller, server, params.clone()).await {
            Ok(pages) => skills.extend(pages.into_iter().flat_map(|mut page| {
                edit_each(&mut page, "skills", |skill| expose(caller, server, skill));
                page.array("skills").unwrap_or_default()
            })),
            Err(failure) => {
                tracing::warn!(server = server.name(), "its skills are missing from {LIST}: {failure}");
                failures.push(failure);
            }
        }
    }
    if failures.len() == servers.len() {
        return Err(failures.swap_remove(0));
    }
    Ok(Object::default()
        .with("skills", json::array(skills))
        .with("ttlMs", "0")
        .with("cacheScope", r#""private""#))
}

async fn pages_of(
    relay: &Relay,
    caller: &mut Caller,
    server: &Arc<Server>,
    mut params: Object,
) -> Result<Vec<Object>, NoResult> {
    let limits = relay.context.settings().limits;
    let (mut pages, mut bytes) = (Vec::new(), 0);
    let fault = loop {
        let page =
            forward(relay, caller, &mut UpstreamRequest::new(server.clone(), LIST.into(), params.clone()))
                .await?;
        let cursor = page.bytes("nextCursor").filter(|_| page.has("nextCursor"));
        bytes += page.original().len();
        pages.push(page);
        match cursor {
            None => return Ok(pages),
            Some(_) if bytes > limits.message_bytes => break Fault::TooLarge { limit: limits.message_bytes },
            Some(_) if pages.len() >= limits.list_pages => {
                break Fault::Limit { setting: "limits.listPages", limit: limits.list_pages };
            }
            Some(cursor) => params.set("cursor", cursor),
        }
    };
    Err(NoResult::refused_for(server, &fault))
}

/// Maps the `uri` of a skill or a directory, and that of each of its `resources`.
fn expose_uris(holder: &mut Object, map: &impl Fn(&str) -> Option<String>) {
    let replace = |holder: &mut Object| {
        if let Some(uri) = holder.str("uri").and_then(|uri| map(&uri)) {
            holder.set("uri", json::string(&uri));
        }
    };
    replace(holder);
    edit_each(holder, "resources", replace);
}
