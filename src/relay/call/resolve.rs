//! Resolve: finds the server that a name or a URI leads to, waiting only for those that could own it.

use std::{sync::Arc, time::Instant};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout_at;

use crate::{
    catalog::{Catalog, Route, Scope, has_prefix_of},
    config::ServerConfig,
    discovery::{Entry, List, Server},
    relay::{
        Relay, answer::NoResult, caller::Caller, lists::RELIST_WAIT, own_tools, upstream_request::Deadline,
    },
    report::State,
    wire::{Object, OutputShape, error, json},
};

/// The server that the guard and the trace see behind the gateway's own tools.
const OURSELVES: &str = "rollcall";

/// A `tools/call`, and what its name leads to.
pub struct ToolCall {
    /// As the client spelled it.
    pub name: String,
    pub params: Object,
    pub target: Result<Tool, NoResult>,
}

pub enum Tool {
    /// One of the gateway's own.
    Own,
    Of(Named),
}

impl ToolCall {
    pub fn named(&self) -> Option<&Named> {
        match &self.target {
            Ok(Tool::Of(tool)) => Some(tool),
            _ => None,
        }
    }

    /// The name of the tool's server, or of the one whose outage hides the tool.
    pub fn server_name(&self) -> &str {
        match &self.target {
            Ok(Tool::Of(tool)) => tool.server.name(),
            Err(NoResult::Outage(outage)) => outage.server.name(),
            _ => OURSELVES,
        }
    }
}

/// Finds the tool that a call names. The error is for a call that names none.
pub(super) async fn resolve(
    relay: &Relay,
    caller: &mut Caller,
    params: &Object,
) -> Result<ToolCall, NoResult> {
    let name = params.str("name").ok_or_else(|| NoResult::invalid("tools/call has no name"))?.into_owned();
    let is_own = caller.client.scope == Scope::All && own_tools::is_own(&name);
    let target =
        if is_own { Ok(Tool::Own) } else { find(relay, caller, List::Tools, &name).await.map(Tool::Of) };
    let call = ToolCall { name, params: params.clone(), target };
    caller.span.target(&call.name, is_own || call.named().is_some_and(|tool| tool.entry.is_some()));
    caller.span.arguments(call.params.get("arguments").unwrap_or(b"{}"));
    Ok(call)
}

/// A tool or a prompt, and its server.
pub struct Named {
    pub server: Arc<Server>,
    /// None for a name that is passed on although the server does not list it.
    pub entry: Option<Arc<Entry>>,
    pub shape: OutputShape,
    /// Its name in lists, which a call by the server's own name does not use.
    pub listed_as: Option<Arc<str>>,
}

impl Named {
    fn at(catalog: &Catalog, route: &Route) -> Self {
        Self {
            server: catalog.server_of(route).clone(),
            entry: Some(route.entry.clone()),
            shape: route.output_shape(),
            listed_as: Some(route.name.clone()),
        }
    }

    /// Puts the server's own name in the place of the client's.
    pub fn rename(&self, holder: &mut Object, name: &str) {
        if let Some(entry) = self.entry.as_ref().filter(|entry| entry.key != name) {
            holder.set_or_remove("name", entry.definition.bytes("name"));
        }
    }
}

pub(super) async fn find(relay: &Relay, caller: &Caller, list: List, name: &str) -> Result<Named, NoResult> {
    match lookup(&relay.view(&caller.client), list, name) {
        Some(named) => Ok(named),
        None => Box::pin(search(relay, caller, list, name)).await,
    }
}

