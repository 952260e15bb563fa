//! Resolve: finds the server that a name or a URI leads to, waiting only for those that could own it.

use std::{borrow::Cow, fmt::Display, sync::Arc, time::Instant};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout_at;

use super::denial::{NAME_LENGTH, action, denied};
use crate::{
    agents::AgentProfile,
    catalog::{Catalog, Member, OwnTool, Route, has_prefix_of},
    config::ServerConfig,
    discovery::{Entry, List, Server, ToolState},
    relay::{
        Relay, answer::NoResult, caller::Caller, lists::RELIST_WAIT, own_tools, upstream_request::Deadline,
    },
    report::{
        State,
        api::ToolReport,
        redact::{clean, excerpt},
    },
    wire::{Method, Object, OutputShape, error, json},
};

/// The server that the guard and the trace see behind the gateway's own tools.
const OURSELVES: &str = "rollcall";

/// A `tools/call`, and what its name leads to.
pub struct ToolCall<'a> {
    /// As the client spelled it. It and `params` are those of the real tool behind `rollcall__call`.
    pub name: Cow<'a, str>,
    pub params: Cow<'a, Object>,
    pub target: Result<Tool, NoResult>,
    /// The gateway's tool that the client called to reach this one.
    pub through: Option<OwnTool>,
}

pub enum Tool {
    /// One of the gateway's own.
    Own(OwnTool),
    Of(Named),
}

impl ToolCall<'_> {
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
pub(super) async fn resolve<'a>(
    relay: &Relay,
    caller: &mut Caller,
    params: &'a Object,
) -> Result<ToolCall<'a>, NoResult> {
    let mut name = params.str("name").ok_or_else(|| NoResult::invalid("tools/call has no name"))?;
    let (mut params, mut own, mut through) =
        (Cow::Borrowed(params), own_tools::named(relay, caller, &name), None);
    if matches!(own, Some(OwnTool::Read | OwnTool::Call))
        && let Some((real_name, real_params)) = unwrap(&params)
    {
        (name, params, through) = (real_name.into(), Cow::Owned(real_params), own);
        own = own_tools::named(relay, caller, &name);
        // The client cannot have repeated the real tool's arguments in headers.
        caller.param_headers = None;
    }
    let target = match own {
        Some(own) => Ok(Tool::Own(own)),
        None => find(relay, caller, List::Tools, &name).await.map(Tool::Of),
    };
    let call = ToolCall { name, params, target, through };
    caller.span.target(&call.name, own.is_some() || call.named().is_some_and(|tool| tool.entry.is_some()));
    caller.span.arguments(call.params.get("arguments").unwrap_or(b"{}"));
    Ok(call)
}

/// The name and parameters of the call that `rollcall__call` or `rollcall__read` stands for.
fn unwrap(params: &Object) -> Option<(String, Object)> {
    let outer = params.object("arguments")?;
    let arguments = match outer.str("arguments") {
        _ if !outer.has("arguments") => Object::default(),
        // Models often write an object whose schema they were not given as a string.
        Some(text) => Object::parse(&text.replace(['\n', '\r'], " ").into()).ok()?,
        None => outer.object("arguments")?,
    };
    let real = params.clone().with("name", outer.bytes("name")?).with("arguments", arguments);
    Some((outer.str("name")?.into(), real))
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
    let named = match lookup(&relay.view(&caller.client), list, name) {
        Some(named) => named,
        None => Box::pin(find_unlisted(relay, caller, list, name)).await?,
    };
    let is_flawed = |entry: &&Arc<Entry>| entry.flaws.iter().any(|found| !found.is_mendable);
    let rules = || AgentProfile::of_client(&caller.name()).tool_rules;
    match named.entry.as_ref().filter(is_flawed).and_then(|entry| entry.refusal(rules())) {
        Some(reason) => Err(not_offered(name, ToolState::Withheld, &reason)),
        None => Ok(named),
    }
}

/// The error for a call to a tool that is known and not offered.
pub(super) fn not_offered(name: &str, state: impl Display, reason: &str) -> NoResult {
    NoResult::invalid(clean(&format!("Tool {name} is {state}: {reason}")))
}