/// The name may belong to a server that is starting, has failed, or has a stale list.
async fn search(relay: &Relay, caller: &Caller, list: List, name: &str) -> Result<Named, NoResult> {
    let catalog = relay.view(&caller.client);
    let noun = if list == List::Tools { "tool" } else { "prompt" };
    let unknown = || NoResult::invalid(format!("Unknown {noun}: {name}"));
    let max_length = relay.context.settings().max_name_length;
    let owners = catalog.possible_owners(name, max_length);
    let sole = owners.first().filter(|_| !catalog.is_merged).map(|member| &member.server);
    // A lazy server may have gained the name since its lists were cached.
    for member in owners.iter().filter(|member| member.server.is_unconfirmed()) {
        member.server.demand();
    }
    let mut catching_up: FuturesUnordered<_> =
        owners.iter().map(|member| catch_up(caller, &member.server, &[list])).collect();
    let mut outage = None;
    while let Some(caught_up) = catching_up.next().await {
        if let Some(named) = lookup(&relay.view(&caller.client), list, name) {
            return Ok(named);
        }
        outage = outage.or(caught_up.err());
    }
    let catalog = relay.view(&caller.client);
    let by_own_name = (list == List::Tools).then(|| catalog.find_by_own_name(name)).flatten();
    match (outage, by_own_name, sole) {
        (Some(outage), ..) => Err(outage),
        (_, Some(route), _) => Ok(Named::at(&catalog, route)),
        (.., Some(server)) => {
            Ok(Named { server: server.clone(), entry: None, shape: OutputShape::Open, listed_as: None })
        }
        _ => {
            let servers = relay.servers();
            let is_owner = |config: &ServerConfig| {
                config.options.prefix.as_deref() != Some("") && has_prefix_of(name, config, max_length)
            };
            let disabled = servers.iter().find(|server| !server.config.enabled && is_owner(&server.config));
            let Some(disabled) = disabled else { return Err(unknown()) };
            Err(NoResult::invalid(format!(
                "Unknown {noun}: {name}; server {} is disabled in the config ({})",
                disabled.name(),
                disabled.config.origin
            )))
        }
    }
}

/// The servers to ask for a URI, each with its own form of it: the owner, or else all that have resources.
pub(super) async fn locate(relay: &Relay, caller: &Caller, uri: &str) -> Vec<(Arc<Server>, String)> {
    if let Some(known) = relay.uris.locate(&relay.view(&caller.client), uri) {
        return vec![known];
    }
    let catalog = relay.view(&caller.client);
    let unfailed = catalog.members.iter().filter(|member| member.status.state != State::Failed);
    let mut catching_up: FuturesUnordered<_> = unfailed
        .map(|member| catch_up(caller, &member.server, &[List::Resources, List::Templates]))
        .collect();
    while catching_up.next().await.is_some() {
        if let Some(known) = relay.uris.locate(&relay.view(&caller.client), uri) {
            return vec![known];
        }
    }
    let catalog = relay.view(&caller.client);
    let usable = catalog.members.iter().filter(|member| member.status.state != State::Failed);
    let with_resources = usable.filter(|member| {
        member.status.offer.agreement.as_ref().is_some_and(|agreed| agreed.capabilities.has("resources"))
    });
    with_resources.map(|member| (member.server.clone(), uri.to_owned())).collect()
}

fn lookup(catalog: &Catalog, list: List, name: &str) -> Option<Named> {
    catalog.find(list, name).map(|route| Named::at(catalog, route))
}

/// Waits until the server's `lists` are as new as it can make them, or says why it is down.
pub(super) fn catch_up(
    caller: &Caller,
    server: &Arc<Server>,
    lists: &[List],
) -> impl Future<Output = Result<(), NoResult>> + use<> {
    let (deadline, server, lists) = (Deadline::of(caller, server), server.clone(), lists.to_vec());
    async move {
        let relisted = async {
            let is_known = server.state().is_usable() && server.status().offer.agreement.is_some();
            let _lease = match is_known {
                true => None,
                false => {
                    Some(server.lease(usize::MAX).await.map_err(|why| NoResult::unavailable(&server, why))?)
                }
            };
            let now = Instant::now();
            for list in lists {
                server.relist(list, now);
                server.relisted(list, now + RELIST_WAIT).await;
            }
            Ok(())
        };
        timeout_at(deadline.at.into(), relisted)
            .await
            .unwrap_or_else(|_| Err(deadline.missed(&server, false)))
    }
}

pub(super) fn resource_not_found(caller: &Caller, uri: &str) -> NoResult {
    let code = if caller.is_stateless() { error::INVALID_PARAMS } else { error::RESOURCE_NOT_FOUND };
    error::new(code, "Resource not found")
        .with("data", Object::default().with("uri", json::string(uri)))
        .into()
}