/// The name may belong to a server that is starting, has failed, or has a stale list.
async fn find_unlisted(relay: &Relay, caller: &Caller, list: List, name: &str) -> Result<Named, NoResult> {
    let catalog = relay.view(&caller.client);
    let absent = |catalog: &Catalog| Some(catalog.find_absent(name).filter(|_| list == List::Tools)?.report);
    let refusal = |tool: ToolReport| not_offered(&tool.name, tool.state, &tool.reason.unwrap_or_default());
    let sole = catalog.members.first().filter(|_| !catalog.is_merged);
    let is_allowed = || catalog.keeping_back(list, name).is_none();
    // What a filter keeps out stays out whatever the server says, so no server is started or waited for.
    if let Some(reason) = sole
        .filter(|_| list == List::Tools && is_allowed())
        .and_then(|it| it.status.config.options.tools.refusal(name))
    {
        return Err(not_offered(name, ToolState::Filtered, &reason));
    }
    let owners = catalog.possible_owners(name);
    // A lazy server may have gained the name since its lists were cached.
    for member in owners.iter().filter(|member| member.status.is_stored) {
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
    if let Some(user) = caller.client.user().filter(|_| by_own_name.is_none())
        && let Some(permit) = catalog.keeping_back(list, name)
    {
        let method = if list == List::Tools { Method::CallTool } else { Method::GetPrompt };
        return Err(denied(&user, &action(&method, name), &permit.limits()));
    }
    match (outage, by_own_name, absent(&catalog), sole) {
        (Some(outage), ..) => Err(outage),
        (_, Some(route), ..) => Ok(Named::at(&catalog, route)),
        (_, _, Some(tool), _) => Err(refusal(tool)),
        (.., Some(Member { server, .. })) => {
            Ok(Named { server: server.clone(), entry: None, shape: OutputShape::Open, listed_as: None })
        }
        _ => Err(unknown(relay, caller, &catalog, list, name)),
    }
}

/// The error for a name that no server has, with what may have been meant.
fn unknown(relay: &Relay, caller: &Caller, catalog: &Catalog, list: List, name: &str) -> NoResult {
    let max_length = relay.context.settings().max_name_length;
    let is_owner = |config: &Arc<ServerConfig>| {
        !config.enabled
            && config.options.prefix.as_deref() != Some("")
            && has_prefix_of(name, config, max_length)
            && catalog.rights.as_ref().is_none_or(|rights| rights.grant(config).is_some())
    };
    let advice = match relay.servers().iter().map(|server| server.config()).find(is_owner) {
        Some(config) => format!("; server {} is disabled in the config ({})", config.name, config.origin),
        None => match catalog.near_misses(list, name) {
            names if names.is_empty() => String::new(),
            names => format!("; did you mean {}?", names.join(" or ")),
        },
    };
    unknown_name(caller, list.noun(), name, &advice)
}

/// A user gets the same whether or not somebody else's server has that `name`.
pub(super) fn unknown_name(caller: &Caller, noun: &str, name: &str, advice: &str) -> NoResult {
    let Some(user) = caller.client.user() else {
        return NoResult::invalid(format!("Unknown {noun}: {name}{advice}"));
    };
    let name = excerpt(name, NAME_LENGTH);
    let reason = format!("Unknown {noun}: {name}; no access rule gives {user} a {noun} of that name{advice}");
    NoResult::denied(error::INVALID_PARAMS, &reason)
}

/// The servers to ask for a URI, each with its own form of it: the owner, or else all that have resources.
pub(super) async fn locate(relay: &Relay, caller: &Caller, uri: &str) -> Vec<(Arc<Server>, String)> {
    let catalog = relay.view(&caller.client);
    if let Some(known) = relay.uris.locate(caller, &catalog, uri) {
        return vec![known];
    }
    let unfailed = catalog.members.iter().filter(|member| member.status.state != State::Failed);
    let mut catching_up: FuturesUnordered<_> = unfailed
        .map(|member| catch_up(caller, &member.server, &[List::Resources, List::Templates]))
        .collect();
    while catching_up.next().await.is_some() {
        if let Some(known) = relay.uris.locate(caller, &relay.view(&caller.client), uri) {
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
                server.lists().relist(list, now);
                server.lists().relisted(list, now + RELIST_WAIT).await;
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
    if let Some(user) = caller.client.user() {
        let uri = excerpt(uri, NAME_LENGTH);
        let reason = format!("Resource not found: {uri}; no access rule gives {user} a resource at that URI");
        return NoResult::denied(code, &reason);
    }
    error::new(code, "Resource not found")
        .with("data", Object::default().with("uri", json::string(uri)))
        .into()
}
